"""`load_images` on folders and files as people really keep them."""

import itertools
import os
import re
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, TiffImagePlugin

import eigenspace as es

pytestmark = pytest.mark.filterwarnings("error")


def write(path, pixels, kind=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, kind, **options)
    return path


def png(width, height, bits=8, colour_type=0, pixels=b"", **chunks):
    """A PNG put together by hand, for the kinds that Pillow reads but does not write."""
    header = struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, 0)
    data = b"\x89PNG\r\n\x1a\n"
    for name, body in dict(
        IHDR=header, **chunks, IDAT=zlib.compress(b"\0" + pixels), IEND=b""
    ).items():
        named = name.encode() + body
        data += struct.pack(">I", len(body)) + named + struct.pack(">I", zlib.crc32(named))
    return data


def noise(seed, shape=(4, 6)):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def only(folder, **options):
    (image,) = es.load_images(folder, **options).images
    return image


def test_faces(faces):
    with pytest.warns(UserWarning, match=r"Skipped 1 file.*README"):
        images, labels, paths = es.load_images(faces)
    assert (images.shape, images.dtype) == ((400, 112, 92), np.uint8)
    assert images.sum() == 464_221_104
    assert labels.tolist() == [f"s{person}" for person in range(1, 41) for _ in range(10)]
    assert [path.name for path in paths[:10]] == [f"{number}.pgm" for number in range(1, 11)]


def test_untidy_folder(tmp_path):
    names = ["José M/2.png", "José M/10.png", "José M/a ü.png", "José M/b.JPG", "z/2020/1.bmp"]
    ignored = [".hidden/1.png", "z/.cache/1.png", "__MACOSX/z/1.png", "z/@eaDir/1.png"]
    for seed, name in enumerate(names + ignored):
        write(tmp_path / name, noise(seed))
    for name in ["José M/._a.jpg", ".DS_Store", "z/Thumbs.db", "README"]:
        (tmp_path / name).write_bytes(b"\0\5\26\7 no picture")
    (tmp_path / "notes.txt").write_text("P1 was photographed twice")
    (tmp_path / "cars.csv").write_text("BMW,1\n" * 20)
    (tmp_path / "figure.eps").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 4 4\n")
    with pytest.warns(UserWarning, match="Skipped 5 file") as caught:
        images, labels, paths = es.load_images(str(tmp_path))
    assert caught[0].filename == __file__
    assert paths == [tmp_path / name for name in names]
    assert labels.tolist() == ["José M"] * 4 + ["z"]
    assert_array_equal(images[1], noise(1))


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_links_are_followed_once_and_pipes_are_not_read(tmp_path):
    write(tmp_path / "elsewhere/1.png", noise(0))
    (root := tmp_path / "root").mkdir()
    (root / "ada").symlink_to(tmp_path / "elsewhere")
    (root / "loop").symlink_to(root)
    os.mkfifo(root / "pipe.png")
    with pytest.warns(UserWarning, match="Skipped 1 file"):
        assert es.load_images(root).paths == [root / "ada/1.png"]
    (root / "gone.png").symlink_to(tmp_path / "nothing")
    with pytest.raises(FileNotFoundError, match=r"gone\.png"):
        es.load_images(root)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (r"subject(\d+)", ["01", "02"]),
        (re.compile(r"[a-z]+$"), ["wink", "happy"]),
        (lambda path: int(path.stem[-2:]), [1, 2]),
        (lambda path: (path.stem[-1], 0), [("1", 0), ("2", 0)]),
        (None, ["yale", "yale"]),
    ],
)
def test_flat_folder_with_odd_suffixes(tmp_path, label, expected):
    for seed, name in enumerate(["subject01.wink", "subject02.happy"]):
        write(tmp_path / "yale" / name, noise(seed), "GIF")
    images, labels, _ = es.load_images(tmp_path / "yale", label=label)
    assert labels.tolist() == expected
    assert_array_equal(images, [noise(0), noise(1)])


def test_mixed_sizes_need_the_size_option(tmp_path):
    write(tmp_path / "a.png", np.full((4, 6), 10, np.uint8))
    write(tmp_path / "b.png", np.full((6, 4), 200, np.uint8))
    with pytest.raises(ValueError, match=r"b\.png.*size option"):
        es.load_images(tmp_path)
    images = es.load_images(tmp_path, size=(3, 5)).images
    assert_array_equal(images, [np.full((3, 5), 10), np.full((3, 5), 200)])


@pytest.mark.parametrize(
    ("name", "dtype", "step"),
    [
        ("a.png", "u2", 257),
        ("a.pgm", "i4", 257),
        ("a.tif", "u2", 257),
        ("a.tif", ">u2", 257),
    ],
)
def test_deep_grey(tmp_path, name, dtype, step):
    write(tmp_path / name, (np.array([[0, 64, 128, 255]]) * step).astype(dtype))
    assert_array_equal(only(tmp_path), np.float32([[0, 64, 128, 255]]), strict=True)


def tiff(samples, bits=None, photometric=1, channels=1, deflate=False):
    """A TIFF of one row, put together by hand. `samples` are packed already if `bits` is given."""
    order = ">" if samples.dtype.byteorder == ">" else "<"
    bits, data = bits or 8 * samples.itemsize, samples.tobytes()
    width, data = 8 * len(data) // bits // channels, zlib.compress(data) if deflate else data
    kind = "uif".index(samples.dtype.kind) + 1
    tags = {256: width, 257: 1, 258: bits, 259: 8 if deflate else 1, 262: photometric, 273: 8}
    tags |= {277: channels, 279: len(data), 339: kind}
    head = (b"MM" if order == ">" else b"II") + struct.pack(f"{order}HI", 42, 8 + len(data))
    entries = [struct.pack(f"{order}HHIHxx", tag, 3, 1, value) for tag, value in tags.items()]
    return head + data + struct.pack(f"{order}H", len(tags)) + b"".join(entries) + bytes(4)


CAMERA = np.array([291, 292, 693, 694])
CAMERA_RGB = np.column_stack([CAMERA, CAMERA[::-1], CAMERA + 1000])
CAMERA_LUMA = CAMERA_RGB @ [0.299, 0.587, 0.114]
HALF_HIDDEN = np.column_stack([CAMERA, [65535, 65535, 257, 0]])
OVER_WHITE = (CAMERA / 257 - 255) * HALF_HIDDEN[:, 1] / 65535 + 255
TWELVE_BITS = np.frombuffer(bytes.fromhex("".join(f"{value:03x}" for value in CAMERA)), "u1")
FLOATS = np.float32([-0.5, 0.25, 1.11, 1e9])
DEEP = {
    "16-bit PNG": (png(4, 1, 16, 0, CAMERA.astype(">u2").tobytes()), CAMERA / 257),
    "16-bit PGM": (b"P5 4 1 65535\n" + CAMERA.astype(">u2").tobytes(), CAMERA / 257),
    "PGM up to 771": (b"P5 4 1 771\n" + CAMERA.astype(">u2").tobytes(), CAMERA * 255 / 771),
    "12-bit TIFF": (tiff(TWELVE_BITS, 12), CAMERA * 255 / 4095),
    "16-bit WhiteIsZero": (tiff(CAMERA.astype("u2"), photometric=0), 255 - CAMERA / 257),
    "signed bytes": (tiff(np.int8([-127, 0, 127, 1])), [-255, 0, 255, 255 / 127]),
    "signed 16-bit": (tiff(-CAMERA.astype("i2")), -CAMERA * 255 / 32767),
    "signed 32-bit": (tiff(CAMERA.astype("i4")), CAMERA * 255 / (2**31 - 1)),
    "unsigned 32-bit": (tiff(np.uint32([0, 1, 2**31, 2**32 - 1])), [0, 255 / 2**32, 127.5, 255]),
    "float": (tiff(FLOATS), FLOATS),
    "float WhiteIsZero": (tiff(FLOATS, photometric=0), 1 - FLOATS),
    "colour PNG": (png(4, 1, 16, 2, CAMERA_RGB.astype(">u2").tobytes()), CAMERA_LUMA / 257),
    "colour PPM": (b"P6 4 1 4095\n" + CAMERA_RGB.astype(">u2").tobytes(), CAMERA_LUMA * 255 / 4095),
    "grey and alpha": (png(4, 1, 16, 4, HALF_HIDDEN.astype(">u2").tobytes()), OVER_WHITE),
    "colour and alpha": (
        png(4, 1, 16, 6, HALF_HIDDEN[:, [0, 0, 0, 1]].astype(">u2").tobytes()),
        OVER_WHITE,
    ),
}
for order, deflate in itertools.product("<>", [False, True]):
    data = tiff(CAMERA_RGB.astype(f"{order}u2"), None, 2, 3, deflate)
    DEEP[f"colour TIFF {order} {deflate=}"] = data, CAMERA_LUMA / 257
    for kind, expected in [("u2", CAMERA / 257), ("i2", CAMERA * 255 / 32767), ("f4", CAMERA)]:
        data = tiff(CAMERA.astype(order + kind), deflate=deflate)
        DEEP[f"TIFF {order}{kind} {deflate=}"] = data, expected


@pytest.mark.parametrize("name", DEEP)
def test_deep_pictures_lose_nothing_as_files_or_as_pillow_images(tmp_path, name):
    data, expected = DEEP[name]
    (tmp_path / "a").write_bytes(data)
    levels = only(tmp_path)
    assert levels.dtype == np.float32
    assert_allclose(levels, [expected], rtol=1e-6)
    model = es.FaceRecognizer().fit([levels, 0 * levels], ["it", "black"])
    with Image.open(tmp_path / "a") as image:
        for _ in range(2):  # The first call may load it.
            assert model.identify(image, 1).distances == 0


def test_deep_colour_in_planes(tmp_path):
    tags = TiffImagePlugin.ImageFileDirectory_v2()  # It counts strip offsets from its own end.
    tags.update({256: 4, 257: 1, 258: (16,) * 3, 262: 2, 277: 3, 284: 2})
    tags.update({273: (0, 8, 16), 279: (8, 8, 8)})
    with (tmp_path / "a.tif").open("wb") as file:
        tags.save(file)
        file.write(CAMERA_RGB.T.astype("<u2").tobytes())
    assert_allclose(only(tmp_path), [CAMERA_LUMA / 257], rtol=1e-6)


def test_a_folder_has_one_scale(tmp_path):
    for name, peak in [("a.tif", 1.09), ("b.tif", 1.11)]:
        write(tmp_path / "floats" / name, np.float32([[0.5, peak]]))
    floats = es.load_images(tmp_path / "floats").images
    assert_array_equal(floats, np.float32([[[0.5, 1.09]], [[0.5, 1.11]]]))
    for name, pixels in [("1", np.uint8([[3, 4]])), ("2", np.uint16([[257, 1]]))]:
        write(tmp_path / "whole" / f"{name}.png", pixels)
    write(tmp_path / "whole" / "3.png", np.uint8([[5, 6]]))
    whole = es.load_images(tmp_path / "whole").images
    assert_array_equal(whole, np.float32([[[3, 4]], [[1, 1 / 257]], [[5, 6]]]), strict=True)
    with pytest.raises(ValueError, match=r"a\.tif, which holds floats.*1\.png, which holds int"):
        es.load_images(tmp_path)
    with pytest.raises(ValueError, match="picture 1, which holds floats"):
        es.FaceRecognizer().fit([Image.new("L", (2, 2)), Image.new("F", (2, 2))], [0, 1])


def test_a_deep_picture_is_turned_and_resized_as_its_bytes_are(tmp_path):
    exif, pixels = Image.Exif(), np.kron(noise(0) > 128, np.full((4, 4), 255))
    exif[0x0112] = 6
    write(tmp_path / "a.png", pixels.astype("u1"), exif=exif)
    write(tmp_path / "b.png", pixels.astype("u2") * 257, exif=exif)
    shallow, deep = es.load_images(tmp_path, size=(12, 16)).images
    assert_allclose(deep, shallow, atol=0.501)


@pytest.mark.parametrize(
    ("header", "raster"),
    [
        (b"P5\n6 1\n255\n", [50, 10, 100, 150, 200, 250]),
        (b"P5\n6 1\n255\n", [50, 11, 100, 150, 200, 250]),
        (b"P5 6 1 255 ", [50, 10, 100, 150, 200, 32]),
        (b"P5\n3 1\n1000\n", [1, 10, 2, 3, 0, 5]),
        (b"P6\n# made by hand\n2 1\n255\n", [50, 13, 10, 150, 200, 250]),
        (b"P4\n9 2\n", [10, 128, 255, 0]),
    ],
)
def test_a_binary_file_converted_as_text_is_refused(tmp_path, header, raster):
    data, path = header + bytes(raster), tmp_path / "a.pgm"
    path.write_bytes(data)
    whole = only(tmp_path)
    for harmless in (data + b"\n", data + b"\0\0", data + data):
        path.write_bytes(harmless)
        assert_array_equal(only(tmp_path), whole)
    path.write_bytes(data.replace(b"\n", b"\r\n"))
    with pytest.raises(ValueError, match=r"a\.pgm.*CRLF"):
        es.load_images(tmp_path)
    with Image.open(path) as image, pytest.raises(ValueError, match="CRLF"):
        es.FaceRecognizer().fit([image, image], [0, 1])


@pytest.mark.parametrize("data", [b"P2\r\n2 1\r\n255\r\n10 7\r\n", b"P5\r2 1\r255\r\n\7"])
def test_line_ends_that_shift_nothing(tmp_path, data):
    (tmp_path / "a.pgm").write_bytes(data)
    assert only(tmp_path).tolist() == [[10, 7]]


def nested(root, outer, inner):
    for seed, parts in enumerate(itertools.product(outer, inner)):
        write(root.joinpath(*parts, "1.png"), noise(seed))


@pytest.mark.parametrize("inner", [["ada", "bo"], [""]])
@pytest.mark.parametrize(
    "parts",
    [
        ["Training", "Testing"],
        ["train", "val", "extra"],
        ["seg_train", "seg_test"],
        ["Training Set", "TestSet"],
        ["gallery", "probe"],
    ],
)
def test_parts_of_a_data_set_are_not_taken_for_people(tmp_path, parts, inner):
    nested(tmp_path, parts, inner)
    with pytest.raises(ValueError, match=f"{parts[0]}.*parts of a data set.*path.parent.name"):
        es.load_images(tmp_path)
    labels = es.load_images(tmp_path, label=lambda path: path.parent.name).labels
    assert set(labels) == (set(inner) if all(inner) else set(parts))


@pytest.mark.parametrize(
    "people", [["Val", "Dev"], ["test1", "test2"], ["bullet_train", "test_tube"], ["car", "train"]]
)
def test_labels_that_only_resemble_such_parts(tmp_path, people):
    nested(tmp_path, people, ["2020", "2021"])
    assert set(es.load_images(tmp_path).labels) == set(people)


def test_subfolders_that_all_hold_the_same_people_are_queried(tmp_path):
    nested(tmp_path, ["monday", "friday"], ["ada", "bo", "cy"])
    with pytest.warns(UserWarning, match="friday, monday, and not .* ada, bo, cy") as caught:
        es.load_images(tmp_path)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_floats_that_are_not_grey_levels(tmp_path, value):
    write(tmp_path / "a.tif", np.array([[0, value]], np.float32))
    with pytest.raises(ValueError, match=r"a\.tif.*grey levels"):
        es.load_images(tmp_path)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_phone_photograph_is_upright(tmp_path, name):
    upright = np.zeros((32, 16), np.uint8)
    upright[:8, :8] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    write(tmp_path / name, np.rot90(upright), exif=exif, lossless=True)
    assert_allclose(only(tmp_path), upright, atol=2)
    assert only(tmp_path, size=(8, 4))[0, 0] > 200


def test_palette(tmp_path):
    image = Image.frombytes("P", (2, 1), bytes([0, 1]))
    image.putpalette([250] * 3 + [20] * 3)
    write(tmp_path / "a.png", image)
    assert only(tmp_path).tolist() == [[250, 20]]
    write(tmp_path / "a.png", image, transparency=1)
    assert only(tmp_path).tolist() == [[250, 255]]


@pytest.mark.parametrize(
    ("pixels", "options", "expected"),
    [
        (np.uint8([[[9, 9, 9, 255], [200, 0, 0, 0], [0, 0, 0, 51]]]), {}, [9, 255, 204]),
        (np.uint8([[[9, 255], [77, 0]]]), {}, [9, 255]),
        (np.uint8([[9, 77]]), {"transparency": 77}, [9, 255]),
        (np.uint8([[[9, 9, 9], [1, 2, 3]]]), {"transparency": (1, 2, 3)}, [9, 255]),
    ],
)
def test_transparent_pixels_are_white(tmp_path, pixels, options, expected):
    write(tmp_path / "a.png", pixels, **options)
    assert only(tmp_path).tolist() == [expected]


@pytest.mark.parametrize(
    ("bits", "colour_type", "pixels", "hidden"),
    [
        (2, 0, "60", "0002"),
        (4, 0, "59", "0009"),
        (16, 0, "5555 2001", "2001"),
        (16, 2, "555555555555 200120012001", "200120012001"),
    ],
)
def test_transparent_colour_at_other_depths(tmp_path, bits, colour_type, pixels, hidden):
    data = png(2, 1, bits, colour_type, bytes.fromhex(pixels), tRNS=bytes.fromhex(hidden))
    (tmp_path / "a.png").write_bytes(data)
    assert only(tmp_path).tolist() == [[85, 255]]


@pytest.mark.parametrize("mode", ["1", "RGB", "CMYK"])
def test_colour_modes(tmp_path, mode):
    write(tmp_path / "a.tif", Image.fromarray(np.uint8([[0, 255]])).convert(mode))
    assert only(tmp_path).tolist() == [[0, 255]]


def test_the_same_picture_twice(tmp_path):
    write(tmp_path / "a.png", noise(0))
    write(tmp_path / "b.png", noise(0))
    with pytest.warns(UserWarning, match=r"duplicate.*b\.png = .*a\.png"):
        assert len(es.load_images(tmp_path).images) == 2


@pytest.mark.parametrize("share", [0.5, 0.01])
@pytest.mark.parametrize(
    ("name", "kind"), [("a.png", "PNG"), ("a.jpg", "JPEG"), ("a.pgm", "PPM"), ("a.wink", "GIF")]
)
def test_cut_off_picture(tmp_path, name, kind, share):
    data = write(tmp_path / name, noise(0, (40, 40)), kind).read_bytes()
    (tmp_path / name).write_bytes(data[: int(share * len(data))])
    with pytest.raises(ValueError, match=f"Cannot read the picture .*{name}"):
        es.load_images(tmp_path)


@pytest.mark.parametrize("side", [9_000, 10_000, 100_000])
def test_too_many_pixels_is_seen_in_the_header(tmp_path, side):
    (tmp_path / "a.png").write_bytes(png(side, side))
    with pytest.raises(ValueError, match=r"a\.png has more than the limit of 80,000,000 pixels"):
        es.load_images(tmp_path)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"size": 4}, ValueError, "height, width"),
        ({"size": (4, 0)}, ValueError, "height, width"),
        ({"size": (10**5, 10**5)}, ValueError, "limit"),
        ({"label": "("}, ValueError, "not a regular expression"),
        ({"label": r"\d"}, ValueError, r"no label in the name of .*a\.png"),
        ({"label": 3}, TypeError, "regular expression or a function"),
    ],
)
def test_bad_options(tmp_path, options, error, message):
    write(tmp_path / "a.png", noise(0))
    with pytest.raises(error, match=message):
        es.load_images(tmp_path, **options)


def test_empty_and_missing_folders(tmp_path):
    with pytest.raises(ValueError, match="no pictures"):
        es.load_images(tmp_path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        es.load_images(tmp_path / "nowhere")


def test_a_picture_left_beside_the_subfolders_does_not_become_a_person_unnoticed(tmp_path):
    write(tmp_path / "ada" / "1.png", noise(0))
    write(tmp_path / "cover.png", noise(1))
    with pytest.warns(UserWarning, match=r"1 picture\(s\) outside the subfolders.*cover\.png"):
        assert es.load_images(tmp_path).labels.tolist() == ["ada", tmp_path.name]
    assert es.load_images(tmp_path, label=r"\w+").labels.tolist() == ["1", "cover"]

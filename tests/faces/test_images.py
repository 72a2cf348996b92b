"""`load_images` on folders and files as people really keep them."""

import os
import re
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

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
        ("a.tif", "i4", 257),
        ("a.tif", "i4", 1),
        ("a.tif", "f4", 1),
        ("a.tif", "f4", 1 / 255),
    ],
)
def test_deep_grey(tmp_path, name, dtype, step):
    write(tmp_path / name, (np.array([[0, 64, 128, 255]]) * step).astype(dtype))
    assert only(tmp_path).tolist() == [[0, 64, 128, 255]]


@pytest.mark.parametrize("value", [np.nan, -1e4, 1e9])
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

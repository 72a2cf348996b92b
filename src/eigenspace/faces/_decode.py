"""One picture file to upright 8-bit grey pixels, through Pillow."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.types import Array

if TYPE_CHECKING:
    from PIL import Image

# Above the 64 megapixels of a large camera, and below the size at which Pillow itself warns.
MOST_PIXELS = 80_000_000
# Pillow recognises these, but they are data, films or documents; for EPS it would run Ghostscript.
_NOT_PICTURES = frozenset({"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "PDF", "WMF"})
# No text file starts like a PNG, JPEG, GIF or TIFF, so one that does and fails to open is damaged.
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
# Float and 32-bit files do not say which value is white. These are the usual ones.
_WHITES = (1, 255, 65535)
# Filtering leaves such files slightly outside their range; this share of it is clipped.
_OVERSHOOT = 0.1
_TIFF_BITS_PER_SAMPLE = 258


class Decoder:
    """Reads picture files, resized to `size` (height, width) unless that is None."""

    def __init__(self, size: tuple[int, int] | None) -> None:
        try:
            from PIL import Image
        except ImportError as error:
            raise ImportError(
                "Reading pictures needs Pillow: pip install 'eigenspace[images]'."
            ) from error
        suffixes = Image.registered_extensions()  # this also registers every format
        self._suffixes = {suffix for suffix, name in suffixes.items() if name not in _NOT_PICTURES}
        self._formats = [name for name in Image.ID if name not in _NOT_PICTURES]
        self._size = size

    def read(self, path: Path) -> Array | None:
        """The pixels of `path`, or None if it is not a picture."""
        from PIL import Image, UnidentifiedImageError

        is_picture = path.suffix.lower() in self._suffixes
        if not (is_picture or path.is_file()):
            return None
        if path.exists() and not path.is_file():  # a pipe would block for ever
            return None
        too_large = f"{path} has more than the limit of {MOST_PIXELS:,} pixels."
        with path.open("rb") as file:
            is_picture = is_picture or file.read(8).startswith(_SIGNATURES)
            try:
                image = Image.open(file, formats=self._formats)
                is_picture = True
                if image.width * image.height <= MOST_PIXELS:
                    return grey_pixels(image, self._size)
            except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
                raise ValueError(too_large) from error
            except MemoryError:
                raise
            except Exception as error:  # Pillow's decoders raise a dozen unrelated types
                if not is_picture:
                    return None
                unknown = isinstance(error, UnidentifiedImageError)
                reason = "its header is damaged or of an unknown kind" if unknown else error
                raise ValueError(f"Cannot read the picture {path}: {reason}.") from error
        raise ValueError(too_large)


def grey_pixels(image: Image.Image, size: tuple[int, int] | None = None) -> Array:
    """The upright 8-bit grey of `image`, which is changed on the way."""
    from PIL import Image, ImageOps

    if image.format == "PNG" and "transparency" in image.info:
        _match_transparent_colour(image)
    image.load()
    # With the raw block gone, Pillow does not write the tags back, which fails on odd ones.
    image.getexif()
    image.info.pop("exif", None)
    ImageOps.exif_transpose(image, in_place=True)
    grey = _grey(image)
    if size is not None:
        grey = grey.resize(size[::-1], Image.Resampling.LANCZOS)
    return np.asarray(grey)


def _match_transparent_colour(png: Any) -> None:
    """Pillow brings a PNG's pixels to eight bits, but not the colour that marks the hidden ones."""
    layout, colour = png.tile[0][3], png.info["transparency"]
    if layout == "RGB;16B":
        png.info["transparency"] = tuple(value >> 8 for value in colour)
    elif (white := {"L;2": 3, "L;4": 15}.get(layout)) and colour <= white:
        png.info["transparency"] = colour * 255 // white


def _grey(image: Image.Image) -> Image.Image:
    """`image` in 8-bit grey, laid over white."""
    from PIL import Image

    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        values = np.asarray(image)
        levels = np.rint(values * np.float32(255 / _white(image, values))).clip(0, 255)
        if "transparency" in image.info:
            levels[values == image.info["transparency"]] = 255
        return Image.fromarray(levels.astype(np.uint8))
    if image.mode == "LAB":
        return image.getchannel("L")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L")


def _white(image: Image.Image, values: Array) -> int:
    """The value that stands for white in a picture of more than eight bits."""
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        bits = getattr(image, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE, (16,))[0]
        return int(2**bits - 1)
    low, high = values.min(), values.max()
    for white in _WHITES:
        if low >= -_OVERSHOOT * white and high <= (1 + _OVERSHOOT) * white:
            return white
    raise ValueError(f"its values run from {low} to {high}, which is not a range of grey levels")

"""A folder of pictures to arrays."""

import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._base.arguments import is_integer
from .._base.memory import require_memory
from .._base.types import Array, Tick
from .._input.labels import label_array
from ._decode import MOST_PIXELS, Decoder
from ._splits import originals

LabelRule: TypeAlias = str | re.Pattern[str] | Callable[[Path], Any] | None

# Folders of thumbnails and metadata that macOS archives and Synology disks add.
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir")
# How many files a warning names.
_NAMED = 3


class Images(NamedTuple):
    """What `load_images` returns."""

    images: Array
    labels: Array
    paths: list[Path]


def load_images(
    folder: str | os.PathLike[str], *, size: tuple[int, int] | None = None, label: LabelRule = None
) -> Images:
    """Read every picture under a folder, as upright 8-bit grey.

    Pictures are recognised by their content, whatever their suffix, and come in natural
    order (``2`` before ``10``). Hidden files and folders are ignored. Other files that are
    not pictures are counted in a warning, and so are repeated pictures. Transparent pixels
    are laid over white.

    Parameters
    ----------
    folder : path
        Holds one folder for each label, or the pictures themselves.
    size : (height, width), optional
        Resize every picture to this. Without it they must all have one size.
    label : str, compiled pattern or callable, optional
        A regular expression searched for in each file's name, whose first group (or whole
        match) is the label; or a function from a `pathlib.Path` to a label. By default the
        label is the name of the subfolder, or of `folder` for a picture directly in it.

    Returns
    -------
    images : uint8 array of shape (n, height, width)
    labels : array of shape (n,)
    paths : list of `pathlib.Path`

    Raises
    ------
    ValueError
        Naming a picture that is damaged, has another size or has over 80 million pixels.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> import eigenspace as es
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for grey, name in enumerate(["ada.happy", "bo.sad"]):
    ...         Image.new("L", (6, 4), grey).save(pathlib.Path(folder, name), "PNG")
    ...     images, labels, paths = es.load_images(folder, label=r"^[a-z]+")
    >>> images.shape, labels.tolist()
    ((2, 4, 6), ['ada', 'bo'])
    """
    return label_pictures(Path(folder), list_files(Path(folder)), size, label, None)


def label_pictures(
    folder: Path,
    files: Sequence[Path],
    size: tuple[int, int] | None,
    label: LabelRule,
    tick: Tick | None,
) -> Images:
    """`load_images` on the `files` of `folder`, telling `tick` of each."""
    label_of = _label_function(label, folder)
    images, paths = read_pictures(files, size, tick)
    if not paths:
        raise ValueError(f"There are no pictures in {folder}.")
    labels = label_array(label_of(path) for path in paths)
    loose = [str(path) for path in paths if path.parent == folder]
    if label is None and 0 < len(loose) < len(paths):
        message = f"{len(loose)} picture(s) outside the subfolders are labelled with the folder's"
        warnings.warn(f"{message} own name: {_some(loose)}.", stacklevel=3)
    repeats = [
        f"{paths[at]} = {paths[first]}" for at, first in enumerate(originals(images)) if first != at
    ]
    if repeats:
        message = f"{len(repeats)} picture(s) duplicate an earlier one: {_some(repeats)}."
        warnings.warn(message, stacklevel=3)
    return Images(images, labels, paths)


def list_files(folder: Path) -> list[Path]:
    """The visible files under `folder`, links followed, in natural order."""

    def walk(here: Path, above: frozenset[Path]) -> Iterator[Path]:
        if (real := here.resolve()) in above:  # a link back to a folder that we are inside
            return
        for path in sorted(here.iterdir(), key=_natural):
            if path.name.startswith(".") or path.name in _SYSTEM_FOLDERS:
                continue
            yield from walk(path, above | {real}) if path.is_dir() else [path]

    return list(walk(folder, frozenset()))


def read_pictures(
    files: Sequence[Path], size: tuple[int, ...] | None, tick: Tick | None
) -> tuple[Array, list[Path]]:
    """The pictures among `files`, stacked, and their paths."""
    decoder = Decoder(_read_size(size))
    images = np.empty((0, 0, 0), np.uint8)
    paths: list[Path] = []
    skipped = []
    for path in files:
        pixels = decoder.read(path)
        if tick:
            tick(1)
        if pixels is None:
            skipped.append(str(path))
            continue
        if not paths:
            advice = "Pass a smaller size=(height, width)."
            require_memory(len(files) * pixels.size, f"Loading {len(files):,} pictures", advice)
            images = np.empty((len(files) - len(skipped), *pixels.shape), np.uint8)
        elif pixels.shape != images.shape[1:]:
            raise ValueError(
                f"{path} has height and width {pixels.shape}, but {paths[0]} has "
                f"{images.shape[1:]}. Use the size option to bring all pictures to one size."
            )
        images[len(paths)] = pixels
        paths.append(path)
    if skipped:
        message = f"Skipped {len(skipped)} file(s) that are not pictures: {_some(skipped)}."
        warnings.warn(message, stacklevel=4)
    return images[: len(paths)], paths


def _read_size(size: Any) -> tuple[int, int] | None:
    if size is None:
        return None
    if np.shape(size) != (2,) or not all(is_integer(n) and n > 0 for n in size):
        raise ValueError(f"size must be two positive integers, (height, width), not {size!r}.")
    height, width = map(int, size)
    if height * width > MOST_PIXELS:
        raise ValueError(f"size={size!r} is more than the limit of {MOST_PIXELS:,} pixels.")
    return height, width


def _label_function(label: LabelRule, folder: Path) -> Callable[[Path], Any]:
    if label is None:
        own_name = Path(os.path.abspath(folder)).name
        return lambda path: own_name if path.parent == folder else path.relative_to(folder).parts[0]
    if callable(label):
        return label
    if not isinstance(label, str | re.Pattern):
        raise TypeError(f"label must be a regular expression or a function, not {label!r}.")
    try:
        pattern = re.compile(label)
    except re.error as error:
        raise ValueError(f"label='{label}' is not a regular expression: {error}.") from error

    def search(path: Path) -> str:
        match = pattern.search(path.name)
        if not (found := match and match.group(1 if pattern.groups else 0)):
            raise ValueError(f"label='{pattern.pattern}' finds no label in the name of {path}.")
        return found

    return search


def _natural(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"(\d+)", path.name.casefold())
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path.name


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more

"""Saving and loading models, without pickling. `docs/saved-models.md` defines the format."""

import datetime
import decimal
import math
import os
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._base.types import Array
from .._input.frames import is_instance
from .archive import PLAIN_KINDS, Archive, write_archive

FORMAT = "eigenspace"
VERSION = 1

# Values that JSON lacks and that are kept as text: tag, then type, writer and reader.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "complex": (complex, repr, complex),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "path": (type(Path()), Path.as_posix, Path),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
}


class Saveable:
    """Gives a model `save`. The keys of its `_state` are a permanent part of the format."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one `.npz` file, which `eigenspace.load` reads.

        Parameters
        ----------
        path : path
            Used as given. A file already there is replaced only once the new one is complete.

        Examples
        --------
        >>> import tempfile
        >>> import eigenspace as es
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     es.PCA(1).fit([[0, 0], [1, 2], [2, 4]]).save(f"{folder}/pca.npz")
        ...     es.load(f"{folder}/pca.npz").n_components_
        1
        """
        arrays: dict[str, Array] = {}
        manifest = {"format": FORMAT, "version": VERSION, "content": _encode(self, "", arrays)}
        write_archive(Path(path), manifest, arrays)

    def _record(self) -> dict[str, Any]:
        """Everything that `_from_record` needs, by name."""
        raise NotImplementedError

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        """The model that gave `record`; a `ValueError` if its parts do not agree."""
        raise NotImplementedError


def read_model(path: str | os.PathLike[str], classes: Mapping[str, type[Saveable]]) -> Any:
    """The model saved at `path`, which must be one of `classes`."""
    with Path(path).open("rb") as file:
        problem = "is not a saved eigenspace model"
        try:
            if file.read(2) == b"PK":
                archive = Archive(file)
                manifest = archive.manifest()
                if isinstance(manifest, dict) and manifest.get("format") == FORMAT:
                    if manifest["version"] == VERSION:
                        return _Decoder(archive, classes).model(manifest["content"]["model"])
                    problem = (
                        f"has format version {manifest['version']!r}, and this release reads "
                        f"version {VERSION}: it needs a newer eigenspace"
                    )
        except MemoryError:
            raise
        except Exception as error:  # zipfile, JSON, NumPy and the models each have their own
            reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            message = f"{path} is cut off, damaged or not a saved eigenspace model: {reason}"
            raise ValueError(message.rstrip(".") + ".") from error
    raise ValueError(f"{path} {problem}.")


def _encode(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """`value` as JSON. Its arrays are added to `arrays`, named after their place `name`."""

    def part(key: object, item: Any) -> Any:
        return _encode(item, f"{name}.{key}" if name else str(key), arrays)

    def parts(items: Any) -> list[Any]:
        return [part(at, item) for at, item in enumerate(items)]

    if is_instance(value, "pandas", "Timestamp") and not value.nanosecond:
        value = value.to_pydatetime()  # As a label it is the same: equal, with the same hash.
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return parts(value)
    if kind is tuple:
        return {"tuple": parts(value)}
    if kind is dict and all(type(key) is str for key in value):
        return {"dict": {key: part(key, item) for key, item in value.items()}}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in PLAIN_KINDS:
        arrays[name] = np.asarray(value)
        return {"array" if isinstance(value, np.ndarray) else "scalar": name}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return {"objects": {"shape": value.shape, "items": parts(value.ravel().tolist())}}
    if isinstance(value, Saveable) and kind.__module__.partition(".")[0] == FORMAT:
        record = {key: part(key, item) for key, item in value._record().items()}
        return {"model": {"class": kind.__name__, **record}}
    for tag, (text_kind, write, _) in _AS_TEXT.items():
        if kind is text_kind:
            return {tag: write(value)}
    raise TypeError(
        f"Cannot save {name or 'the model'}, of type {kind.__name__}: a saved model holds data "
        "and eigenspace's own classes, never code. Use pickle for this model."
    )


class _Decoder:
    """The inverse of `_encode`."""

    def __init__(self, archive: Archive, classes: Mapping[str, type[Saveable]]) -> None:
        self._archive = archive
        self._classes = classes

    def model(self, body: dict[str, Any]) -> Saveable:
        if (name := body["class"]) not in self._classes:
            raise ValueError(f"this release has no class {name!r}")
        record = {key: self.value(item) for key, item in body.items() if key != "class"}
        return self._classes[name]._from_record(record)

    def value(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [self.value(item) for item in node]
            case {"tuple": list(items)}:
                return tuple(self.value(items))
            case {"dict": dict(items)}:
                return {key: self.value(item) for key, item in items.items()}
            case {"array": str(name)}:
                return self._archive.array(name)
            case {"scalar": str(name)}:
                return self._archive.array(name).reshape(())[()]
            case {"objects": {"shape": list(shape), "items": list(items)}}:
                return np.fromiter(self.value(items), dtype=object).reshape(shape)
            case {"model": dict(body)}:
                return self.model(body)
        for tag, (_, _, read) in _AS_TEXT.items():
            if isinstance(node.get(tag), str):
                return read(node[tag])
        raise ValueError(f"a value has the unknown form {list(node)}")

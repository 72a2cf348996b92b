"""The container of a saved model: an uncompressed `.npz` of a JSON manifest and plain arrays."""

import contextlib
import json
import math
import os
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._base.memory import require_memory
from .._base.types import Array

MANIFEST = "manifest"
# Booleans, numbers, times and fixed-width text: the types that NumPy writes without pickling.
PLAIN_KINDS = "biufcmMSU"
_ENCRYPTED = 0x1


def write_archive(path: Path, manifest: Any, arrays: Mapping[str, Array]) -> None:
    """Write the file whole, or leave what was at `path` untouched."""
    members = {MANIFEST: np.frombuffer(json.dumps(manifest).encode(), np.uint8), **arrays}
    path = path.resolve()  # write through a link, as `open` does
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: there is no folder {path.parent}.")
    if path.exists() and not path.is_file():
        raise ValueError(f"Cannot save to {path}: it exists and is not a regular file.")
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, draft)  # a private model stays private
            np.savez(file, **members)  # type: ignore[arg-type]
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class Archive:
    """Reads members, never taking more memory for arrays than the file's own size."""

    def __init__(self, file: IO[bytes]) -> None:
        self._size = self._unread = file.seek(0, os.SEEK_END)
        require_memory(self._size, "Loading this model")
        self._zip = zipfile.ZipFile(file)

    def manifest(self) -> Any:
        """The parsed manifest, or None if there is none."""
        if f"{MANIFEST}.npy" not in self._zip.namelist():
            return None
        return json.loads(self.array(MANIFEST).tobytes())

    def array(self, name: str) -> Array:
        """The member `name`, read only after its header agrees with the bytes that follow."""
        info = self._zip.getinfo(f"{name}.npy")
        if info.compress_type != zipfile.ZIP_STORED or info.flag_bits & _ENCRYPTED:
            raise ValueError(f"{name} is compressed or encrypted")
        # One budget for all members also stops those that overlap or are used many times.
        self._unread -= info.file_size
        if self._unread < 0 or info.compress_size != info.file_size:
            raise ValueError(f"the size of {name} does not fit the file")
        with self._zip.open(info) as member:
            if np.lib.format.read_magic(member) != (1, 0):
                raise ValueError(f"{name} is not in version 1.0 of NumPy's format")
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            if dtype.kind not in PLAIN_KINDS or dtype.itemsize == 0:
                raise ValueError(f"{name} has the type {dtype}; objects are never unpickled")
            held = info.file_size - member.tell()
            if math.prod(shape) * dtype.itemsize != held or max(shape, default=0) > self._size:
                raise ValueError(f"{name} claims the shape {shape} but holds {held} bytes")
            member.seek(0)
            array = np.lib.format.read_array(member, allow_pickle=False)
        return array.astype(array.dtype.newbyteorder("="), copy=False)

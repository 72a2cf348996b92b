"""Replacing a file in one step, so that whoever has the old one open or mapped keeps it whole."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` if the block ends without an error."""
    path = path.resolve()  # write through a link, as `open` does
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: there is no folder {path.parent}.")
    if path.exists() and not path.is_file():
        raise ValueError(f"Cannot save to {path}: it exists and is not a regular file.")
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                _copy_access(path.stat(), file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(old: os.stat_result, new: int) -> None:
    """Give the open file `new` the owner, group and mode of `old`, as far as this user may."""
    if sys.platform == "win32":
        return  # There a file takes its access rights from its folder.
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.fchown(new, owner, group)
    mode = stat.S_IMODE(old.st_mode)
    if os.fstat(new).st_gid != old.st_gid:
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3  # our group gets no more than it had
    os.fchmod(new, mode)

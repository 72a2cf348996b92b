"""Arrays that are slow to make, kept in the user's cache folder."""

import functools
import inspect
import os
import zlib
from pathlib import Path

import numpy as np
import scipy.sparse


def _fingerprint(value):
    if scipy.sparse.issparse(value):
        return value.shape, *map(_fingerprint, (value.data, value.indices, value.indptr))
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.str, zlib.crc32(np.ascontiguousarray(value))
    return value


def on_disk(function):
    """Keep the array that `function` returns, keyed by its source and its arguments."""

    @functools.wraps(function)
    def cached(*args):
        key = repr([inspect.getsource(function), *map(_fingerprint, args)])
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        path = root / "eigenspace-bench" / f"{function.__name__}-{zlib.crc32(key.encode()):x}.npy"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{os.getpid()}.npy")
            np.save(draft, function(*args))
            draft.replace(path)
        return np.load(path)

    return cached

"""Arrays that are slow to make, kept in the user's cache folder."""

import functools
import inspect
import os
import zlib
from pathlib import Path

import numpy as np
import scipy.sparse


def fingerprint(value):
    if scipy.sparse.issparse(value):
        return value.shape, *map(fingerprint, (value.data, value.indices, value.indptr))
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.str, zlib.crc32(np.ascontiguousarray(value))
    return value


def folder():
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "eigenspace-bench"


def on_disk(function):
    """Keep the array or sparse matrix that `function` returns, keyed by source and arguments."""

    @functools.wraps(function)
    def cached(*args):
        key = repr([inspect.getsource(function), *map(fingerprint, args)])
        stem = folder() / f"{function.__name__}-{zlib.crc32(key.encode()):x}"
        dense, sparse = stem.with_suffix(".npy"), stem.with_suffix(".npz")
        if not (dense.exists() or sparse.exists()):
            value = function(*args)
            stem.parent.mkdir(parents=True, exist_ok=True)
            path = sparse if scipy.sparse.issparse(value) else dense
            draft = stem.with_suffix(f".{os.getpid()}{path.suffix}")
            if path is sparse:
                scipy.sparse.save_npz(draft, value, compressed=False)
            else:
                np.save(draft, value)
            draft.replace(path)
        return np.load(dense) if dense.exists() else scipy.sparse.load_npz(sparse)

    return cached

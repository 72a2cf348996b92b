"""The kinds of array that the kernels must read, and ways to reach every path on small data."""

import numpy as np
import pytest

from eigenspace._base import threads
from eigenspace._base.execution import Execution
from eigenspace._matrix import centred, csr, dense, product, scatter


def _inside_junk(X, order, step):
    """`X` as a view into a larger array, whose other cells would spoil a result if read."""
    n, d = X.shape
    junk = np.nan if X.dtype.kind in "fc" else 99
    view = np.full((step * n + 2, step * d + 3), junk, X.dtype, order)[1:-1:step, 2:-1:step]
    view[:] = X
    return view


def _unaligned(X):
    view = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    view[:] = X
    return view


def _record_field(X):
    """Strides that are no multiple of the item size."""
    records = np.zeros(X.shape, [("value", X.dtype), ("flag", np.uint8)])
    records["value"] = X
    return records["value"]


_LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "C window": lambda X: _inside_junk(X, "C", 1),
    "F window": lambda X: _inside_junk(X, "F", 1),
    "strided": lambda X: _inside_junk(X, "C", 2),
    "rows reversed": lambda X: X[::-1].copy()[::-1],
    "columns reversed": lambda X: X[:, ::-1].copy()[:, ::-1],
    "F reversed": lambda X: np.asfortranarray(X[::-1, ::-1])[::-1, ::-1],
    "unaligned": _unaligned,
    "record field": _record_field,
    "byte-swapped": lambda X: X.astype(X.dtype.newbyteorder()),
}


@pytest.fixture
def layouts():
    """A function giving `X` in each memory layout, by name. All are read-only."""

    def each(X, names=_LAYOUTS):
        for name in names:
            view = _LAYOUTS[name](X).view()
            view.flags.writeable = False
            yield name, view

    return each


@pytest.fixture(
    params=[
        "float64",
        "float32",
        "float16",
        "uint8",
        "int16",
        "int64",
        "longdouble",
        "complex64",
        "complex128",
    ]
)
def dtype(request):
    return np.dtype(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def sample(rng):
    """A function giving an `(n, d)` array of a type, with values between 0 and 256."""

    def make(n, d, dtype="float64"):
        real, imaginary = rng.uniform(0, 256, size=(2, n, d))
        return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)

    return make


@pytest.fixture(params=[1, 2, 5])
def n_jobs(request, monkeypatch):
    """Runs the test on so many threads, with work cut so finely that small arrays use them."""
    for module, name, value in [
        (threads, "WORK_PER_THREAD", 1),
        (product, "WORK_PER_THREAD", 1),
        (dense, "WORK_PER_THREAD", 1),
        (product, "WORK_PER_STEP", 10_000),
        (product, "CONVERTED_CELLS", 2000),
        (product, "_RESIDUAL_CELLS", 1),
        (scatter, "WORK_PER_STEP", 10_000),
        (scatter, "CONVERTED_CELLS", 2000),
        (scatter, "_ONE_CALL", 0),
        (scatter, "_STRAND_ROWS", 16),
        (scatter, "_ROW_UNIT", 40),
        (csr, "_STEP_ENTRIES", 200),
        (centred, "_BLOCK_CELLS", 1),
        (centred, "_BLOCK_ROWS", 20),
        (dense, "_DISK_BYTES", 3000),
    ]:
        monkeypatch.setattr(module, name, value)
    submit, submitted = threads._pool.submit, []
    monkeypatch.setattr(threads._pool, "submit", lambda *job: submitted.append(job) or submit(*job))
    with Execution(request.param):
        yield request.param
    assert bool(submitted) == (request.param > 1), "the test did not use the threads it asked for"


@pytest.fixture
def stored():
    """A function that copies an array into a chunked Zarr array."""
    zarr = pytest.importorskip("zarr")
    return lambda X: zarr.array(X, chunks=(64, 16))

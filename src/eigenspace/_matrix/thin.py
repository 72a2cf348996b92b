"""The thin kernels over whole arrays: products of long rows with a few others, read in place."""

import numpy as np

from .._base.threads import run_tasks, spans, threads_for
from .._base.types import Array
from .._kernels.pca import thin as kernel
from .operand import FLOAT32, FLOAT64
from .scatter import READ_COST, SUM_COST

# Float32 multiply-adds in a task, at most: a millisecond, so that a late thread takes fewer.
_TASK_WORK = 40_000_000


def suits(many: Array, count: int) -> bool:
    """Whether the kernels can pair these rows with `count` others of their type."""
    return (
        0 < count <= kernel.MOST_ROWS
        and many.dtype in (FLOAT32, FLOAT64)
        and many.strides[1] == many.itemsize
    )


def sweep(
    few: Array,
    *,
    coefficients: Array | None = None,
    added: Array | None = None,
    against: Array | None = None,
) -> Array:
    """Change contiguous rows in place and measure them, in one pass. Each step is optional:

    1. `few += coefficients @ added`;
    2. return `against @ few.T`, in double precision.

    `added` and `against` have the type of `few`, and so do the products.
    """
    count, length = few.shape
    measured = 0 if against is None else len(against)
    rows = measured + (0 if added is None else len(added))
    # The long rows are read while they are multiplied, so the slower of the two sets the time.
    work = length * (rows * max(count, READ_COST) * few.itemsize // 4 + count * SUM_COST)
    threads = threads_for(work)
    parts = threads * (1 + work // (threads * _TASK_WORK))
    job = kernel.Sweep(
        few,
        parts,
        None if coefficients is None else np.ascontiguousarray(coefficients.T, FLOAT64),
        added,
        against,
    )
    run_tasks(job.run, range(parts), threads)
    products = np.empty((measured, count))
    job.products(products)
    return products


def inner_products(many: Array, few: Array) -> Array:
    """`many @ few.T` in double precision, with products in the type of `many`."""
    return sweep(np.ascontiguousarray(few, many.dtype), against=many)


def add_combinations(coefficients: Array, many: Array, out: Array) -> Array:
    """`out += coefficients @ many`, for contiguous rows `out` of the type of `many`."""
    sweep(out, coefficients=coefficients, added=many)
    return out


def combinations(coefficients: Array, many: Array) -> Array:
    """`coefficients @ many` in double precision, with products in the type of `many`."""
    total = np.zeros((len(coefficients), many.shape[1]))
    for rows in spans(0, len(many), kernel.SUMMED_ROWS):
        part = np.zeros(total.shape, many.dtype)
        total += add_combinations(coefficients[:, rows], many[rows], part)
    return total

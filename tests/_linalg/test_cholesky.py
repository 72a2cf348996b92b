"""Cholesky's method, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eigenspace._linalg import cholesky


def graded_triangle(size, imaginary):
    rng = np.random.default_rng(size)
    entries = rng.normal(size=(size, size)) + imaginary * rng.normal(size=(size, size))
    triangle = np.tril(entries, -1) / (2 * size**0.5) + np.eye(size)
    return triangle * np.logspace(-9, 9, size)[:, None]


@pytest.fixture(params=["whole", "by panels"])
def way(request, monkeypatch):
    if request.param == "by panels":
        monkeypatch.setattr(cholesky, "_CACHED", 100)


@pytest.mark.parametrize("imaginary", [0, 1j])
@pytest.mark.parametrize("order", [0, 1, 47, 48, 49, 120, 130])
def test_the_definite_leading_block_ends_at_the_first_negative_pivot(way, order, imaginary):
    triangle = graded_triangle(130, imaginary)
    signs = np.where(np.arange(130) == order, -1e-9, 1)
    matrix = np.tril(triangle * signs @ triangle.conj().T)
    pivots = triangle.diagonal().real[:order] ** 2
    assert_allclose(cholesky.inverse_factor(matrix).pivots, pivots, rtol=1e-12)
    assert_allclose(cholesky.cholesky_pivots(matrix.copy()), pivots, rtol=1e-12)
    assert cholesky.is_definite(matrix) == (order == 130)


@pytest.mark.parametrize("imaginary", [0, 1j])
@pytest.mark.parametrize("size", [1, 2, 7, 8, 9, 25, 57, 130])
def test_the_inverse_factor(isa, way, size, imaginary):
    triangle = graded_triangle(size, imaginary)
    matrix = np.asfortranarray(triangle @ triangle.conj().T)
    factor = np.linalg.cholesky(matrix)
    matrix[np.triu_indices(size, 1)] = np.nan
    assert_allclose(cholesky.inverse_factor(matrix).inverse @ factor, np.eye(size), atol=1e-12)


@pytest.mark.parametrize("imaginary", [0, 1j])
def test_spanned_rows_are_passed_over(isa, imaginary):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(20, 60)) + imaginary * rng.normal(size=(20, 60))) / 8
    rows[0], rows[7], rows[19] = 0, rows[2] - rows[5], rows[8]
    pivots, inverse = cholesky.inverse_factor(rows @ rows.conj().T, 1e-12)
    assert_array_equal(np.flatnonzero(pivots == 0), [0, 7, 19])
    found = inverse @ rows
    assert_allclose(found @ found.conj().T, np.diag(pivots > 0), atol=1e-13)

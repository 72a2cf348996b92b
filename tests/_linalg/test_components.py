"""Completing components with the coordinate axes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eigenspace import PCA
from eigenspace._linalg import components, orthogonal


def _completed(given, k):
    return np.concatenate([given, *components._null_directions(given, k - len(given))])


@pytest.mark.parametrize("ratio", [1e-2, 1e-3, 1e-4])
def test_a_run_of_nearly_spanned_axes_still_gives_orthonormal_rows(ratio):
    # What is left of each early axis lies almost along what was left of the one before.
    d, run = 40, 12
    rng = np.random.default_rng(0)
    missing = np.zeros((d, run))
    missing[:run] = ratio * np.eye(run) + np.eye(run, k=-1)
    missing[run] = rng.normal(size=run)
    missing = np.column_stack([missing, np.r_[np.zeros(2 * run), 1, np.zeros(d - 2 * run - 1)]])
    missing = np.column_stack([missing, np.eye(d)[:, -5:]])
    basis = np.linalg.qr(np.column_stack([missing, rng.normal(size=(d, d))]))[0]
    given = basis.T[missing.shape[1] :]
    rows = _completed(given, d)
    assert_allclose(rows[: len(given)], given, rtol=0)
    assert_allclose(rows @ rows.T, np.eye(d), atol=1e-12)


def gram_schmidt_of_axes(given, k):
    rows = list(given)
    for axis in np.eye(given.shape[1]):
        for _ in range(2):
            axis = axis - np.conj(rows) @ axis @ rows if rows else axis
        if np.linalg.norm(axis) > 1e-6:
            rows.append(axis / np.linalg.norm(axis))
    return np.array(rows[:k])


@pytest.mark.parametrize("imaginary", [0, 1j])
@pytest.mark.parametrize(("rank", "k"), [(0, 60), (9, 10), (9, 170), (120, 170), (169, 170)])
def test_null_components_are_the_axes_in_order(rank, k, imaginary):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(170, rank)) + imaginary * rng.normal(size=(170, rank))
    if 0 < rank < 160:
        columns[[3, 100, 169]] = 0  # constant columns
        columns[:, 0] = np.eye(170)[5]  # an axis that is spanned
    given = np.linalg.qr(columns)[0].T
    rows = _completed(given, k)
    assert_allclose(rows, gram_schmidt_of_axes(given, k), atol=1e-9)
    assert_allclose(rows @ rows.conj().T, np.eye(k), atol=1e-13)


def test_many_null_components_cost_in_proportion_to_their_size(monkeypatch):
    """Each block of axes meets no more rows than there are real components."""
    met, of_axes = [], components._gram_schmidt_of_axes
    monkeypatch.setattr(
        components, "_gram_schmidt_of_axes", lambda *a: met.append(a[0].shape[1]) or of_axes(*a)
    )
    X = np.random.default_rng(0).normal(size=(20, 600))
    rows = PCA().fit(X, sample_weight=50).components_
    assert_allclose(rows @ rows.T, np.eye(600), atol=1e-13)
    assert max(met) == 19


@pytest.mark.parametrize(("faint", "mended"), [(0, []), (3, [8]), (12, [24]), (50, [79])])
def test_only_the_faint_components_of_wide_data_are_mended(faint, mended, monkeypatch):
    counts, cholesky_qr = [], orthogonal.cholesky_qr
    monkeypatch.setattr(
        orthogonal, "cholesky_qr", lambda W: counts.append(len(W)) or cholesky_qr(W)
    )
    rng = np.random.default_rng(0)
    sizes = np.r_[np.linspace(2, 1, 79 - faint), np.linspace(2e-3, 1e-3, faint)]
    scores = np.linalg.qr(np.column_stack([np.ones(80), rng.normal(size=(80, 79))]))[0][:, 1:]
    X = scores * sizes @ np.linalg.qr(rng.normal(size=(900, 79)))[0].T
    rows = PCA().fit(X).components_
    assert_allclose(rows @ rows.T, np.eye(80), atol=1e-13)
    assert counts == mended


@pytest.mark.parametrize("imaginary", [0, 1j])
@pytest.mark.parametrize("k", [2, 8, 9, 17, 70])
def test_an_overlap_is_mended_wherever_it_is(k, imaginary):
    rng = np.random.default_rng(k)
    given = np.linalg.qr(rng.normal(size=(90, k)) + imaginary * rng.normal(size=(90, k)))[0].T
    for _ in range(20):
        rows = given.copy()
        earlier, later = np.sort(rng.choice(k, 2, replace=False))
        rows[later] += 3e-13 * rows[earlier]
        assert_allclose(orthogonal.mended(rows, 1e-13), given, rtol=0, atol=1e-14)


@pytest.mark.parametrize("d", [1, 7, 8, 19, 2500])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_lengths_and_signs(d, dtype, isa):
    rows = np.random.default_rng(d).normal(size=(6, d))
    rows[0, 1::2] = 0
    rows[1, 0], rows[1, -1] = -9, 9.00001  # a tie, which the first wins
    expected = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    orthogonal.normalise(rows)
    assert_allclose(rows, expected, rtol=1e-14)
    first = (np.abs(rows) > 0.9999 * np.abs(rows).max(axis=1, keepdims=True)).argmax(axis=1)
    out = np.empty(rows.shape, dtype)
    components._orient(rows, 1e-4, out)
    assert_array_equal(out, (rows * np.sign(rows[np.arange(6), first])[:, None]).astype(dtype))
    assert not np.signbit(out[out == 0]).any()


@pytest.mark.parametrize("imaginary", [0, 1j])
@pytest.mark.parametrize(("n", "d", "decades"), [(56, 55, 12), (56, 55, 14), (200, 100, 20)])
def test_components_of_a_very_steep_spectrum_are_orthonormal(n, d, decades, imaginary):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        turn = rng.normal(size=(d, d)) + imaginary * rng.normal(size=(d, d))
        X = rng.normal(size=(n, d)) * np.logspace(0, -decades, d) @ turn
        pca = PCA().fit(X)
        assert_allclose(pca.components_ @ pca.components_.conj().T, np.eye(d), atol=1e-11)
        clear = pca.explained_variance_ > 1e-22 * pca.explained_variance_[0]
        variances = pca.transform(X).var(axis=0, ddof=1)
        assert_allclose(variances[clear], pca.explained_variance_[clear], rtol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_spanned_axis_is_passed_over_beside_rows_that_are_only_float32(seed):
    columns = np.random.default_rng(seed).normal(size=(300, 20))
    columns[:, 0] = np.eye(300)[0] + columns[:, 1]
    given = np.linalg.qr(columns)[0].T
    rounded = given.astype(np.float32).astype(float)
    assert_allclose(_completed(rounded, 22), gram_schmidt_of_axes(given, 22), atol=1e-6)

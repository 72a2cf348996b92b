"""T², Q, their limits and their contributions."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy import stats

import eigenspace as es

SPECTRA = {
    "1/j": lambda j, k: 1 / j,
    "flat": lambda j, k: np.ones(len(j)),
    "spiked": lambda j, k: np.where(j <= k, 1e4 / j, 1),
}
LEVELS = [0.05, 0.01]


def source(rng, spectrum, d, k, rotated=True, complex_rows=False):
    mixing = np.diag(np.sqrt(SPECTRA[spectrum](np.arange(1, d + 1), k)))
    if rotated:
        mixing = mixing @ np.linalg.qr(rng.standard_normal((d, d)))[0]

    def rows(n):
        real = rng.standard_normal((n, d))
        return (real + 1j * rng.standard_normal((n, d)) if complex_rows else real) @ mixing + 5

    return rows


def assert_calibrated(models, held_out):
    """The rates are averaged over the models, since each one's training rows have their luck."""
    ratios = []
    for pca in models:
        statistics = np.array([pca.hotelling_t2(held_out), pca.reconstruction_error(held_out)])
        ratios.append(
            [np.mean(pca.control_limits(alpha) < statistics.T, axis=0) / alpha for alpha in LEVELS]
        )
    ratios = np.mean(ratios, axis=0)
    assert (ratios > 1 / 1.5).all(), ratios
    assert (ratios < 1.5).all(), ratios


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize(("d", "k"), [(20, 3), (60, 5), (60, 30)])
def test_the_alarm_rate_at_ten_rows_a_column(rng, spectrum, d, k):
    rows = source(rng, spectrum, d, k)
    assert_calibrated([es.PCA(k).fit(rows(10 * d)) for _ in range(6)], rows(20_000))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("solver", ["covariance_eigh", "krylov"])
def test_solvers_that_find_only_the_leading_eigenvalues(rng, solver, dtype):
    rows = source(rng, "1/j", 300, 5)
    X = rows(3000).astype(dtype)
    pca = es.PCA(5, svd_solver=solver).fit(X)
    assert pca.solver_ == solver
    exact = es.PCA(5, svd_solver="full").fit(X).control_limits(0.01)
    assert_allclose(pca.control_limits(0.01), exact, rtol=0.01 if solver == "krylov" else 1e-5)
    assert_calibrated([pca], rows(15_000))


def test_every_solver_gives_the_same_limits_on_wide_data(make_pca, correlated):
    X = correlated(150, 400)
    want = es.PCA(4, svd_solver="full").fit(X).control_limits()
    pca = make_pca(4).fit(X)
    assert_allclose(pca.control_limits(), want, rtol=0.02 if pca.solver_ == "krylov" else 1e-8)


@pytest.mark.parametrize(("spectrum", "rotated"), [("1/j", True), ("1/j", False), ("spiked", True)])
@pytest.mark.parametrize("n", [400, 2000])
def test_the_alarm_rate_after_training_with_gaps(rng, spectrum, rotated, n):
    rows = source(rng, spectrum, 40, 4, rotated)
    gappy = [np.where(rng.random((n, 40)) < 0.2, np.nan, rows(n)) for _ in range(2400 // n)]
    assert_calibrated([es.PCA(4, missing="em").fit(X) for X in gappy], rows(20_000))


@pytest.mark.parametrize("options", [{"standardize": True}, {"whiten": True}, {"center": False}])
@pytest.mark.parametrize("complex_rows", [False, True])
def test_the_alarm_rate_with_options(rng, options, complex_rows):
    rows = source(rng, "1/j", 30, 4, complex_rows=complex_rows)
    assert_calibrated([es.PCA(4, **options).fit(rows(300) - 5) for _ in range(4)], rows(20_000) - 5)


def test_a_known_covariance_gives_the_chi_squared_limits():
    limits = es.PCA(2).fit_covariance(np.diag([9.0, 4, 2, 2, 2])).control_limits(0.01)
    assert_allclose(limits, [stats.chi2.isf(0.01, 2), 2 * stats.chi2.isf(0.01, 3)])


def test_all_the_components_give_hotellings_f_limit(correlated):
    n, d = 30, 4
    X = correlated(n, d)
    pca = es.PCA().fit(X)
    limits = pca.control_limits(0.05)
    assert_allclose(limits.t2, d * (n * n - 1) / (n * (n - d)) * stats.f.isf(0.05, d, n - d))
    assert pca.reconstruction_error(X).max() < limits.q < 1e-20


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounding_does_not_alarm_when_nothing_was_discarded(rng, dtype):
    X = (rng.standard_normal((200, 3)) @ rng.standard_normal((3, 10)) + 100).astype(dtype)
    pca = es.PCA(5).fit(X)
    limit = pca.control_limits().q
    assert (
        pca.reconstruction_error(X).max() < limit < pca.reconstruction_error(X + X[0] / 1e3).min()
    )
    assert_allclose(pca.hotelling_t2(X).sum(), 3 * 199, rtol=1e-4)


def test_the_same_rows_alarm_whatever_the_divisor_or_the_units(correlated):
    X = correlated(50, 8)

    def margins(X, weights=None, **options):
        pca = es.PCA(3, **options).fit(X, sample_weight=weights)
        return np.array([pca.hotelling_t2(X), pca.reconstruction_error(X)]).T / pca.control_limits()

    want = margins(X)
    assert_allclose(margins(X, ddof=0), want)
    assert_allclose(margins(X, np.full(50, 0.02), ddof=0), want)
    assert_allclose(margins(X * 1e120), want)
    assert_allclose(margins(X * 1e-120), want)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_t2_of_all_components_is_the_mahalanobis_distance(correlated, dtype):
    X = correlated(40, 5, dtype)
    rows = X - X.mean(axis=0)
    want = np.einsum("ij,ji->i", rows.conj(), np.linalg.solve(np.cov(X.T), rows.T)).real
    assert_allclose(es.PCA(standardize=True, whiten=True).fit(X).hotelling_t2(X), want)


@pytest.mark.parametrize(
    "convert", [np.asarray, scipy.sparse.csr_array, scipy.sparse.csc_matrix, lambda X: X * 1j**X]
)
def test_contributions_add_up(correlated, convert):
    X = convert(correlated(40, 6))
    pca = es.PCA(2, standardize=True).fit(X)
    for statistic, whole in [("t2", pca.hotelling_t2(X)), ("q", pca.reconstruction_error(X))]:
        parts = pca.contributions(X, statistic)
        assert parts.shape == X.shape
        assert (parts >= 0).all()
        assert_allclose(parts.sum(axis=1), whole)


def test_contributions_name_the_sensor(rng):
    X = rng.standard_normal((300, 2)) @ rng.standard_normal((2, 8))
    X = np.column_stack([X + 0.05 * rng.standard_normal(X.shape), 9 * rng.standard_normal(300)])
    frame = pd.DataFrame(X, columns=list("abcdefghi"))
    pca = es.PCA(3).fit(frame)
    assert (pca.contributions(frame.assign(c=frame.c + 2), "q").idxmax(axis=1) == "c").all()
    assert (pca.contributions(frame.assign(i=frame.i + 90), "t2").idxmax(axis=1) == "i").all()


def test_a_model_of_no_components_watches_the_distance_from_the_mean(rng):
    rows = source(rng, "1/j", 20, 0)
    pca = es.PCA(0).fit(rows(2000))
    limits = pca.control_limits(0.05)
    assert limits.t2 == 0
    assert 0.04 < np.mean(pca.reconstruction_error(rows(20_000)) > limits.q) < 0.06


@pytest.mark.parametrize("alpha", [0, 1, 95, -0.1, np.nan, "0.05", None, True])
def test_a_bad_level(correlated, alpha):
    with pytest.raises(ValueError, match="alpha"):
        es.PCA(2).fit(correlated(20, 4)).control_limits(alpha)


def test_a_bad_statistic(correlated):
    X = correlated(20, 4)
    with pytest.raises(ValueError, match="'t2', 'q'"):
        es.PCA(2).fit(X).contributions(X, "spe")


def test_limits_need_rows_to_spare(correlated):
    with pytest.raises(ValueError, match="fewer components"):
        es.PCA().fit(correlated(5, 20)).control_limits()

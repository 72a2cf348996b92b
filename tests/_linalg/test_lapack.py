"""The tridiagonal reduction, and the eigenpairs that are picked out of it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigvalsh_tridiagonal

from eigenspace._base.threads import run_tasks
from eigenspace._kernels.tridiagonal import Reduction
from eigenspace._linalg import lapack as _lapack

SPECTRA = {
    "power": lambda n: 1 / np.arange(1, n + 1),
    "graded": lambda n: np.logspace(0, -18, n),
    "repeated": lambda n: 2.0 ** -(np.arange(n) // 9),
    "clustered": lambda n: 1 + 1e-13 * np.arange(n)[::-1],
    "flat": np.ones,
    "rank two": lambda n: 1.0 * (np.arange(n) < 2),
}


def with_spectrum(values, dtype=float):
    real, imaginary = np.random.default_rng(0).normal(size=(2, len(values), len(values)))
    basis = np.linalg.qr(real + 1j * imaginary if dtype is complex else real)[0]
    return (basis * values) @ basis.conj().T


def lower_only(matrix):
    return np.where(np.tri(len(matrix), dtype=bool), matrix, np.nan)


def assert_leading(matrix, k, unit=1):
    values, vectors = _lapack.Eigensystem(lower_only(matrix * unit)).leading(k)
    expected = np.linalg.eigvalsh(matrix)[::-1][:k]
    margin = 1e-12 * expected[0]
    assert_allclose(values / unit, expected, rtol=0, atol=margin)
    assert_allclose(vectors @ vectors.conj().T, np.eye(k), rtol=0, atol=1e-12)
    assert_allclose(matrix @ vectors.T, vectors.T * expected, rtol=0, atol=margin)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("order", "CF")
def test_the_reduction_is_an_orthogonal_similarity(order):
    for n in [*range(2, 20), 31, 32, 33, 63, 64, 65, 130]:
        matrix = with_spectrum(SPECTRA["power"](n))
        diagonal, off, rows = np.empty(n), np.empty(n - 1), np.eye(n)
        reduction = Reduction(np.asarray(lower_only(matrix), order=order), 4, diagonal, off, 1)
        reduction.run()
        reduction.carry_back(rows)
        form = np.diag(diagonal) + np.diag(off, 1) + np.diag(off, -1)
        assert_allclose(rows @ rows.T, np.eye(n), atol=1e-14)
        assert_allclose(rows @ matrix @ rows.T, 4 * form, atol=1e-14)
        assert_allclose(4 * eigvalsh_tridiagonal(diagonal, off)[::-1], SPECTRA["power"](n))


@pytest.mark.parametrize("threads", [2, 3, 4])
def test_a_shared_reduction_has_the_same_bits_whoever_comes_to_help(threads):
    n = 600
    matrix, forms = with_spectrum(SPECTRA["power"](n)), []
    for callers in (1, threads, threads + 2):
        diagonal, off = np.empty(n), np.empty(n - 1)
        reduction = Reduction(lower_only(matrix), 1, diagonal, off, threads)
        assert reduction.threads == threads
        run_tasks(Reduction.run, [reduction] * callers, callers)
        forms.append(diagonal.tobytes() + off.tobytes())
    assert len(set(forms)) == 1
    assert_allclose(eigvalsh_tridiagonal(diagonal, off)[::-1], SPECTRA["power"](n), rtol=1e-11)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_leading_pairs(spectrum):
    for n, k in [(32, 5), (33, 1), (33, 33), (40, 7), (71, 64), (71, 65), (129, 13)]:
        assert_leading(with_spectrum(SPECTRA[spectrum](n)), k)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_leading_pairs_from_the_reduction_of_lapack(spectrum, dtype, monkeypatch):
    monkeypatch.setattr(_lapack, "_OWN_REDUCTION", 0)
    assert_leading(with_spectrum(SPECTRA[spectrum](70), dtype), 12)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("coupling", [0, 1e-170, 1e-101, 1e-99, 1e-17])
def test_matrices_that_fall_into_blocks(coupling):
    for block in (np.eye(1), np.diag([3.0, 2, 1]), with_spectrum(SPECTRA["power"](6))):
        assert_leading(np.kron(np.eye(48 // len(block)), block) + coupling, 10)


def test_rows_of_zeros_stay_exactly_zero():
    live = np.arange(60) % 3 > 0
    matrix = with_spectrum(SPECTRA["power"](60)) * np.outer(live, live)
    assert_leading(matrix, 5)
    assert not _lapack.Eigensystem(matrix).leading(5)[1][:, ~live].any()


@pytest.mark.parametrize("unit", [1e-308, 1e-280, 1e300])
def test_any_scale(unit):
    assert_leading(with_spectrum(SPECTRA["power"](40)), 3, unit)


@pytest.mark.parametrize("hidden_first", [False, True])
@pytest.mark.parametrize("own_limit", [0, 300], ids=["LAPACK's", "ours"])
def test_an_eigenvalue_that_the_first_rows_of_the_reduction_never_meet(
    own_limit, hidden_first, monkeypatch
):
    monkeypatch.setattr(_lapack, "_OWN_REDUCTION", own_limit)
    size = 300
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(size - 1, size - 1)))[0]
    matrix = np.zeros((size, size))
    matrix[1:, 1:], matrix[0, 0] = basis * 0.8 ** np.arange(size - 1) @ basis.T, 0.7
    values, _ = _lapack.Eigensystem(matrix if hidden_first else matrix[::-1, ::-1]).leading(5)
    assert_allclose(values, [1, 0.8, 0.7, 0.64, 0.512], rtol=1e-12)


def assert_complete(matrix, values, vectors):
    assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1], rtol=0, atol=2e-14 * values[0])
    assert_allclose(vectors @ vectors.T, np.eye(len(matrix)), rtol=0, atol=1e-14)
    assert_allclose(vectors @ matrix, values[:, None] * vectors, rtol=0, atol=2e-14 * values[0])


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_all_pairs_to_working_precision(spectrum):
    for n in (63, 64, 150, 320, 321):
        matrix = with_spectrum(SPECTRA[spectrum](n))
        assert_complete(matrix, *_lapack.Eigensystem(lower_only(matrix))._everything())


def test_middling_matrices_leave_the_threads_of_blas_asleep(monkeypatch):
    monkeypatch.delattr(_lapack.lapack, "dsyevd")
    matrix = with_spectrum(SPECTRA["power"](128))
    assert_complete(matrix, *_lapack.Eigensystem(matrix).leading(len(matrix)))


@pytest.mark.parametrize("fault", ["reported", "wrong value", "repeated vector"])
def test_a_failure_of_mrrr_is_caught(fault, monkeypatch):
    def failing(*arguments):
        count, values, columns, _ = dstemr(*arguments)
        if fault == "wrong value":
            values[3] += 1e-11
        elif fault == "repeated vector":
            values[3], columns[:, 3] = values[4], columns[:, 4]
        else:
            columns[:] = np.nan
        return count, values, columns, int(fault == "reported")

    dstemr = _lapack.lapack.dstemr
    monkeypatch.setattr(_lapack.lapack, "dstemr", failing)
    matrix = with_spectrum(SPECTRA["power"](80))
    assert_complete(matrix, *_lapack.Eigensystem(matrix).leading(len(matrix)))


@pytest.mark.parametrize("imaginary", [0, 1j])
@pytest.mark.parametrize("order", [0, 1, 47, 48, 49, 120, 130])
def test_the_definite_leading_block_ends_at_the_first_negative_pivot(order, imaginary):
    rng = np.random.default_rng(order)
    entries = rng.normal(size=(130, 130)) + imaginary * rng.normal(size=(130, 130))
    triangle = (np.tril(entries, -1) / 12 + np.eye(130)) * np.logspace(-9, 9, 130)[:, None]
    pivots = np.where(np.arange(130) == order, -1e-9, 1)
    assert _lapack.definite_order(np.tril(triangle * pivots @ triangle.conj().T)) == order

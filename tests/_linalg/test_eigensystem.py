"""The tridiagonal reduction, and the eigenpairs that are picked out of it."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigvalsh_tridiagonal

from eigenspace._base.execution import Execution
from eigenspace._base.threads import run_tasks
from eigenspace._kernels.pca import tridiagonal as kernel
from eigenspace._linalg import costs, lapack, reduction, tridiagonal
from eigenspace._linalg.eigensystem import Eigensystem
from eigenspace._linalg.iteration import IteratedEigensystem
from eigenspace._matrix.scatter import padded_count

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
    values, vectors = Eigensystem(lower_only(matrix * unit)).leading(k)
    expected = np.linalg.eigvalsh(matrix)[::-1][:k]
    margin = 1e-12 * expected[0]
    assert_allclose(values / unit, expected, rtol=0, atol=margin)
    assert_allclose(vectors @ vectors.conj().T, np.eye(k), rtol=0, atol=1e-12)
    assert_allclose(matrix @ vectors.T, vectors.T * expected, rtol=0, atol=margin)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("order", "CF")
def test_the_reduction_is_an_orthogonal_similarity(order):
    for n in [*range(2, 20), 31, 32, 33, 63, 64, 65, 130, 810]:
        matrix = with_spectrum(SPECTRA["power"](n))
        reduced = reduction.Reduction(np.asarray(lower_only(matrix), order=order))
        diagonal, off, unit = reduced.diagonal, reduced.off, reduced.unit
        rows = reduced.carry_back(np.eye(n, padded_count(n)))
        form = np.diag(diagonal) + np.diag(off, 1) + np.diag(off, -1)
        assert_allclose(rows @ rows.T, np.eye(n), atol=1e-14)
        assert_allclose(rows @ matrix @ rows.T, unit * form, atol=1e-14)
        assert_allclose(unit * eigvalsh_tridiagonal(diagonal, off)[::-1], SPECTRA["power"](n))


@pytest.mark.parametrize("threads", [2, 3, 4])
def test_a_shared_reduction_has_the_same_bits_whoever_comes_to_help(threads):
    n = 600
    matrix, forms = with_spectrum(SPECTRA["power"](n)), []
    for callers in (1, threads, threads + 2):
        diagonal, off, factors = np.empty(n), np.empty(n - 1), np.empty(n)
        reflectors = np.zeros((n, n))
        kernel.load(lower_only(matrix), 1, 0, n, reflectors)
        job = kernel.Reduction(reflectors, diagonal, off, factors, threads)
        assert job.threads == threads
        run_tasks(kernel.Reduction.run, [job] * callers, callers)
        assert not job.left
        forms.append(diagonal.tobytes() + off.tobytes())
    assert len(set(forms)) == 1
    assert_allclose(eigvalsh_tridiagonal(diagonal, off)[::-1], SPECTRA["power"](n), rtol=1e-11)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_leading_pairs(spectrum):
    for n, k in [(48, 5), (49, 1), (49, 49), (60, 7), (71, 64), (71, 65), (129, 13)]:
        assert_leading(with_spectrum(SPECTRA[spectrum](n)), k)


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_leading_pairs_of_a_complex_matrix(spectrum):
    assert_leading(with_spectrum(SPECTRA[spectrum](70), complex), 12)


def test_a_reduction_of_several_rounds_on_several_threads():
    with Execution(3):
        assert_leading(with_spectrum(SPECTRA["power"](1150)), 420)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("coupling", [0, 1e-170, 1e-101, 1e-99, 1e-17])
def test_matrices_that_fall_into_blocks(coupling):
    for block in (np.eye(1), np.diag([3.0, 2, 1]), with_spectrum(SPECTRA["power"](6))):
        assert_leading(np.kron(np.eye(72 // len(block)), block) + coupling, 10)


def test_rows_of_zeros_stay_exactly_zero():
    live = np.arange(90) % 3 > 0
    matrix = with_spectrum(SPECTRA["power"](90)) * np.outer(live, live)
    assert_leading(matrix, 5)
    assert not Eigensystem(matrix).leading(5)[1][:, ~live].any()


@pytest.mark.parametrize("unit", [1e-308, 1e-280, 1e300])
def test_any_scale(unit):
    assert_leading(with_spectrum(SPECTRA["power"](60)), 3, unit)


@pytest.mark.parametrize("hidden_first", [False, True])
def test_an_eigenvalue_that_the_first_rows_of_the_reduction_never_meet(hidden_first):
    size = 300
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(size - 1, size - 1)))[0]
    matrix = np.zeros((size, size))
    matrix[1:, 1:], matrix[0, 0] = basis * 0.8 ** np.arange(size - 1) @ basis.T, 0.7
    values, _ = Eigensystem(matrix if hidden_first else matrix[::-1, ::-1]).leading(5)
    assert_allclose(values, [1, 0.8, 0.7, 0.64, 0.512], rtol=1e-12)


def assert_complete(matrix, values, vectors):
    assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1], rtol=0, atol=2e-14 * values[0])
    assert_allclose(vectors @ vectors.T, np.eye(len(matrix)), rtol=0, atol=1e-14)
    assert_allclose(vectors @ matrix, values[:, None] * vectors, rtol=0, atol=2e-14 * values[0])


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_all_pairs_to_working_precision(spectrum):
    for n in (63, 64, 150, 320, 321):
        matrix = with_spectrum(SPECTRA[spectrum](n))
        assert_complete(matrix, *Eigensystem(lower_only(matrix)).leading(n))


@pytest.mark.usefixtures("isa")
def test_distinct_eigenvalues_leave_the_threads_of_blas_asleep(monkeypatch):
    monkeypatch.delattr(lapack.lapack, "dsyevd")
    monkeypatch.delattr(lapack.lapack, "dsbevd")
    matrix = with_spectrum(SPECTRA["power"](128))
    assert_complete(matrix, *Eigensystem(matrix).leading(len(matrix)))


@pytest.mark.parametrize("fault", ["residual", "repeated vector", "not a number"])
def test_a_failure_of_the_twisted_factorisation_is_caught(fault, monkeypatch):
    def failing(diagonal, off, values, vectors, residuals):
        kernel.twist(diagonal, off, values, vectors, residuals)
        if fault == "residual":
            values[3] += 1e-11
            residuals[3] = 1e-11
        else:
            vectors[3] = vectors[4] if fault == "repeated vector" else np.nan

    monkeypatch.setattr(
        tridiagonal, "kernel", SimpleNamespace(**{**vars(kernel), "twist": failing})
    )
    matrix = with_spectrum(SPECTRA["power"](80))
    assert_complete(matrix, *Eigensystem(matrix).leading(len(matrix)))


@pytest.fixture
def always_iterating(monkeypatch):
    monkeypatch.setattr(costs, "iterates_when_formed", lambda *_: True)
    monkeypatch.setattr(costs, "lanczos", lambda *_: 0)


@pytest.mark.usefixtures("always_iterating")
@pytest.mark.parametrize("spectrum", ["power", "repeated"])
def test_iterating_on_a_formed_matrix(spectrum):
    values = SPECTRA[spectrum](500)
    matrix = with_spectrum(values)
    system = IteratedEigensystem(lower_only(matrix), 1e-6)
    assert system.count_for(values[:20].sum() - values[19] / 2) == 20
    for k in (20, 5, 70):
        found, vectors = system.leading(k)
        assert_allclose(found, values[:k], rtol=1e-12)
        assert_allclose(vectors @ vectors.T, np.eye(k), atol=1e-13)
        assert (
            np.linalg.norm(vectors @ matrix - found[:, None] * vectors, axis=1) < 2e-9 * found
        ).all()
    assert system._reduced is None


def test_an_iteration_that_would_be_slow_gives_way_to_the_reduction(monkeypatch):
    monkeypatch.setattr(costs, "iterates_when_formed", lambda *_: True)
    values = np.linspace(1.01, 1, 300)
    system = IteratedEigensystem(lower_only(with_spectrum(values)), 1e-6)
    assert_allclose(system.leading(5)[0], values[:5], rtol=1e-13)
    assert system._iteration is not None
    assert not system.unconverged()


@pytest.mark.parametrize("size", [5, 120])
def test_eigenvalues_are_counted_without_being_found(size):
    values = SPECTRA["power"](size)
    system = Eigensystem(lower_only(with_spectrum(values)))
    edges = np.r_[2 * values[0], (values[1:] + values[:-1]) / 2, 0]
    assert [system.count_above(edge) for edge in edges] == list(range(size + 1))

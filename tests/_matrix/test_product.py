import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from eigenspace import reference
from eigenspace._base.execution import Execution
from eigenspace._matrix.local import as_matrix, concatenate
from eigenspace._matrix.operand import Operand
from eigenspace._matrix.product import multiply


def project(X, W, dtype, **options):
    return as_matrix(X).project(W, np.dtype(dtype), **options)


def residual_norms(X, W, **options):
    return as_matrix(X).residual_norms(W, **options)


def result_type(dtype):
    """As PCA chooses it."""
    if dtype.kind == "c":
        return dtype
    return np.dtype(np.float32 if dtype.name in ("float32", "float16") else np.float64)


@pytest.fixture
def problem(sample, rng):
    """Arguments that are whole numbers or halves, so that every order of sums is exact."""

    def make(n, d, k, dtype):
        complex_ = np.dtype(dtype).kind == "c"

        def small(*shape):
            real, imaginary = rng.integers(-3, 4, size=(2, *shape))
            return real + 1j * imaginary if complex_ else real.astype(float)

        options = {
            "shift": small(d) + 128,
            "scale": rng.choice([0.5, 1, 2], d),
            "out_scale": rng.choice([0, 0.5, 2], k) if k > 3 else np.full(k, 0.5),
            "offset": small(k),
        }
        return sample(n, d, dtype).round(), small(k, d), options

    return make


def expected(X, W, shift=0, scale=1, out_scale=1, offset=0):
    return reference.project(X, W * scale, shift) * out_scale + offset


@pytest.mark.parametrize("n", [1, 3, 131])
def test_every_type_and_layout(isa, dtype, n, layouts, problem):
    X, W, options = problem(n, 29, 7, dtype)
    kind = result_type(dtype)
    scores = expected(X, W, **options).astype(kind)
    for name, view in layouts(X):
        assert_array_equal(project(view, W, kind, **options), scores, name, strict=True)
    for name, view in layouts(W.astype(kind)):
        assert_array_equal(project(X, view, kind, **options), scores, f"directions: {name}")


# Tiles take up to 48 rows and 4 directions; a block has 256 columns and 512 directions.
SIZES = [
    *((n, 9, 5) for n in [*range(1, 51), 95, 96, 97, 191, 192, 193, 385]),
    *itertools.product([1, 19], [*range(1, 35), 63, 64, 65, 255, 256, 257, 513], [5]),
    *itertools.product([1, 19], [9], [*range(1, 20), 511, 512, 513]),
    (50, 257, 513),
]


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "uint8"])
@pytest.mark.parametrize("kind", ["float32", "float64"])
def test_every_size_around_the_tile_edges(isa, dtype, kind, layouts, problem):
    for size in SIZES:
        X, W, options = problem(*size, dtype)
        scores = expected(X, W, **options)
        for name, view in layouts(X, ["C", "F", "C window", "F window"]):
            assert np.array_equal(project(view, W, kind, **options), scores), (size, name)


@pytest.mark.parametrize("n", [2, 40])
@pytest.mark.parametrize("dtype", ["float32", "int16", "complex128"])
def test_every_choice_of_options(n, dtype, problem):
    X, W, options = problem(n, 11, 6, dtype)
    for chosen in itertools.product([False, True], repeat=len(options)):
        some = dict(itertools.compress(options.items(), chosen))
        assert_array_equal(project(X, W, result_type(X.dtype), **some), expected(X, W, **some))


@pytest.mark.parametrize("n", [1, 21])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_only_the_cells_of_out_are_written(isa, n, dtype, problem):
    X, W, options = problem(n, 9, 11, dtype)
    for order, step in itertools.product("CF", [1, 2, -1]):
        frame = np.full((abs(step) * n + 2, abs(step) * 11 + 2), 7, dtype, order)
        out = frame[1:-1, 1:-1][::step, ::step]
        assert project(X, W, dtype, out=out, **options) is out
        assert_array_equal(out, expected(X, W, **options))
        out[:] = 7
        assert_array_equal(frame, 7)


def test_threads(dtype, n_jobs, problem):
    (X, W, options), ticks = problem(333, 37, 9, dtype), []
    with Execution(n_jobs, ticks.append):
        scores = project(X, W, result_type(dtype), **options)
    assert_array_equal(scores, expected(X, W, **options))
    assert sum(ticks) == 333


def test_a_real_signal_meets_complex_directions(problem):
    X, W, options = problem(20, 9, 4, "complex128")
    assert_array_equal(project(X.real, W, np.complex128, **options), expected(X.real, W, **options))


@pytest.mark.parametrize("n", [1, 60])
@pytest.mark.parametrize(
    ("dtype", "offset"), [("float32", 1e4), ("float64", 1e8), ("complex64", 1e4)]
)
def test_rounding_is_relative_to_the_centred_rows(isa, n, dtype, offset, sample):
    X, W = sample(n, 700, dtype) / 256 + offset, sample(5, 700, dtype) - 128
    shift = np.full(700, offset)
    error = abs(project(X, W, dtype, shift=shift) - reference.project(X, W, shift))
    assert np.all(error <= 16 * np.finfo(dtype).eps * (abs(X - shift) @ abs(W).T))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_the_way_back(isa, dtype, problem):
    Y, W, options = problem(30, 6, 41, dtype)
    components, mean = W.T.copy(), options["offset"]
    rows = project(Y, components.conj().T, dtype, offset=mean)
    assert_array_equal(rows, reference.back_project(Y, components, mean))


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("dtype", ["float64", "float32", "uint8"])
def test_sparse_rows(isa, container, dtype, n_jobs, problem, rng):
    for k in (1, 8, 9, 33, 70):
        X, W, options = problem(80, 21, k, dtype)
        X *= rng.random(X.shape) < 0.2
        scores = project(container(X), W, result_type(X.dtype), **options)
        assert_array_equal(scores, expected(X, W, **options))


def test_rows_on_disk(stored, n_jobs, problem, monkeypatch):
    monkeypatch.setattr("eigenspace._matrix.dense._DISK_BYTES", 12_000)  # two tasks in each read
    X, W, options = problem(200, 20, 5, "float32")
    scores = project(stored(X), W, np.float32, **options)
    assert_array_equal(scores, expected(X, W, **options))
    X[190, 3] = np.nan
    with pytest.raises(ValueError, match="row 190, column 3"):
        project(stored(X), W, np.float32)


@pytest.mark.parametrize("n", [1, 50])
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "complex64"])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_located_even_where_it_has_no_weight(
    isa, n, dtype, value, name, sample
):
    X, W = sample(n, 19, dtype), np.eye(2, 19)
    X[-1, -1] = value
    with pytest.raises(ValueError, match=f"{name} at row {n - 1}, column 18"):
        project(X, W, result_type(X.dtype))
    with pytest.raises(ValueError, match=f"{name} at row {n - 1}, column 18"):
        residual_norms(X, W)


@pytest.mark.parametrize("n", [1, 50])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_an_overflow_is_refused(isa, n, container):
    large = container(np.full((n, 2), 3e38, np.float32))
    with pytest.raises(ValueError, match="overflows float32"):
        project(large, np.ones((1, 2)), np.float32)
    with pytest.raises(ValueError, match="overflows float32"):
        project(large, np.eye(2), np.float32, out_scale=np.array([1.0, 2.0]))
    with pytest.raises(ValueError, match="overflow float64"):
        residual_norms(container(np.full((n, 2), 1e160)), np.eye(1, 2))


class TestResidualNorms:
    @pytest.fixture
    def basis(self, sample):
        return lambda k, d, dtype="float64": np.linalg.qr(sample(d, k, dtype))[0].T

    def test_every_type_and_layout(self, isa, dtype, layouts, sample, basis, rng):
        kind = np.complex128 if dtype.kind == "c" else np.float64
        X, W, shift, scale = (
            sample(53, 29, dtype),
            basis(7, 29, kind),
            sample(1, 29, kind)[0],
            rng.random(29),
        )
        norms = reference.residual_norms((X - shift) * scale, W)
        for name, view in layouts(X):
            assert_allclose(
                residual_norms(view, W, shift=shift, scale=scale), norms, 1e-13, err_msg=name
            )

    def test_small_sizes(self, isa, sample, basis):
        for n, d, k in itertools.product([1, 3, 4, 49], [2, 8, 9, 257], [1, 5, 6]):
            if k < d:
                X, W = sample(n, d), basis(k, d)
                error = abs(residual_norms(X, W) - reference.residual_norms(X, W))
                assert np.all(error <= 1e-14 * (X**2).sum(axis=1)), (n, d, k)

    @pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csc_matrix])
    def test_threads_and_containers(self, container, n_jobs, sample, basis, rng):
        X, W, shift = sample(200, 21) * (rng.random((200, 21)) < 0.3), basis(4, 21), rng.random(21)
        norms = residual_norms(container(X), W, shift=shift)
        assert_allclose(norms, reference.residual_norms(X, W, shift), 1e-12)

    def test_rows_on_disk(self, stored, n_jobs, sample, basis):
        X, W = sample(200, 20, "uint8"), basis(4, 20)
        assert_allclose(residual_norms(stored(X), W), reference.residual_norms(X, W), 1e-13)

    @pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
    def test_a_tiny_residual_is_not_lost(self, container, sample, basis):
        W = basis(4, 12)
        X = sample(30, 3) @ W[:3] + 1e-6 * W[3]
        assert_allclose(residual_norms(container(X), W[:3]), 1e-12, 1e-6)


@pytest.mark.parametrize("kind", ["float32", "float64"])
@pytest.mark.parametrize(("d", "k"), [(5, 1), (300, 7), (2100, 50), (9000, 3), (700, 530)])
def test_a_row_can_have_the_same_bits_in_any_batch(isa, kind, d, k, sample, rng):
    X, W, mean = sample(200, d, "uint8"), rng.normal(size=(k, d)).astype(kind), sample(1, d)[0]

    def scores(rows):
        out = np.empty((len(rows), k))
        assert multiply(Operand(rows, mean), W, out, same_bits=True)
        return out

    whole = scores(X)
    assert_allclose(whole, (X - mean) @ W.T, atol=np.finfo(kind).eps * 256 * d)
    for n in 1, 2, 4, 5, 8, 9, 17, 25, 49, 97:
        assert_array_equal(scores(X[n : 2 * n]), whole[n : 2 * n])
    assert_array_equal(scores(np.asfortranarray(X)), whole)


def test_batches_of_several_types_and_layouts_are_joined(n_jobs, sample):
    parts = [sample(40, 9, "uint8"), sample(1, 9, "int16"), sample(9, 70, "float32").T]
    joined = concatenate([as_matrix(part) for part in parts])
    assert_array_equal(joined.dense(), np.concatenate(parts, dtype=np.float64), strict=True)

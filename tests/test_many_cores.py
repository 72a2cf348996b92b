"""On many threads, results are those of one thread, and work space stays bounded."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial import KDTree

import eigenspace as es
from eigenspace._base import threads
from eigenspace._base.execution import Execution
from eigenspace._input.containers import compressed
from eigenspace._linalg import lanczos
from eigenspace._linalg.eigensystem import Eigensystem
from eigenspace._matrix import csr, thin
from eigenspace._search.strategies.codes import build, margins, plan

COUNTS = [1, 2, 16, 64]
SPARE = 64e6


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def eager(monkeypatch):
    """Small jobs take as many threads as large ones would."""
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 2000)


@pytest.fixture
def transposes(monkeypatch):
    """The shape of each sparse matrix that is transposed."""
    shapes = []
    transposed = csr.transposed
    monkeypatch.setattr(csr, "transposed", lambda X: shapes.append(X.shape) or transposed(X))
    return shapes


def peak_of(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def whole_numbers(rng, n, d, stored, dtype=float, index=np.int32):
    """Small enough that every order of summation is exact. Some rows and columns are empty."""
    cells = rng.integers(3, n - 3, stored), rng.integers(2, d - 2, stored)
    X = sparse.csr_array((rng.integers(1, 3, stored).astype(dtype), cells), (n, d))
    X.indices = X.indices.astype(index)
    X.indptr = X.indptr.astype(index)
    return X


@pytest.mark.parametrize("count", [1, 2, 7, 64])
def test_shares_cover_the_range(count):
    for length in (0, 1, 47, 64, 1000):
        parts = threads.shares(length, count)
        assert [at for part in parts for at in range(part.start, part.stop)] == [*range(length)]
        assert len(parts) == min(count, length)


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sweep(rng, eager, count, dtype):
    source, added, against = (rng.integers(-3, 4, (rows, 7001)) for rows in (5, 30, 11))
    coefficients = rng.integers(-3, 4, (5, 30))
    few = source.astype(dtype)
    with Execution(count):
        products = thin.sweep(
            few, coefficients=coefficients, added=added.astype(dtype), against=against.astype(dtype)
        )
    assert_array_equal(few, source + coefficients @ added)
    assert_array_equal(products, against @ few.T)


@pytest.mark.parametrize("count", [*COUNTS, 200])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("size", "d"), [(5, 50), (15, 7001)])
def test_a_step_of_lanczos(rng, isa, eager, count, dtype, size, d):
    """Small whole numbers and their halves make every sum exact."""
    basis = np.zeros((size, d), dtype)
    for row, columns in zip(basis, rng.permutation(d)[: 4 * size].reshape(size, 4), strict=True):
        row[columns] = rng.choice([-0.5, 0.5], 4)
    product = rng.integers(-3, 4, (5, d)).astype(float)
    remainder, following = np.full((2, *product.shape), np.nan, dtype)
    with Execution(count):
        along, draft = lanczos._extend(basis, product, 2, remainder, following)
    assert_array_equal(along, 2 * product @ basis.T)
    assert_array_equal(remainder, 2 * product - along @ basis)
    assert_array_equal(draft.gram, remainder @ remainder.T)
    factor = np.linalg.cholesky(draft.gram)
    np.testing.assert_allclose(factor @ following, remainder, atol=100 * np.finfo(dtype).eps)
    assert draft.shortest == pytest.approx(factor.diagonal().min())
    assert draft.growth == pytest.approx(np.abs(np.linalg.inv(factor)).max())


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize(("dtype", "index"), [(np.float32, np.int64), (np.float64, np.int32)])
def test_the_transpose(rng, eager, count, dtype, index):
    X = whole_numbers(rng, 900, 70, 20_000, dtype, index)
    with Execution(count):
        found = csr.transposed(X)
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(found, part), getattr(X.T.tocsr(), part))


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("k", [3, 8, 19])
@pytest.mark.parametrize("shape", [(5000, 20), (700, 1500)])
def test_the_sparse_normal_product(rng, eager, transposes, count, single, k, shape):
    n, d = shape
    X = whole_numbers(rng, n, d, 20_000, np.float32)
    sizes = (k, d), k, n, n
    W, offset, left, weights = (rng.integers(0, 3, size).astype(float) for size in sizes)
    with Execution(count):
        back, sums = csr.normal(csr.Repeated(X), W, offset, left, weights, single)
    scores = (X @ W.T - np.outer(left, offset)) * weights[:, None]
    assert_array_equal(back, scores.T @ X)
    assert_array_equal(sums, left @ scores)
    assert len(transposes) == (count >= 16 and d > n)


@pytest.mark.parametrize("count", COUNTS[1:])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-10)])
def test_a_krylov_fit(rng, eager, transposes, count, form, dtype, tolerance):
    X = rng.random((1200, 900)) * (rng.random((1200, 900)) < 0.02) / np.arange(3, 903)
    X = form(X.astype(dtype))
    one, many = (es.PCA(6, svd_solver="krylov", n_jobs=jobs).fit(X) for jobs in (1, count))
    assert many.solver_ == "krylov"
    assert len(transposes) == (count >= 16 and sparse.issparse(X))
    assert_allclose(many.explained_variance_, one.explained_variance_, rtol=tolerance)
    assert_allclose(many.components_, one.components_, atol=tolerance)


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_the_work_space_of_a_krylov_fit(rng, transposes, kind):
    if kind == "dense":
        X = rng.standard_normal((3000, 3000), np.float32) / np.arange(1, 3001, dtype=np.float32)
    else:
        X = whole_numbers(rng, 50_000, 40_000, 1_000_000).multiply(1 / np.arange(1, 40_001)).tocsr()
    least, peak = (
        peak_of(lambda jobs=jobs: es.PCA(3, svd_solver="krylov", n_jobs=jobs).fit(X))
        for jobs in (1, 64)
    )
    assert len(transposes) == (kind == "sparse")
    assert peak < least + SPARE / 2


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("place", [0, 9000, -1])
def test_every_share_of_sparse_input_is_checked(rng, eager, count, index, place):
    X = whole_numbers(rng, 900, 70, 20_000, index=index)
    with Execution(count):
        assert np.shares_memory(compressed(X).indices, X.indices)
        for outside in (-1, 70):
            X.indices[place] = outside
            with pytest.raises(ValueError, match="outside its shape"):
                compressed(X)
        X.indices[place] = X.indices[place - 1 if place else 1]
        mended = compressed(X)
    assert mended.nnz == X.nnz - 1
    assert_array_equal(mended.toarray(), X.toarray())


@pytest.mark.parametrize("count", COUNTS)
def test_pairs(rng, count):
    points = rng.integers(0, 600, (30_000, 2)).astype(float)
    index = es.Index("manhattan", n_jobs=count)
    index.add(points)
    ids = KDTree(points).query_pairs(14, p=1, output_type="ndarray")
    distances = np.abs(points[ids[:, 0]] - points[ids[:, 1]]).sum(axis=1)
    order = np.lexsort([ids[:, 1], ids[:, 0], distances])
    found = index.pairs(14)
    assert_array_equal(found.ids, ids[order])
    assert_array_equal(found.distances, distances[order])
    assert peak_of(lambda: index.pairs(14)) < 2.5 * (found.ids.nbytes + found.distances.nbytes)


@pytest.mark.parametrize("count", COUNTS)
def test_an_eigensystem(rng, eager, count):
    rows = rng.standard_normal((400, 300))
    matrix = rows.T @ rows
    with Execution(count):
        system = Eigensystem(np.tril(matrix))
        values, vectors = system.leading(250)
        least = system.least()
    expected = np.linalg.eigvalsh(matrix)[::-1]
    assert_allclose([*values, least], [*expected[:250], expected[-1]], rtol=1e-11)
    assert_allclose(vectors @ vectors.T, np.eye(250), atol=1e-13)
    assert_allclose(vectors @ matrix, values[:, None] * vectors, atol=1e-10)


@pytest.mark.parametrize("count", COUNTS)
def test_the_share_of_points_that_pass_each_prefix(rng, eager, count):
    points, queries = (rng.integers(-3, 4, (rows, 40)).astype(np.float32) for rows in (700, 9))
    offsets = rng.random(700, np.float32)
    limits = np.append(rng.uniform(50, 200, 8), np.inf)
    widths = [16, 32, 40]
    with Execution(count):
        found = plan._passing(points, offsets, queries, limits, widths)
    for width, shares in zip(widths, found, strict=True):
        distances = np.square(points[:, None] - queries)[:, :, :width].sum(axis=2, dtype=float)
        bounds = distances * (1 - 2 * margins.usual_error(width)) + offsets[:, None]
        assert_allclose(shares, np.minimum(plan._LOOSENESS * (bounds <= limits).mean(axis=0), 1))


def test_a_tree_of_codes(rng, monkeypatch):
    ordered = []
    tree_order = build._tree_order
    monkeypatch.setattr(
        build, "_tree_order", lambda *given: ordered.append(given[-1]) or tree_order(*given)
    )
    X = rng.standard_normal((20_011, 200), np.float32) / np.arange(1, 201, dtype=np.float32)
    expected = es.reference.nearest(X, X[:50], 5)[1]
    peaks = []
    distances = []
    for count in COUNTS:
        search = es.NearestNeighbors(n_neighbors=5, algorithm="kd_tree", n_jobs=count)
        peaks.append(peak_of(lambda search=search: search.fit(X).kneighbors(X[:50])))
        found = search.kneighbors(X[:50])
        assert_array_equal(found[1], expected)
        distances.append(found[0].tobytes())
    assert len(ordered) == len(COUNTS)
    assert ordered[:2] == [1, 2]
    assert ordered[-1] >= 16
    assert len(set(distances)) == 1
    assert max(peaks) < peaks[0] + SPARE


def test_one_job_starts_no_worker_even_to_check_sparse_input(rng, eager, monkeypatch):
    monkeypatch.setattr(threads._pool, "submit", None)
    X = whole_numbers(rng, 900, 70, 20_000, np.float64, np.int32)
    for estimator in (es.PCA, es.IncrementalPCA, es.TruncatedSVD):
        assert estimator(3, n_jobs=1).fit(X).transform(X).shape == (900, 3)
    assert es.NearestNeighbors(n_jobs=1).fit(X).kneighbors(X)[1].shape == (900, 5)
    index = es.Index(n_jobs=1)
    index.add(X)
    assert index.search(X, 2).ids.shape == (900, 2)

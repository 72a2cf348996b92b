"""Whole fits of tables that are large enough for each arithmetic and each remedy."""

import numpy as np
import pytest

import eigenspace as es
from eigenspace._linalg.precision import choice, levels, refine, streams
from eigenspace._linalg.solvers import gram
from eigenspace._matrix import arithmetic
from eigenspace._matrix.centred import Centred
from eigenspace.decomposition._stream import square_root
from tests._linalg.precision.hard_tables import TABLES, one_wild_row, spectrum
from tests._linalg.precision.oracle import assert_accurate, true_pairs

STEPS = {
    "float32": (arithmetic.Measured, "finish"),
    "integers": (arithmetic.Exact, "finish"),
    "scores": (Centred, "scatter_of_scores"),
    "deflation": (levels.Level, "deflated"),
    "pass": (levels.Level, "measured"),
    "bands": (gram, "by_bands"),
    "dependence": (streams.Dependence, "of_scatter"),
    "QR": (square_root, "factor_of_rows"),
}


@pytest.fixture
def steps(monkeypatch):
    """The names of the `STEPS` that have run, and "again" if a matrix was formed twice."""
    seen = set()

    def watch(name, owner, attribute):
        function = getattr(owner, attribute)
        monkeypatch.setattr(owner, attribute, lambda *a: seen.add(name) or function(*a))

    for name, place in STEPS.items():
        watch(name, *place)
    by_levels = refine._by_levels
    monkeypatch.setattr(refine, "_by_levels", lambda *a: by_levels(*a) or seen.add("again"))
    return seen


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(("n", "d"), [(2500, 64), (96, 1024)])
def test_every_variance_and_the_tail(table, n, d):
    for seed, dtype in enumerate(["f4", "f4", "f8"]):
        rng = np.random.default_rng(seed)
        X = (TABLES[table](rng, n, d) if n > d else TABLES[table](rng, d, n).T).astype(dtype)
        weights, standardize = (
            (rng.uniform(0.5, 2, n), rng.random() < 0.5) if seed else (None, False)
        )
        truth = true_pairs(X, weights, standardize)
        for k in (2, 10, 40, 0.9999, None):
            pca = es.PCA(k, standardize=standardize).fit(X, sample_weight=weights)
            assert_accurate(pca, X, truth)
        stream = es.IncrementalPCA(standardize=standardize)
        for rows in np.array_split(np.arange(n), 1 + seed):
            stream.partial_fit(X[rows], sample_weight=None if weights is None else weights[rows])
        assert_accurate(stream, X, truth)


def power(rng, n, d, decay):
    return spectrum(rng, n, np.arange(1.0, d + 1) ** -decay)


def low_rank(rng, n, d, rank):
    return rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d))


def one_hot(rng, n):
    return np.hstack([np.eye(10)[rng.integers(10, size=n)] for _ in range(8)])


def less_their_means(rows):
    return rows - rows.mean(axis=1, keepdims=True)


def with_a_gap(rng):
    """The pilot's rows cannot span the 150 strong directions, so it does not see the weak ones."""
    return spectrum(rng, 1500, np.r_[np.ones(150), np.full(90, 1e-7)])


CASES = {
    "ordinary": (lambda rng: power(rng, 4000, 100, 1), "f4", None, {"float32"}),
    "slight doubt": (lambda rng: power(rng, 4000, 300, 2), "f4", 100, {"float32", "scores"}),
    "a small tail": (lambda rng: power(rng, 4000, 300, 3.5), "f4", 12, {"float32", "scores"}),
    "steep": (lambda rng: power(rng, 4000, 100, 3), "f4", None, set()),
    "low rank": (lambda rng: low_rank(rng, 2000, 100, 20), "f4", None, set()),
    "hidden gap": (with_a_gap, "f4", None, {"float32", "again"}),
    "one null": (
        lambda rng: less_their_means(power(rng, 4000, 100, 1)),
        "f4",
        None,
        {"float32", "pass"},
    ),
    "one-hot": (lambda rng: one_hot(rng, 4000), "f8", None, {"integers", "pass"}),
    "units": (
        lambda rng: power(rng, 4000, 64, 1) * np.logspace(-4, 4, 64),
        "f4",
        None,
        {"float32", "deflation"},
    ),
    "wild row": (lambda rng: one_wild_row(rng, 4000, 100), "f4", 2, {"float32"}),
    "pictures": (lambda rng: rng.integers(256, size=(4000, 80)) / 255, "f4", None, {"integers"}),
    "wide": (lambda rng: power(rng, 2000, 100, 1).T, "f4", None, {"float32"}),
    "wide units": (
        lambda rng: rng.normal(size=(100, 900)) * np.logspace(0, 90, 900),
        "f8",
        None,
        {"bands", "deflation"},
    ),
}


@pytest.mark.parametrize(("make", "dtype", "k", "expected"), CASES.values(), ids=CASES)
@pytest.mark.usefixtures("vectors_only")
def test_no_more_is_done_than_the_doubt_needs(make, dtype, k, expected, steps):
    X = make(np.random.default_rng(0)).astype(dtype)
    assert_accurate(es.PCA(k).fit(X), X, true_pairs(X))
    assert steps == expected


@pytest.mark.parametrize(
    ("shape", "option"), [((1500, 260), "weights"), ((260, 1500), "standardize")]
)
@pytest.mark.usefixtures("vectors_only")
def test_short_integers_that_cannot_multiply_exactly_take_float32(shape, option, steps):
    rng = np.random.default_rng(0)
    X = rng.binomial(2, rng.uniform(0.1, 0.5, (5, shape[1]))[rng.integers(5, size=shape[0])])
    X = X.astype(np.int8)
    weights = rng.uniform(0.5, 2, len(X)) if option == "weights" else None
    standardize = option == "standardize"
    solver = "gram" if standardize else "covariance_eigh"
    pca = es.PCA(8, standardize=standardize, svd_solver=solver).fit(X, sample_weight=weights)
    assert_accurate(pca, X, true_pairs(X, weights, standardize))
    assert steps == {"float32", "scores"}


def test_a_tail_beside_a_wild_row_whose_weight_was_rounded():
    rng = np.random.default_rng(0)
    X, weights = one_wild_row(rng, 700, 280).astype("f4"), rng.uniform(0.5, 2, 700)
    assert_accurate(es.PCA(10).fit(X, sample_weight=weights), X, true_pairs(X, weights))


STREAMS = {
    "ordinary": (lambda X: X, {"float32"}),
    "a null direction": (less_their_means, {"float32", "dependence"}),
    "a repeated column": (lambda X: X[:, [0, *range(63)]], {"float32", "dependence"}),
    "steep": (lambda X: X.cumsum(axis=1).cumsum(axis=0), set()),
    "a copy of a copy": (
        lambda X: np.c_[X[:, 2:], X[:, 2:3] + [1e-2, 2e-2] * X[:, :1] + [0, 1e-6] * X[:, 1:2]],
        {"float32", "dependence", "QR"},
    ),
}


@pytest.mark.parametrize(("change", "expected"), STREAMS.values(), ids=STREAMS)
def test_a_stream_keeps_the_quickest_form_that_it_can_prove(change, expected, steps):
    X = change(power(np.random.default_rng(0), 9000, 64, 1)).astype("f4")
    stream = es.IncrementalPCA()
    for batch in np.split(X, 3):
        stream.partial_fit(batch)
    assert steps == expected
    assert_accurate(stream, X, true_pairs(X))


def test_a_dependence_that_comes_and_goes(steps):
    X = power(np.random.default_rng(0), 12_000, 64, 1)
    X[:3000, 0], X[3000:6000, 1], X[9000:, 0] = X[:3000, 1], X[3000:6000, 2], X[9000:, 1]
    X[:, 5] = X[:, 6] - X[:, 7]
    stream = es.IncrementalPCA()
    for batch in np.split(X.astype("f4"), 4):
        stream.partial_fit(batch)
    assert "dependence" in steps
    assert_accurate(stream, X.astype("f4"), true_pairs(X.astype("f4")))


@pytest.mark.parametrize(("d", "k"), [(30, None), (100, None), (100, 25)])
def test_plain_nulls_are_known_by_their_values(d, k, monkeypatch):
    monkeypatch.setattr(refine, "_judged", None)
    monkeypatch.setattr(choice, "_LEAST_WORK", np.inf)
    X = low_rank(np.random.default_rng(0), 2000, d, 20).astype("f4")
    pca = es.PCA(k).fit(X)
    assert_accurate(pca, X, true_pairs(X))
    assert np.count_nonzero(pca.explained_variance_) == 20


@pytest.mark.parametrize("column", ["small", "combined"])
def test_a_faint_real_direction_is_not_taken_for_one_of_the_nulls(column):
    rng = np.random.default_rng(0)
    X = low_rank(rng, 2000, 100, 20)
    X[:, 0] = X[:, 0] * (column == "combined") + rng.normal(size=2000) * 1e-5
    X = X.astype("f4")
    pca = es.PCA().fit(X)
    assert_accurate(pca, X, true_pairs(X))
    assert np.count_nonzero(pca.explained_variance_) == 21

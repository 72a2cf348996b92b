import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as theirs
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, Isomap
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from eigenspace import reference
from eigenspace.neighbors import KNeighborsTransformer, RadiusNeighborsTransformer

# An unsorted graph only draws a warning from scikit-learn.
pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")

X, BLOB = make_blobs(90, 5, centers=3, random_state=0)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_agrees_with_scikit_learn(mode, metric):
    models = [
        cls(mode=mode, metric=metric)
        for cls in (KNeighborsTransformer, theirs.KNeighborsTransformer)
    ]
    for method, rows in (("fit_transform", X[:60]), ("transform", X[60:])):
        ours, expected = (getattr(model, method)(rows) for model in models)
        assert isinstance(ours, sparse.csr_matrix)
        assert ours.shape == expected.shape
        assert_array_equal(ours.indptr, expected.indptr)
        assert_array_equal(ours.indices, expected.indices)
        assert_allclose(ours.data, expected.data, atol=1e-12)
    assert_array_equal(*(model.get_feature_names_out() for model in models))


@pytest.mark.parametrize("cosine", [False, True])
@pytest.mark.parametrize("k", [1, 4, 15, 39])
def test_each_row_starts_with_itself_among_duplicates(k, cosine):
    points = np.random.default_rng(0).integers(2, size=(40, 2))
    model = KNeighborsTransformer(n_neighbors=k, metric="cosine" if cosine else "sqeuclidean")
    graph = model.fit_transform(points)
    distances, order = reference.nearest(points, points, 40, cosine=cosine)
    expected = [[i, *row[row != i][:k]] for i, row in enumerate(order)]
    assert_array_equal(graph.indices.reshape(40, k + 1), expected)
    assert_array_equal(graph.data.reshape(40, k + 1), distances[:, : k + 1])


def test_too_few_points_leave_the_model_as_it_was():
    model = KNeighborsTransformer().fit(X)
    with pytest.raises(ValueError, match="6 neighbours"):
        model.fit_transform(np.eye(3))
    assert model.transform(X[:2]).shape == (2, 90)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_radius_graph_agrees_with_scikit_learn(mode):
    classes = RadiusNeighborsTransformer, theirs.RadiusNeighborsTransformer
    models = [cls(mode=mode, radius=2.5) for cls in classes]
    for method, rows in (("fit_transform", X[:60]), ("transform", X[60:])):
        ours, expected = (getattr(model, method)(rows) for model in models)
        assert_array_equal(ours.indptr, expected.indptr)
        assert_allclose(ours.toarray(), expected.toarray(), atol=1e-12)


def test_dbscan_takes_the_radius_graph():
    pipeline = make_pipeline(RadiusNeighborsTransformer(radius=2), DBSCAN(2, metric="precomputed"))
    assert_array_equal(pipeline.fit_predict(X), DBSCAN(2).fit_predict(X))


def test_isomap_takes_the_graph():
    options = {"n_neighbors": 35, "eigen_solver": "dense"}
    pipeline = make_pipeline(
        KNeighborsTransformer(n_neighbors=35), Isomap(metric="precomputed", **options)
    )
    direct = Isomap(**options)
    assert_allclose(pipeline.fit_transform(X[:80]), direct.fit_transform(X[:80]), atol=1e-8)
    assert_allclose(pipeline.transform(X[80:]), direct.transform(X[80:]), atol=1e-8)


def test_tsne_takes_the_graph():
    tsne = TSNE(perplexity=5, metric="precomputed", init="random", max_iter=300, random_state=0)
    with threadpool_limits(1):
        embedding = make_pipeline(KNeighborsTransformer(n_neighbors=16), tsne).fit_transform(X)
    nearest = reference.nearest(embedding, embedding, 2)[1][:, 1]
    assert_array_equal(BLOB[nearest], BLOB)

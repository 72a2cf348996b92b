import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors as theirs

import eigenspace as es

X = np.random.default_rng(0).random((50, 3))
FUNCTIONS = pytest.mark.parametrize(
    ("name", "reach"), [("kneighbors_graph", 4), ("radius_neighbors_graph", 0.4)]
)


@FUNCTIONS
@pytest.mark.parametrize("include_self", [False, True, "auto"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("p", [1, 2])
def test_agree_with_scikit_learn(name, reach, include_self, mode, p):
    options = {"mode": mode, "include_self": include_self, "p": p}
    ours, expected = (getattr(m, name)(X, reach, **options) for m in (es, theirs))
    assert (type(ours), ours.nnz) == (type(expected), expected.nnz)
    assert_allclose(ours.toarray(), expected.toarray())


@FUNCTIONS
def test_a_fitted_estimator_stands_for_its_points(name, reach):
    graph, model = getattr(es, name), es.KNeighborsTransformer(p=1).fit(X)
    assert_array_equal(graph(model, reach, p=1).toarray(), graph(X, reach, p=1).toarray())
    with pytest.raises(ValueError, match="fitted with 'manhattan'"):
        graph(model, reach)
    with pytest.raises(ValueError, match="include_self"):
        graph(X, reach, include_self="yes")


@pytest.mark.parametrize("k", [1, 10, 100])
def test_each_point_is_left_out_of_its_own_row(k):
    points = np.random.default_rng(0).integers(30, size=(900, 2))
    table = cdist(points, points)
    np.fill_diagonal(table, np.inf)
    distances, indices = es.NearestNeighbors().fit(points).kneighbors(n_neighbors=k)
    assert_array_equal(indices, table.argsort(kind="stable")[:, :k])
    assert_array_equal(distances, np.take_along_axis(table, indices, 1))
    assert (distances.flags.c_contiguous, indices.flags.c_contiguous) == (True, True)

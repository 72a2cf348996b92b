"""The regressors and the radius classifier."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as theirs

import eigenspace as es

RNG = np.random.default_rng(0)
X = RNG.random((200, 3))
Q = np.r_[RNG.random((30, 3)), X[:2]]
WEIGHTS = ["uniform", "distance", None, lambda distances: 1 / (1 + distances**2)]


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", [(200,), (200, 1), (200, 3)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize(
    ("name", "reach"), [("KNeighborsRegressor", 4), ("RadiusNeighborsRegressor", 0.4)]
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_regressors_agree_with_scikit_learn(name, reach, dtype, shape, weights):
    y = (np.random.default_rng(1).random(shape) * 100).astype(dtype)
    ours, expected = (getattr(m, name)(reach, weights=weights).fit(X, y) for m in (es, theirs))
    for queries in (Q, None):
        found, wanted = ours.predict(queries), expected.predict(queries)
        assert_allclose(found, wanted, rtol=1e-6)
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    assert ours.score(Q, y[:32]) == pytest.approx(expected.score(Q, y[:32]), rel=1e-5)


def test_a_row_without_neighbours_gets_nan_even_for_whole_targets():
    model = es.RadiusNeighborsRegressor(weights="distance").fit([[0], [1]], [[2, 0], [4, 8]])
    with pytest.warns(UserWarning, match="no neighbors"):
        assert_array_equal(model.predict([[9], [0.5]]), [[np.nan, np.nan], [3, 4]])
    with pytest.warns(UserWarning, match="no neighbors"):
        assert np.isnan(model.predict([[9]])).all()


def test_targets_are_copied_and_widen():
    y = np.array([1, 2], np.uint8)
    model = es.KNeighborsRegressor(1).fit([[0], [1]], y)
    y[:] = 0
    model.partial_fit([[2]], [[3]]).partial_fit([[3]], [-0.5])
    assert model.predict([[0], [1], [2], [3]]).tolist() == [1, 2, 3, -0.5]


@pytest.mark.parametrize(
    ("y", "message"), [([np.nan], "NaN"), ([[1, 2]], "earlier targets"), (["a"], "y")]
)
def test_refused_targets_change_nothing(y, message):
    model = es.KNeighborsRegressor(1).fit([[0]], [1])
    with pytest.raises((ValueError, TypeError), match=message):
        model.partial_fit([[1]], y)
    assert model.n_samples_fit_ == 1


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(("n_classes", "shape"), [(3, 200), (150, 200), (4, (200, 2))])
@pytest.mark.parametrize("outlier_label", ["most_frequent", -1])
@pytest.mark.filterwarnings("ignore:Outlier label", "ignore:The number of unique classes")
def test_the_radius_classifier_agrees_with_scikit_learn(outlier_label, n_classes, shape, weights):
    y = np.random.default_rng(1).integers(n_classes, size=shape)
    options = {"weights": weights, "outlier_label": outlier_label}
    ours, expected = (m.RadiusNeighborsClassifier(0.15, **options).fit(X, y) for m in (es, theirs))
    assert ours.outlier_label_ == expected.outlier_label_
    for queries in (np.r_[Q, [[9, 9, 9]]], None, [[9, 9, 9]]):
        assert_array_equal(ours.predict(queries), expected.predict(queries), strict=True)
        assert_allclose(ours.predict_proba(queries), expected.predict_proba(queries))


def test_outliers_need_a_label():
    model = es.RadiusNeighborsClassifier().fit([[0], [1]], ["a", "b"])
    with pytest.raises(ValueError, match=r"row 1.*outlier_label"):
        model.predict([[0], [5]])
    assert model.set_params(outlier_label="unknown").predict([[5]]).tolist() == ["unknown"]
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict_proba([[5], [2]]).tolist() == [[0, 0], [0, 1]]


@pytest.mark.parametrize("label", ["a", [[1, 2]], [1, 2]])
def test_an_outlier_label_must_be_like_the_others(label):
    with pytest.raises((TypeError, ValueError), match="outlier_label"):
        es.RadiusNeighborsClassifier(outlier_label=label).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("weights", [lambda d: -d, lambda d: d * 0, lambda d: d[:1], lambda d: 1])
def test_bad_weights_of_a_radius_are_named(weights):
    with pytest.raises(ValueError, match="weights"):
        es.RadiusNeighborsRegressor(weights=weights).fit(X, X[:, 0]).predict(Q)


@pytest.mark.parametrize("cls", [es.KNeighborsClassifier, es.RadiusNeighborsClassifier])
@pytest.mark.parametrize(("label", "message"), [(None, "missing"), (0.5, "continuous")])
def test_gaps_and_fractions_are_not_labels(cls, label, message):
    with pytest.raises(ValueError, match=message):
        cls().fit([[0], [1]], np.array([1, label], object))

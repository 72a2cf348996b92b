"""The estimators inside scikit-learn, and their saved state."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn import neighbors as theirs
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from eigenspace import neighbors as ours

X, Y = load_wine(return_X_y=True)


@pytest.fixture(params=ours.__all__)
def cls(request):
    return getattr(ours, request.param)


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit")
def test_passes_scikit_learns_checks(cls):
    estimator_checks.check_estimator(cls(), on_skip=None)
    estimator_checks.check_dataframe_column_names_consistency(cls.__name__, cls())


def test_takes_scikit_learns_arguments_in_its_order(cls):
    def arguments(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters if p.name != "progress"]

    original = getattr(theirs, cls.__name__)
    assert arguments(cls) == arguments(original)
    for name in ("fit", "kneighbors", "kneighbors_graph", "radius_neighbors", "score"):
        if hasattr(original, name):
            assert arguments(getattr(cls, name)) == arguments(getattr(original, name))


def test_an_unfitted_model_says_so(cls):
    assert not hasattr(cls(), "n_samples_fit_")
    with pytest.raises(NotFittedError):
        cls().kneighbors()


def scores(steps, grid, **options):
    search = GridSearchCV(Pipeline([("scale", StandardScaler()), *steps]), grid, cv=3, **options)
    return search.fit(X, Y).cv_results_["mean_test_score"]


def test_grid_search_of_the_classifier():
    grid = {"knn__n_neighbors": np.array([1, 8]), "knn__weights": ["uniform", "distance"]}
    assert_array_equal(*(scores([("knn", m.KNeighborsClassifier())], grid) for m in (ours, theirs)))


def test_grid_search_of_the_transformer():
    vote = ("vote", theirs.KNeighborsClassifier(metric="precomputed"))
    grid = {"graph__metric": ["euclidean", "cosine"]}
    assert_array_equal(
        *(scores([("graph", m.KNeighborsTransformer()), vote], grid) for m in (ours, theirs))
    )


def test_grid_search_of_the_plain_search():
    def closeness(pipeline, rows, y):
        return -pipeline[-1].kneighbors(pipeline[:-1].transform(rows))[0].mean()

    first, second = scores(
        [("nn", ours.NearestNeighbors())], {"nn__n_neighbors": [1, 9]}, scoring=closeness
    )
    assert first > second


def test_the_state_restores_the_model(cls):
    model, restored = cls(metric="cosine").fit(X, Y.astype(str)), cls()
    restored._restore(model._state())
    assert_equal(restored.kneighbors(), model.kneighbors())
    assert_equal(restored._state(), model._state())


@pytest.mark.parametrize(
    "damage",
    [
        {"points": X[1:]},
        {"points": X[:, 1:]},
        {"points": X * np.nan},
        {"metric": "manhattan"},
        {"labels": [Y + 1]},
        {"labels": [Y - 1]},
        {"labels": [Y * 1.0]},
        {"labels": [Y, Y]},
        {"labels": [], "classes": []},
        {"classes": [np.zeros((3, 2))]},
    ],
)
def test_a_state_whose_parts_disagree_is_refused(damage):
    state = ours.KNeighborsClassifier().fit(X, Y)._state()
    with pytest.raises(ValueError, match=r"saved|NaN|metric"):
        ours.KNeighborsClassifier()._restore(state | damage)

"""What the base classes give every estimator: a display for notebooks, and a regressor's score."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

import eigenspace as es

X = np.random.default_rng(0).normal(size=(20, 2))
ESTIMATORS = [cls for name in es.__all__ if hasattr(cls := getattr(es, name), "get_params")]


def text_of(model):
    return " ".join(ElementTree.fromstring(model._repr_html_()).itertext())


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_the_display_lists_every_parameter(cls):
    text = text_of(cls())
    assert f"{cls.__name__}()  not fitted" in text
    assert all(f"{name} {value!r}" in text for name, value in cls().get_params().items())


def test_the_display_keeps_text_as_text():
    name = "<i>a</i> & $b$"
    model = es.PCA(1).fit(pd.DataFrame(X, columns=[name, "c"])).set_params(svd_solver="</table>")
    assert "fitted on 2 features" in text_of(model)
    assert repr([name, "c"]) in text_of(model)
    assert "svd_solver '</table>'" in text_of(model)


def test_the_display_cuts_long_values():
    assert len(es.PCA("x" * 100_000)._repr_html_()) < 5000


def test_the_display_beside_scikit_learn():
    assert "PCA" in estimator_html_repr(make_pipeline(es.PCA(1), es.KNeighborsRegressor()))
    with sklearn.config_context(display="text"):
        assert es.PCA()._repr_html_() is None


def test_arrays_lists_and_the_display_import_no_other_library():
    script = """
import sys
import eigenspace as es
es.KNeighborsClassifier(1).fit([[0], [1]], ["a", "b"])._repr_html_()
es.PCA(1).fit([[0, 1], [1, True]], sample_weight=range(1, 3))._repr_html_()
print(*{"sklearn", "narwhals", "pandas", "ml_dtypes"} & set(sys.modules))
"""
    assert not subprocess.check_output([sys.executable, "-c", script]).strip()


@pytest.mark.parametrize("weights", [None, np.arange(20) % 3])
@pytest.mark.parametrize(
    "y",
    [X[:, 0], X * [1, 1e6], (X[:, 0] * 50).astype(np.int8), np.c_[X[:, 1], np.full(20, 2.0)]],
    ids=["one output", "two outputs", "short integers", "a constant output"],
)
def test_the_score_is_r2(y, weights):
    model = es.KNeighborsRegressor(4).fit(X, y)
    for truth in (y, y + 1):
        expected = r2_score(truth.astype(float), model.predict(X), sample_weight=weights)
        assert model.score(X, truth, weights) == pytest.approx(expected, rel=1e-12)


def test_a_constant_that_sums_inexactly_is_still_constant():
    assert es.KNeighborsRegressor(4).fit(X, X[:, 0]).score(X, np.full(20, 0.1)) == 0


def test_one_row_has_no_score():
    with pytest.warns(UserWarning, match="less than two"):
        assert np.isnan(es.KNeighborsRegressor(4).fit(X, X[:, 0]).score(X[:1], [1]))

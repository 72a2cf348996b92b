"""Changes to a fitted model, and to its parameters, before it is used or saved."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eigenspace as es

pytestmark = pytest.mark.filterwarnings("error")
BOTH = pytest.mark.parametrize("cls", [es.PCA, es.IncrementalPCA])


@pytest.fixture
def X(correlated):
    return correlated(200, 8)


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(model):
        model.save(tmp_path / "model.npz")
        return es.load(tmp_path / "model.npz")

    return save_and_load


@BOTH
@pytest.mark.parametrize(
    "names",
    [
        ["components_"],
        ["n_components_"],
        ["components_", "explained_variance_", "n_components_"],
        ["explained_variance_", "singular_values_", "components_"],
    ],
)
def test_a_cut_model_is_the_model_of_fewer_components(cls, names, X, reloaded):
    pca, expected = cls(5, whiten=True).fit(X), cls(2, whiten=True).fit(X)
    reloaded(pca)
    for name in names:
        setattr(pca, name, 2 if name == "n_components_" else getattr(pca, name)[:2])
    for model in (pca, reloaded(pca)):
        assert model.n_components_ == 2
        for name in ("explained_variance_ratio_", "singular_values_", "noise_variance_"):
            assert_allclose(getattr(model, name), getattr(expected, name))
        assert_allclose(model.transform(X), expected.transform(X), atol=1e-12)
        assert_allclose(model.score(X), expected.score(X))
        assert_allclose(model.control_limits(), expected.control_limits())


@pytest.mark.parametrize("with_variances", [False, True])
@pytest.mark.parametrize("kept", [[1, 2, 3, 4], [3, 0]])
def test_any_components_can_be_picked(kept, with_variances, X, reloaded):
    pca = es.PCA(5, whiten=True, ddof=0).fit(X)
    expected = pca.transform(X)[:, kept]
    pca.components_ = pca.components_[kept]
    if with_variances:
        pca.explained_variance_ = pca.explained_variance_[kept]
    for model in (pca, reloaded(pca)):
        assert_allclose(model.transform(X), expected, atol=1e-12)
        assert_allclose(model.expected_error(), model.reconstruction_error(X).mean())


@pytest.mark.parametrize("name", ["mean_", "scale_", "components_"])
def test_an_edit_of_the_wrong_width_is_refused(name, X):
    pca = es.PCA(3, standardize=True).fit(X)
    expected = pca.transform(X)
    with pytest.raises(ValueError, match=f"{name} must have shape"):
        setattr(pca, name, getattr(pca, name)[..., :-1])
    with pytest.raises(ValueError, match="has 3 components"):
        pca.n_components_ = 4
    assert_array_equal(pca.transform(X), expected)


def test_a_model_whose_parts_disagree_does_not_replace_a_good_file(X, reloaded, tmp_path):
    pca = es.PCA(3, whiten=True).fit(X)
    expected = reloaded(pca).transform(X)
    pca.explained_variance_ = pca.explained_variance_[:2]
    for rows in (X[:1], np.tile(X, (1000, 1))):
        with pytest.raises(ValueError, match=r"\d"):
            pca.transform(rows)
    with pytest.raises(ValueError, match="explained_variance"):
        reloaded(pca)
    assert_array_equal(es.load(tmp_path / "model.npz").transform(X), expected)


@pytest.mark.parametrize(
    "change", [{"n_components": 2}, {"n_components": 99}, {"center": False}, {"ddof": 0}]
)
def test_new_parameters_of_a_stream_wait_for_the_next_batch(change, X, reloaded):
    pca = es.IncrementalPCA(5).fit(X).set_params(**change)
    for model in (reloaded(reloaded(pca)), pickle.loads(pickle.dumps(pca)), pca):
        assert model.get_params() == pca.get_params()
        assert_allclose(model.explained_variance_, np.linalg.eigvalsh(np.cov(X.T))[:-6:-1])


def test_a_loaded_covariance_takes_a_new_ddof_with_the_next_batch(X, reloaded):
    model = reloaded(es.Covariance().partial_fit(X[:9]).set_params(ddof=0))
    assert_allclose(model.covariance_, np.cov(X[:9].T))
    assert_allclose(model.partial_fit(X[9:]).covariance_, np.cov(X.T, ddof=0))

"""`loadings_` and `summary`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine
from statsmodels.multivariate.pca import PCA as Statsmodels

import eigenspace as es


def test_standardised_loadings_are_correlations():
    X = load_wine().data
    pca = es.PCA(3, standardize=True).fit(X)
    assert_allclose(pca.loadings_, np.corrcoef(X.T, pca.transform(X).T)[:13, 13:])


def test_all_the_loadings_factor_the_covariance(correlated):
    X = correlated(30, 5, np.complex128)
    loadings = es.PCA().fit(X).loadings_
    assert_allclose(loadings @ loadings.conj().T, np.cov(X.T))


def test_the_table_of_wine():
    X = load_wine().data
    summary = es.PCA(3, standardize=True).fit(X).summary()
    assert_allclose(summary.cumulative_proportion, Statsmodels(X, 3).rsquare[1:])
    assert str(summary).splitlines() == [
        "Importance of components:",
        "                          PC1    PC2    PC3",
        "Standard deviation     2.1693 1.5802 1.2025",
        "Proportion of Variance 0.3620 0.1921 0.1112",
        "Cumulative Proportion  0.3620 0.5541 0.6653",
    ]


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("k", [0, 1, 3])
def test_labelled_frames(library, k):
    wine = load_wine(as_frame=True).data
    pca = es.PCA(k, standardize=True).fit(wine)
    summary, names = pca.summary(), ["PC1", "PC2", "PC3"][:k]
    loadings, table = pca.loadings_frame(library), summary.to_frame(library)
    if library == "pandas":
        loadings, table = loadings.reset_index(), table.reset_index()
    assert list(loadings.columns) == ["feature", *names]
    assert (list(loadings["feature"]), list(table["component"])) == (list(wine.columns), names)
    for name, column in zip(names, pca.loadings_.T, strict=True):
        assert_allclose(loadings[name], column)
    for name in ("standard_deviation", "proportion_of_variance", "cumulative_proportion"):
        assert_allclose(table[name], getattr(summary, name))


def test_frames_of_unnamed_columns():
    pca = es.IncrementalPCA(1).fit(np.eye(3))
    assert list(pca.loadings_frame().index) == ["x0", "x1", "x2"]
    with pytest.raises(ValueError, match="library"):
        pca.loadings_frame("default")


def test_a_long_table_wraps(correlated):
    text = str(es.PCA().fit(correlated(50, 30) * 1e-7).summary())
    assert max(map(len, text.splitlines())) <= 80
    assert [word for word in text.split() if "PC" in word] == [f"PC{i}" for i in range(1, 31)]


def test_constant_data_has_no_proportions():
    assert not es.PCA().fit(np.ones((4, 2))).summary().cumulative_proportion.any()

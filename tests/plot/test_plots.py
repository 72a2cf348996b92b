"""Each plot draws the right numbers on the axes that it is given."""

import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal

import eigenspace as es

IMAGES = np.random.default_rng(0).normal(size=(60, 4, 3)).cumsum(axis=1) + 5
X = IMAGES.reshape(60, 12)
# As mathematics, the first would not parse; a legend would leave out the second.
NAMES = [r"$\frac$", "_under", "a_b $5 and $6"]
LABELS = NAMES * 20


@pytest.fixture
def ax():
    return Figure(figsize=(4, 3), dpi=40).add_subplot()


def drawn_texts(ax):
    ax.figure.savefig(io.BytesIO(), format="raw")
    return {text.get_text() for text in ax.findobj(Text) if not text.get_parse_math()}


def test_spectrum_on_a_new_figure():
    mpl.use("agg")
    from matplotlib import pyplot

    pca = es.PCA().fit(X)
    ax = es.plot.spectrum(pca)
    pyplot.close(ax.figure)
    assert_allclose(ax.patches[0].get_data().values, pca.explained_variance_ratio_)
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(1)


def test_covariance(ax):
    frame = pd.DataFrame(X[:, :3], columns=NAMES)
    for model in (es.Covariance().fit(frame), es.PCA().fit(frame), frame.cov()):
        ax = Figure(dpi=20).add_subplot()
        assert es.plot.covariance(model, ax=ax) is ax
        assert_allclose(ax.images[0].get_array(), frame.cov())
        assert drawn_texts(ax) >= set(NAMES)


def test_eigenfaces(ax):
    model = es.FaceRecognizer(3).fit(IMAGES, LABELS)
    assert es.plot.eigenfaces(model, ax=ax) is ax
    assert_allclose([i.get_array() for i in ax.images], [model.mean_face_, *model.eigenfaces_])


def test_components(ax):
    pca = es.IncrementalPCA(3).fit(X)
    assert es.plot.components(pca, 2, ax=ax) is ax
    assert_allclose([line.get_ydata() for line in ax.lines], pca.components_[:2])


def test_coefficients(ax):
    pca = es.PCA(5).fit(X)
    assert es.plot.coefficients(pca, IMAGES[:4], LABELS[:4], ax=ax) is ax
    _, first, fourth, second, _ = ax.lines
    assert_allclose([first.get_ydata(), fourth.get_ydata()], pca.transform(X[[0, 3]]))
    assert first.get_color() == fourth.get_color() != second.get_color()
    assert drawn_texts(ax) >= set(NAMES)


def test_reconstructions(ax):
    pca = es.PCA(5).fit(X)
    assert es.plot.reconstructions(pca, IMAGES[0], [0, 5], ax=ax) is ax
    expected = [pca.mean_, pca.inverse_transform(pca.transform(X))[0], X[0]]
    assert_allclose([image.get_array().ravel() for image in ax.images], expected)


@pytest.mark.parametrize("options", [{}, {"whiten": True}, {"standardize": True}])
@pytest.mark.parametrize("data", [X, X + 1j * X[::-1]])
def test_training_error_is_the_expected_error(ax, options, data):
    pca = es.PCA(5, ddof=0, **options).fit(data)
    assert es.plot.errors(pca, data, ax=ax) is ax
    expected, actual = (line.get_ydata() for line in ax.lines)
    assert len(actual) == 6
    assert_allclose(actual, expected)


def test_compression(ax):
    pca = es.PCA(5, ddof=0).fit(X)
    assert es.plot.compression(pca, IMAGES, [1, 4], ax=ax) is ax
    curves = {line.get_label(): line.get_ydata() for line in ax.lines}
    assert_allclose(curves["PCA"], [pca.expected_error(1), pca.expected_error(4)])
    assert curves["DCT"][0] == curves["DFT"][0] == pytest.approx(12 * X.var(axis=1).mean())


def test_scores(ax):
    pca = es.PCA(4).fit(X)
    assert es.plot.scores(pca, X, LABELS, pair=(2, 0), ax=ax) is ax
    assert_allclose(ax.collections[0].get_offsets(), pca.transform(X[::3])[:, [2, 0]])
    tips = 2 * np.diag(np.sqrt(pca.explained_variance_[[2, 0]]))
    assert_allclose([arrow.xy for arrow in ax.texts], tips)
    assert drawn_texts(ax) >= set(NAMES)


@pytest.mark.filterwarnings("error")
def test_biplot(ax):
    frame = pd.DataFrame(X[:, [0, 3, 9]], columns=NAMES)
    pca = es.PCA().set_output(transform="pandas").fit(frame)
    assert es.plot.biplot(pca, frame, ax=ax) is ax
    arrows, names = ax.texts[::2], ax.texts[1::2]
    places = {name.get_text(): arrow.xy for arrow, name in zip(arrows, names, strict=True)}
    ratios = np.array([places[name] for name in NAMES]) / np.asarray(pca.loadings_)[:, :2]
    assert_allclose(ratios, abs(ratios[0, 0]))
    assert drawn_texts(ax) >= set(NAMES)


def test_names_of_parallel_arrows_do_not_overlap(ax):
    twins = X[:, [0, 0, 0, 9]]
    es.plot.biplot(es.PCA(2).fit(twins), twins, ax=ax)
    assert np.diff(sorted(name.get_rotation() for name in ax.texts[1::2])).min() > 5


def test_neighbors(ax):
    model = es.FaceRecognizer().fit(IMAGES, LABELS)
    assert es.plot.neighbors(model, IMAGES[7:9], IMAGES, top=3, ax=ax) is ax
    assert len(ax.images) == 8
    assert_array_equal([image.get_array() for image in ax.images[4:6]], IMAGES[[8, 8]])
    assert {text.split("\n")[0] for text in drawn_texts(ax)} == {"query", *NAMES}


def test_long_names_are_wrapped_to_stay_over_their_picture(ax):
    model = es.FaceRecognizer(3).fit(IMAGES, ["Augusta Ada King, Countess"] * 60)
    es.plot.neighbors(model, IMAGES[0], IMAGES, ax=ax)
    assert ax.texts[1].get_text().split("\n")[:2] == ["Augusta Ada", "King, Countess"]


def test_monitoring(ax):
    pca, new = es.PCA(3).fit(X), X[:10].copy()
    new[6, 2] += 50
    assert es.plot.monitoring(pca, new, alpha=0.001, ax=ax) is ax
    point = [pca.hotelling_t2(new)[6], pca.reconstruction_error(new)[6]]
    assert_allclose(ax.collections[1].get_offsets(), [point])
    assert [text.get_text() for text in ax.texts] == ["6"]
    assert (ax.lines[0].get_xdata()[0], ax.lines[1].get_ydata()[0]) == pca.control_limits(0.001)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda pca: es.plot.spectrum(es.PCA()), "fitted"),
        (lambda pca: es.plot.covariance(es.Covariance()), "fitted"),
        (lambda pca: es.plot.covariance(X), "square"),
        (lambda pca: es.plot.eigenfaces(pca), "shape="),
        (lambda pca: es.plot.scores(pca, X, pair=(0, 2)), "pair"),
        (lambda pca: es.plot.scores(pca, X, [1, 2]), "one label for each"),
        (lambda pca: es.plot.biplot(pca, X, names=NAMES), "3 entries for 12"),
        (lambda pca: es.plot.reconstructions(pca, IMAGES, [3]), "2 components"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(es.PCA(2).fit(X))

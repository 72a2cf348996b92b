"""Each plot draws the right numbers on the axes that it is given."""

import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from matplotlib.colors import to_rgb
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
    (_, total), largest = ax.figure.axes, pca.explained_variance_ratio_[0]
    assert largest < ax.get_ylim()[1] < 1.1 * largest
    assert total.lines[0].get_ydata()[-1] == pytest.approx(1)
    assert ax.figure.gca() is ax


def test_covariance(ax):
    frame = pd.DataFrame(X[:, :3], columns=NAMES)
    for model in (es.Covariance().fit(frame), es.PCA().fit(frame), frame.cov()):
        ax = Figure(dpi=20).add_subplot()
        assert es.plot.covariance(model, ax=ax) is ax
        assert_allclose(ax.images[0].get_array(), frame.cov())
        assert drawn_texts(ax) >= set(NAMES)


def test_a_standardised_covariance_is_drawn_as_correlations(ax):
    data = X * np.geomspace(1, 1e6, 12)
    es.plot.covariance(es.PCA(standardize=True).fit(data), ax=ax)
    assert_allclose(ax.images[0].get_array(), np.corrcoef(data.T))
    assert (ax.images[0].colorbar.ax.get_ylabel(), ax.get_xlabel()) == ("Correlation", "")
    es.plot.covariance(es.PCA(3, standardize=True).fit(data), ax=ax)
    assert ax.images[1].get_clim() == pytest.approx((-1, 1))
    assert "3 of the components" in ax.get_xlabel()


def test_eigenfaces(ax):
    model = es.FaceRecognizer(3).fit(IMAGES, LABELS)
    assert es.plot.eigenfaces(model, ax=ax) is ax
    assert_allclose([i.get_array() for i in ax.images], [model.mean_face_, *model.eigenfaces_])


def test_components(ax):
    pca = es.IncrementalPCA(3).fit(X)
    assert es.plot.components(pca, 2, ax=ax) is ax
    assert_allclose([line.get_ydata() for line in ax.lines], pca.components_[:2])


def test_components_run_along_the_names_of_the_columns(ax):
    pca = es.PCA(2).fit(pd.DataFrame(X[:, :3], columns=NAMES))
    assert [tick.get_text() for tick in es.plot.components(pca, ax=ax).get_xticklabels()] == NAMES
    assert drawn_texts(ax) >= set(NAMES)
    ax.clear()
    es.plot.components(pca, names=["400", "410.5", "700"], ax=ax)
    assert_array_equal(ax.lines[-1].get_xdata(), [400, 410.5, 700])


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
    assert ["training" in line.get_label() for line in ax.lines] == [True, False]


def test_compression(ax):
    pca = es.PCA(5, ddof=0).fit(X)
    assert es.plot.compression(pca, IMAGES, [1, 4], ax=ax) is ax
    curves = {line.get_label(): line.get_ydata() for line in ax.lines}
    assert_allclose(curves["PCA"], [pca.expected_error(1), pca.expected_error(4)])
    flat = 12 * (X - X.mean(axis=0)).var(axis=1).mean()
    assert_allclose([curves["DCT"][0], curves["DFT"][0]], flat)


def test_no_transform_is_ahead_on_a_fixed_picture_in_white_noise(ax):
    rng = np.random.default_rng(0)
    train, new = rng.uniform(0, 255, (6, 5)) + rng.normal(size=(2, 2000, 6, 5))
    es.plot.compression(es.PCA(20).fit(train.reshape(-1, 30)), new, [0, 5, 20], ax=ax)
    assert_allclose([line.get_ydata() for line in ax.lines], [[30, 25, 10]] * 3, rtol=0.03)


def legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["s10", "s2", "S3"], ["s2", "S3", "s10"]),
        (["0.5", "-1", "0.25"], ["-1", "0.25", "0.5"]),
        ([10.0, np.nan, 9.0], ["9.0", "10.0", "(missing)"]),
        (pd.Series(["b", pd.NA, "a"], dtype="string"), ["a", "b", "(missing)"]),
        (pd.Categorical(["hi", "lo", "hi"], ["lo", "mid", "hi"], True), ["lo", "hi"]),
        (pl.Series(["hi", "lo", None], dtype=pl.Enum(["lo", "hi"])), ["lo", "hi", "(missing)"]),
    ],
)
def test_legends_are_in_natural_order(ax, labels, expected):
    es.plot.scores(es.PCA(2).fit(X), X[:3], labels, ax=ax)
    assert legend_texts(ax) == expected
    keys = [to_rgb(key.get_color()) for key in ax.get_legend().legend_handles]
    assert keys == [to_rgb(dots.get_facecolor()[0]) for dots in ax.collections]


def test_a_plot_says_what_it_leaves_out(ax):
    wide = np.tile(X, 2)
    es.plot.biplot(es.PCA(2).fit(wide), wide, np.arange(60) % 30, ax=ax)
    assert legend_texts(ax) == list(map(str, range(20)))
    assert "20 of 30" in ax.get_legend().get_title().get_text()
    assert "20 longest of 24" in ax.get_xlabel()
    keys = ax.get_legend().legend_handles
    assert len({(to_rgb(key.get_color()), key.get_marker()) for key in keys}) == 20


@pytest.mark.parametrize("plot", [es.plot.scores, es.plot.biplot, es.plot.coefficients])
@pytest.mark.parametrize("values", [np.linspace(0, 1, 60), pd.date_range("2020-01-01", periods=60)])
def test_a_quantity_has_a_colour_bar(ax, plot, values):
    plot(es.PCA(2).fit(X), X, pd.Series(values, name=NAMES[0]), ax=ax)
    drawn_texts(ax)
    assert (ax.get_legend(), ax.figure.axes[1].get_ylabel()) == (None, NAMES[0])
    assert ax.figure.axes[1].get_yticklabels()[0].get_text().startswith(("0.0", "2020"))
    colours = (
        ax.collections[0].get_facecolor()
        if ax.collections
        else [line.get_color() for line in ax.lines[1:]]
    )
    expected = mpl.colormaps["viridis"](np.linspace(0, 1, 60))
    assert_allclose(np.array(colours)[:, :3], expected[:, :3], atol=0.01)


@pytest.mark.parametrize("plot", [es.plot.scores, es.plot.biplot])
def test_rows_take_their_names_from_the_index(ax, plot):
    frame = pd.DataFrame(X[:3, :4], index=NAMES, columns=range(2020, 2024))
    pca = es.PCA(2).fit(frame)
    places = {text.get_text(): getattr(text, "xy", 0) for text in plot(pca, frame, ax=ax).texts}
    assert_allclose([places[name] for name in NAMES], pca.transform(frame))
    assert ("2023" in drawn_texts(ax)) == (plot is es.plot.biplot)
    ax.clear()
    assert "0" not in {t.get_text() for t in plot(pca, frame.reset_index(drop=True), ax=ax).texts}


@pytest.mark.parametrize(
    ("index", "name"),
    [
        (pd.date_range("2024-01-01", periods=10), "2024-01-07"),
        (range(100, 110), "106"),
        (pd.MultiIndex.from_product([NAMES[:2], range(5)]), "_under 1"),
    ],
)
def test_the_monitoring_chart_names_rows_by_the_index(ax, index, name):
    new = pd.DataFrame(X[:10].copy(), index)
    new.iloc[6, 2] += 50
    es.plot.monitoring(es.PCA(3).fit(X), new, alpha=0.001, ax=ax)
    assert [text.get_text() for text in ax.texts] == [name]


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


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("container", [np.ndarray.tolist, pl.DataFrame, scipy.sparse.csr_array])
def test_rows_in_other_containers(ax, container):
    pca = es.PCA(2).fit(X)
    es.plot.biplot(pca, container(X), ax=ax)
    assert_allclose(ax.collections[0].get_offsets(), pca.transform(X))


def test_names_of_close_rows_do_not_overlap(ax):
    frame = pd.DataFrame(X[[0, 0, 0, 0, 1, 2]], index=[f"row {at}" for at in range(6)])
    pca = es.PCA(2).fit(X)
    es.plot.scores(pca, frame, ax=ax).figure.set_dpi(200)
    drawn_texts(ax)
    boxes = [text.get_window_extent() for text in ax.texts if text.get_text()]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 6


def test_names_of_parallel_arrows_do_not_overlap(ax):
    twins = X[:, [0, 0, 0, 9]]
    es.plot.biplot(es.PCA(2).fit(twins), twins, ax=ax)
    assert np.diff(sorted(name.get_rotation() for name in ax.texts[1::2])).min() > 5


def test_neighbors(ax):
    model = es.FaceRecognizer().fit(IMAGES, LABELS)
    assert es.plot.neighbors(model, IMAGES[7:9], IMAGES, top=3, labels=["a", "b"], ax=ax) is ax
    assert len(ax.images) == 8
    assert_array_equal([image.get_array() for image in ax.images[4:6]], IMAGES[[8, 8]])
    assert {text.split("\n")[0] for text in drawn_texts(ax)} == {"query a", "query b", *NAMES}
    assert ax.texts[1].get_text().endswith("\ndistance 0")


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


def test_many_dates_with_a_time_zone_get_a_colour_bar():
    days = pd.Series(pd.date_range("2020", periods=60, tz="Europe/Paris"))
    for labels in (days, days.dt.date):
        ax = Figure().add_subplot()
        es.plot.scores(es.PCA(2).fit(X), X, labels, ax=ax)
        assert (len(ax.figure.axes), ax.get_legend()) == (2, None)


def test_thousands_of_classes_are_drawn_in_a_few_groups(ax):
    rows = np.tile(X, (50, 1))
    es.plot.scores(es.PCA(2).fit(X), rows, np.arange(3000), ax=ax)
    assert len(ax.collections) <= 100
    assert sum(len(points.get_offsets()) for points in ax.collections) == 3000
    assert ax.get_legend().get_title().get_text() == "first 20 of 3000"


def test_a_model_without_a_mean_is_refused_where_one_is_needed(ax):
    svd = es.TruncatedSVD(2).fit(X)
    for draw in (es.plot.scores, es.plot.errors, es.plot.monitoring, es.plot.compression):
        with pytest.raises(ValueError, match="needs a fitted PCA"):
            draw(svd, X, ax=ax)
    assert len(es.plot.components(svd, ax=ax).lines) == 2

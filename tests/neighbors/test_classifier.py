import datetime
import enum
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn import neighbors as theirs
from sklearn.pipeline import make_pipeline

from eigenspace import PCA, KNeighborsClassifier

FASHION = Path("/usr/share/datasets/fashion-mnist")
LINE = np.arange(3.0)[:, None]
Suit = enum.Enum("Suit", "SPADES HEARTS")


def objects(*labels):
    return np.fromiter(labels, object)


@pytest.mark.parametrize("weights", ["uniform", None, "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("k", [1, 6])
@pytest.mark.parametrize(("n_classes", "outputs"), [(3, ()), (90, ()), (2, (3,))])
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_agrees_with_scikit_learn(weights, k, n_classes, outputs):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3)), rng.integers(n_classes, size=(300, *outputs)) * 7
    Q = np.vstack([rng.normal(size=(297, 3)), X[:3]])
    ours, expected = (
        cls(k, weights=weights).fit(X, y)
        for cls in (KNeighborsClassifier, theirs.KNeighborsClassifier)
    )
    assert_array_equal(ours.classes_, expected.classes_, strict=True)
    assert ours.outputs_2d_ == expected.outputs_2d_
    for queries in (Q, Q[:1]):
        assert_array_equal(ours.predict(queries), expected.predict(queries), strict=True)
        assert_allclose(ours.predict_proba(queries), expected.predict_proba(queries))
    assert_array_equal(ours.predict(None), expected.predict(None))
    sample_weight = rng.random(300)
    assert ours.score(None, y, sample_weight) == pytest.approx(
        expected.score(None, y, sample_weight)
    )


@pytest.mark.parametrize("unused", [0, 100])
def test_a_tied_vote_goes_to_the_first_class(unused):
    X = [[0], [1], [2], [3], [4]] + [[99]] * unused
    model = KNeighborsClassifier(5).fit(X, [9, 9, 1, 5, 5, *range(10, 10 + unused)])
    assert model.predict([[0], [4]]).tolist() == [5, 5]


def test_an_exact_match_wins_outright():
    model = KNeighborsClassifier(3, weights="distance").fit([[1e-12], [0], [-1e-12]], list("aba"))
    assert model.predict([[0], [1]]).tolist() == ["b", "a"]
    assert model.predict_proba([[0]]).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    "y",
    [
        ["b", "007", "b"],
        [b"b", b"a", b"b"],
        [True, False, True],
        [2.0, -1.0, 2.0],
        [1, "1", 1],
        [2**63 + 1, -1, 2**63 + 2],
        [Suit.HEARTS, Suit.SPADES, Suit.HEARTS],
        [datetime.date(2020, 1, day) for day in (9, 1, 9)],
        np.array(["2021", "2020", "2021"], "datetime64[ns]"),
        objects((1, 2), (0, 5), (1, 2)),
        objects(frozenset("a"), frozenset("b"), frozenset("a")),
        pd.Series(["b", "a", "b"], dtype="category"),
        pd.Series(["b", "a", "b"], dtype="string"),
        pd.Series([3, 1, 3], dtype="Int64"),
        pl.Series(["b", "a", "b"]),
    ],
    ids=lambda y: type(y[0]).__name__,
)
def test_labels_of_any_type_come_back_unchanged(y):
    whole, streamed = KNeighborsClassifier(1).fit(LINE, y), KNeighborsClassifier(1)
    for row in range(3):
        streamed.partial_fit(LINE[row : row + 1], y[row : row + 1])
    for model in (whole, streamed):
        assert list(model.predict(LINE)) == list(y)
        assert len(model.classes_) == len(set(y))
        assert model.score(LINE, y) == 1
    assert list(streamed.classes_) == list(whole.classes_)


def test_outputs_may_differ_in_type():
    y = pd.DataFrame({"name": ["b", "a", "b"], "size": [10, 9, 2]})
    model = KNeighborsClassifier(1).fit(LINE, y)
    assert [classes.tolist() for classes in model.classes_] == [["a", "b"], [2, 9, 10]]
    assert model.predict(LINE).tolist() == y.to_numpy().tolist()
    assert model.score(LINE, y.assign(size=[10, 9, 0])) == pytest.approx(2 / 3)


def test_a_column_of_labels_is_one_output():
    with pytest.warns(UserWarning, match="column-vector"):
        model = KNeighborsClassifier(1).fit(LINE, [[4], [5], [6]])
    assert model.predict(LINE).tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y"),
        ([0, 1], "of the 3, not 2"),
        ([0.5, 1, 2], "continuous"),
        ([0, np.inf, 2], "continuous"),
        ([0, np.nan, 2], "missing label .* row 1"),
        (["a", np.nan, "b"], "missing label .* row 1"),
        (["a", "b", None], "missing label .* row 2"),
        (pd.Series(["a", pd.NA, "b"], dtype="string"), "missing label .* row 1"),
        (np.array(["2020", "NaT", "2021"], "datetime64[D]"), "missing label .* row 1"),
        (np.ma.array([0, 1, 2], mask=[0, 1, 0]), "missing label .* row 1"),
        ([[0], [1, 2], [3]], "rectangular"),
        (np.zeros((3, 2, 2)), "shape"),
        (np.zeros((3, 0)), "shape"),
        (objects([0], [1], [2]), "hashable"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        KNeighborsClassifier(1).fit(LINE, y)


@pytest.mark.parametrize("weights", ["inverse", np.ones(3), np.zeros_like, np.negative, np.sum])
def test_bad_weights_are_named(weights):
    with pytest.raises(ValueError, match="weights"):
        KNeighborsClassifier(2, weights=weights).fit(LINE, [0, 1, 2]).predict(LINE)


def test_score_refuses_other_outputs():
    with pytest.raises(ValueError, match="2 outputs"):
        KNeighborsClassifier(1).fit(LINE, [0, 1, 2]).score(LINE, np.zeros((3, 2)))


def test_raw_pixels_recognise_the_known_number_of_faces(faces):
    paths = [faces / f"s{person}" / f"{n}.pgm" for person in range(1, 41) for n in range(1, 11)]
    X = np.array([np.asarray(Image.open(path)).ravel() for path in paths])
    person, number = np.divmod(np.arange(400), 10)
    right = []
    for held_out in range(10):
        test = number == held_out
        model = KNeighborsClassifier(1).fit(X[~test], person[~test])
        right.append((model.predict(X[test]) == person[test]).sum())
    assert (right[-1], sum(right)) == (37, 391)


@pytest.mark.skipif(not FASHION.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_fifty_scores_recognise_the_known_number_of_garments():
    def read(name, header):
        packed = (FASHION / f"{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    train, test = (read(f"{part}-images-idx3", 16).reshape(-1, 784) for part in ("train", "t10k"))
    model = make_pipeline(PCA(50), KNeighborsClassifier(1)).fit(train, read("train-labels-idx1", 8))
    assert (model.predict(test) == read("t10k-labels-idx1", 8)).sum() == 8421


def test_score_refuses_labels_that_were_encoded_on_one_side_only():
    X, numbers, names = [[0], [9]], [0, 1], pd.Series(["0", "1"])
    for trained, scored in [(numbers, names), (names, numbers)]:
        with pytest.raises(ValueError, match="Encode both in the same way"):
            KNeighborsClassifier(1).fit(X, trained).score(X, scored)
    assert KNeighborsClassifier(1).fit(X, [0, "a"]).score([[0]], ["a"]) == 0

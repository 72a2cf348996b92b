"""Splits, the equal-error point, and the rejection of strangers on the AT&T faces.

`pytest -m slow -s tests/faces/test_calibration.py` prints the rates given in docs/faces.md.
"""

import numpy as np
import pytest

import eigenspace as es
from eigenspace.faces._calibration import equal_error_point
from eigenspace.faces._splits import folds, last_pictures

pytestmark = pytest.mark.filterwarnings("ignore:Skipped 1 file")


def test_copies_stay_together_and_lone_pictures_stay_in():
    images = np.array([10, 11, 10, 12, 20, 11, 21, 30, 30])
    codes = np.array([0, 0, 0, 0, 1, 1, 1, 2, 2])
    held_out = [np.flatnonzero(mask).tolist() for mask in folds(images, codes, 10)]
    assert held_out == [[0, 2, 4], [1, 5, 6], [3]]
    assert np.flatnonzero(last_pictures(images, codes)).tolist() == [3, 6]


def test_equal_error_point():
    assert equal_error_point(np.array([1.0, 2]), np.array([6.0, 9])) == 4
    known, strange = np.random.default_rng(0).normal([[10], [16]], [[1], [2]], (2, 20_000))
    assert equal_error_point(known, strange) == pytest.approx(12, abs=0.05)


def rates(faces, method, probe_sets):
    """With ten people left out at a time: strangers rejected, and known people named rightly."""
    images, labels, _ = es.load_images(faces)
    person, number = np.divmod(np.arange(400), 10)
    rejected, accepted = [], []
    for group in range(4):
        strangers = person // 10 == group
        for numbers in probe_sets(group):
            probes = np.isin(number, numbers) & ~strangers
            gallery = ~(strangers | probes)
            model = es.FaceRecognizer(method=method, threshold="auto", unknown_label="?")
            model.fit(images[gallery], labels[gallery])
            rejected.append(model.score(images[strangers], ["?"] * 100))
            accepted.append(model.score(images[probes], labels[probes]))
    return float(np.mean(rejected)), float(np.mean(accepted))


@pytest.mark.slow
@pytest.mark.parametrize(("method", "least"), [("fisher", 0.9), ("eigen", 0.8)])
def test_strangers_are_rejected_and_known_people_accepted(faces, method, least):
    for name, numbers in [("10", [9]), ("8 to 10", [7, 8, 9]), ("6 to 10", [5, 6, 7, 8, 9])]:
        print(method, "held out", name, rates(faces, method, lambda _, n=numbers: [n]))
    rejected, accepted = rates(faces, method, lambda _: range(10))
    print(method, "each held out in turn", (rejected, accepted))
    assert min(rejected, accepted) >= least

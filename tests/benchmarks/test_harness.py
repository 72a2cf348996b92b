"""The benchmarks' judges and bookkeeping, on which every published figure rests."""

import shutil

import numpy as np
import pytest

from benchmarks import oracle, publish, race, report
from benchmarks.race import Outcome, Race, Result, Verdict, Workload

GOOD = Verdict("good", True, True)
BAD = Verdict("bad", False, False)


@pytest.fixture(autouse=True)
def _private_cache_and_no_pauses(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(race, "PAUSE", 0)


def test_eigenvalues_are_judged_against_the_weighted_covariance():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(40, 5)) + 100, rng.integers(1, 4, 40)
    truth = np.linalg.eigvalsh(np.cov(X.T, fweights=weights))[:-3:-1]
    judge = oracle.judge_eigenvalues(X, 2, weights)
    assert judge(truth)[1:] == (True, True)
    assert judge(truth * [1, 1 + 5e-5])[1:] == (False, True)
    assert judge(truth * [1, 1 - 2e-4])[1:] == (False, False)
    assert not oracle.judge_eigenvalues(2 * X, 2, weights)(truth).accurate  # not a stale cache


@pytest.mark.parametrize(
    ("indices", "verdict"),
    [
        ([0, 1, 2], ("0 wrong", True, True)),
        ([0, 1, 3], ("1 wrong", False, True)),
        ([0, 1, 4], ("1 wrong", False, False)),
        ([0, 0, 0], ("2 wrong", False, False)),
    ],
)
def test_neighbours_are_judged_by_true_distance(indices, verdict):
    points = np.array([[1], [2], [3], [3.00001], [4]]) + 1e6
    judge = oracle.judge_neighbours(points, np.array([[1e6]]), 3)
    assert judge(np.array([indices])) == verdict


def test_the_ratio_is_against_the_fastest_accurate_peer():
    peers = [Result("sloppy", [1], BAD), Result("right", [7, 6], GOOD), Result("slow", [9], GOOD)]
    outcome = Outcome(Result("ours", [2], GOOD, memory=5e6), peers)

    def row(required, limit):
        contest = Race("", None, None, None, {}, memory_limit=limit)
        return report.cells(report.summary("row", Workload(None, required), contest, outcome))

    assert row(3, 6e6) == ["row", "2 s", "good", "5 (6)", "right", "6 s", "3.00", "3", "", "yes"]
    assert row(3.1, 6e6)[-1] == row(3, 4e6)[-1] == "**no**"


def test_a_peer_that_is_not_installed_is_reported_as_missing():
    peers = {"absent": lambda: __import__("a_library_that_is_not_installed")}
    contest = Race("input", 1, lambda _: GOOD, lambda: abs, peers, in_process=False)
    outcome = race.run(contest)
    assert outcome.best is None
    assert report.detail("row", contest, outcome) == "| row | input | absent: missing |"


def test_writing_replaces_only_the_rows_that_were_run(tmp_path):
    (tmp_path / "docs").mkdir()
    for name in ("README.md", publish.PAGE):
        shutil.copy(publish.ROOT / name, tmp_path / name)

    def write(machine, name, ratio):
        summary = report.line([name, "1 s", "", "", "rival", "9 s", ratio, "", "", ""])
        detail = report.line([name, "", ""])
        publish.record(machine, summary, detail, order=["knn-784", "knn-50"], root=tmp_path)
        page = (tmp_path / publish.PAGE).read_text(encoding="utf-8")
        rows = [report.cells(line) for line in page.splitlines() if "rival" in line]
        return [(row[0], row[6]) for row in rows]

    write("Machine A.", "knn-50", "2")
    write("Machine A.", "knn-784", "3")
    assert write("Machine A.", "knn-50", "0.5") == [("knn-784", "3"), ("knn-50", "0.5")]
    publish.illustrate(tmp_path)
    assert "0.5× rival" in (tmp_path / publish.CHART).read_text(encoding="utf-8")
    assert "| rival, 9 s | 3 |" in (tmp_path / "README.md").read_text(encoding="utf-8")
    assert write("Machine B.", "knn-50", "4") == [("knn-50", "4")]

"""The timing rules, on a clock that only the entries move."""

from types import SimpleNamespace

import pytest

from benchmarks import race, report, runner
from benchmarks.race import Entry, Race
from benchmarks.results import Outcome, Result, Role, Verdict
from benchmarks.workloads import Workload

GOOD = Verdict("good", True, True)
BAD = Verdict("bad", False, False)


@pytest.fixture
def entry(monkeypatch):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(race, "time", clock)

    def make(seconds_a_query, build=0, verdict=GOOD, **options):
        def search(queries):
            clock.now += build + seconds_a_query * len(queries)
            return verdict

        return Entry(lambda: search, **options)

    return make


def run(ours, peers, **options):
    return race.run(Race("", range(100), lambda v: v, ours, peers, in_process=False, **options))


def test_a_trial_rules_out_only_a_rival_that_cannot_win(entry):
    peers = {
        "sloppy": entry(0.04, verdict=BAD),
        "right": entry(0.1),
        "close": entry(0.12),
        "hopeless": entry(1),
        "approximate": entry(1, role=Role.APPROXIMATE),
    }
    outcome = run(entry(0.001), peers, trial=10)
    assert outcome.best.name == "right"
    assert [len(peer.times) for peer in outcome.peers] == [1, 1, 1, 0, 1]
    assert report.time_of(outcome.peer("hopeless")) == "about 100 s"
    assert len(outcome.ours.times) == race.MOST_RUNS


def test_a_trial_does_not_scale_up_the_build(entry):
    peers = {"scan": entry(0.1), "tree": entry(0.001, build=5)}
    assert run(entry(0.001), peers, trial=10, counts_build=True).best.name == "tree"


def test_a_peer_on_a_share_of_the_work_is_scaled_and_marked(entry):
    outcome = run(entry(0.1), {"brute": entry(1, work=range(4), scale=25)})
    assert report.time_of(outcome.best) == "about 100 s"
    assert outcome.ratio(outcome.best) == pytest.approx(10)


def test_a_peer_that_is_not_installed_is_reported_as_missing(entry):
    outcome = run(entry(1), {"absent": Entry(lambda: __import__("a_library_that_is_not_there"))})
    assert outcome.best is None
    assert report.row("row", Workload(None), outcome).endswith("| absent: missing |")


def test_the_ratio_is_against_the_fastest_accurate_peer():
    peers = [
        Result("sloppy", [1], BAD),
        Result("approximate", [1], GOOD, role=Role.APPROXIMATE),
        Result("right", [7, 6], GOOD),
        Result("slow", [9], GOOD),
    ]

    def row(required, limit):
        outcome = Outcome("", Result("ours", [2], GOOD, memory=5e6), peers, memory_limit=limit)
        return report.row("row", Workload(None, required), outcome)

    assert row(3, 6e6).startswith("| row | 2 s | good | 5 (6) | right | 6 s | 3.00 | 3 |  | yes |")
    assert "**no**" in row(3.1, 6e6)
    assert "**no**" in row(3, 4e6)


def test_an_error_or_a_crash_costs_only_its_row():
    rows = ["1 / 0", "__import__('os')._exit(1)", "6 * 7"]
    assert [answer for _, answer in runner.each(eval, rows, 60)] == [None, None, 42]

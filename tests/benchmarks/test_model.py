"""The model of many cores, on a clock that the tests move."""

import shutil

import numpy as np
import pytest

from benchmarks.model import estimate, schedule
from benchmarks.model.estimate import Estimate
from benchmarks.model.trace import END, START, Trace
from eigenspace._base import threads
from eigenspace._base.execution import Execution
from eigenspace._linalg import reduction


class Clock:
    now = 0.0

    def __call__(self):
        return self.now

    def spend(self, seconds):
        self.now += seconds


def traced(serial, tasks, count):
    clock = Clock()
    trace = Trace(clock)
    with trace.recording():
        clock.spend(serial)
        threads.run_tasks(clock.spend, tasks, count)
        threads.run_tasks(clock.spend, [serial, serial], 1)
    return trace


def test_steps_follow_one_another_but_may_change_threads():
    assert schedule.makespan([[1, 1, 1]], 16) == 3
    assert schedule.makespan([[2], [2], [2]], 2) == 4
    assert schedule.makespan([[1, 1], [1, 1], [1, 1]], 2) == 3


def test_amdahls_law():
    real = threads.run_tasks
    trace = traced(1, [1] * 32, 16)
    assert threads.run_tasks is reduction.run_tasks is real
    found = Estimate.of(trace, {})
    assert (found.seconds, found.ceiling, found.speed_up) == (35, 7, 7)
    site = trace.regions[0].site
    assert "test_model.py:" in site
    assert trace.stretches == [(START, site, 1), (site, END, 2)]
    assert [seconds for seconds, _, _ in found.longest] == [2, 2, 1]


def test_the_gil_and_short_regions_are_serial():
    trace = traced(0, [1] * 16, 16)
    found = Estimate.of(trace, {trace.regions[0].site: 0.2})
    assert (found.ceiling, found.speed_up) == pytest.approx((16, 4))
    found = Estimate.of(traced(0, [9e-5] * 16, 16), {})
    assert (found.ceiling, found.speed_up) == pytest.approx((16, 1))


def test_the_reduction_is_shared_as_its_kernel_shares_it(monkeypatch):
    rounds = []
    monkeypatch.setattr(schedule, "reduction_span", lambda *given: rounds.append(given[1:]) or 0)
    trace = Trace()
    with Execution(16), trace.recording():
        reduction.Reduction(np.eye(640))
    assert trace.regions[-1].span == 0
    assert rounds == [(640, 0, schedule.reduction_parts(640, 16))]


def test_a_step_that_was_slow_once_does_not_count():
    runs = [traced(1, [1] * slow + [9] + [1] * (15 - slow), 16) for slow in range(3)]
    runs[0].take_medians(runs)
    assert (runs[0].regions[0].seconds, runs[0].regions[0].span) == (16, 1)


def test_a_lanczos_step_gains_less_on_short_vectors():
    gains = [1 / schedule.lanczos_span(1, 16, length, 16) for length in (500, 4000, 10**6)]
    assert gains == sorted(gains)
    assert 1 < gains[0] < 4
    assert 15 < gains[-1] < 16


def test_a_larger_reduction_gains_more():
    seconds = {size: size**3 / 1e10 for size in (300, 1500, 8000)}
    gains = [own / schedule.reduction_span(own, size, 0, 16) for size, own in seconds.items()]
    assert gains == sorted(gains)
    assert gains[0] == pytest.approx(1)
    assert 13 < gains[-1] < 16


@pytest.mark.skipif(not shutil.which("cc"), reason="The sampler of the GIL is compiled.")
def test_a_real_job_is_traced_and_stored():
    found = estimate.measure("index-pairs", 3)
    assert any("pairs.py:" in place for _, _, place in found.longest)
    estimate.store("index-pairs", found)
    assert estimate.stored() == {"index-pairs": found}
    estimate.store("index-pairs", None)
    assert not estimate.stored()

"""Timing several libraries on one input, side by side."""

import contextlib
import ctypes
import gc
import math
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

# Idle BLAS and OpenMP threads spin for about 0.1 s and would slow whoever comes next.
PAUSE = 0.2
# Repeats end after this many runs or seconds, which keeps the whole suite to minutes.
MOST_RUNS = 4
MOST_SECONDS = 2.5
# A peer this many times slower than the best accurate one will not win by luck.
HOPELESS = 1.5
# Below this many seconds a first run may be mostly the library's start-up, so it is repeated.
COLD_SECONDS = 0.7
# The start of the name of a peer that is eigenspace itself, used another way.
OURS = "ours"

# Does the untimed set-up, imports included, and returns the function to time.
Entrant = Callable[[], Callable[[Any], Any]]


class Verdict(NamedTuple):
    """How good a result is: in words, by the standard for us, and by the one for peers."""

    text: str
    exact: bool
    accurate: bool


@dataclass
class Race:
    about: str
    work: Any
    judge: Callable[[Any], Verdict]
    ours: Entrant
    peers: dict[str, Entrant]
    trial: Any = None  # a part of `work` to warm up on and to estimate slow peers from
    calls: int = 1  # times are divided by this
    memory_limit: float | None = None
    in_process: bool = True  # otherwise our memory says nothing
    venue: Callable[[Any], contextlib.AbstractContextManager] = contextlib.nullcontext


class Workload(NamedTuple):
    """A race, set up from a `Data`, and its targets for the peer's time over ours."""

    set_up: Callable[[Any], Race]
    required: float | None = None
    aim: float | None = None
    allowance: float = 0  # seconds of ours that the required ratio does not count


@dataclass
class Result:
    name: str
    times: list[float] = field(default_factory=list)
    verdict: Verdict | None = None
    memory: int | None = None
    estimate: float | None = None
    absence: str | None = None

    @property
    def seconds(self):
        return min(self.times)


class Outcome(NamedTuple):
    ours: Result
    peers: list[Result]

    @property
    def best(self):
        """The fastest accurate peer, if there is one."""
        accurate = [peer for peer in self.peers if peer.verdict and peer.verdict.accurate]
        return min(accurate, key=lambda peer: peer.seconds, default=None)

    def is_hopeless(self, seconds):
        return self.best is not None and seconds > HOPELESS * self.best.seconds


def repeated(function, calls):
    """For something too quick to time once."""

    def run(work):
        for _ in range(calls):
            answer = function(work)
        return answer

    return run


def _status(key):
    return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@contextlib.contextmanager
def _watching_memory(result):
    """Record how far the resident set rises, which also sees what C code allocates."""
    if sys.platform != "linux":
        yield
        return
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _status("VmRSS")
    yield
    result.memory = max(0, _status("VmHWM") - before)


def _timed(function, work):
    time.sleep(PAUSE)
    start = time.perf_counter()
    answer = function(work)
    return time.perf_counter() - start, answer


def _first_run(race, work, entrant, result, outcome):
    function = entrant()
    if race.trial is not None:
        estimate = _timed(function, race.trial)[0] * len(work) / len(race.trial)
        # The trial is cold and small, so it may only rule out a run that would be long.
        if estimate > MOST_SECONDS and outcome.is_hopeless(estimate):
            result.estimate = estimate
            return None
    with _watching_memory(result) if race.in_process else contextlib.nullcontext():
        seconds, answer = _timed(function, work)
    result.times.append(seconds)
    result.verdict = race.judge(answer)
    return function


def _deserves_another_run(race, result, outcome):
    runs = len(result.times)
    cold = result.seconds < COLD_SECONDS or not race.in_process  # workers import on first use
    if runs == 1 and (cold or result is outcome.ours):
        return True
    in_the_running = result is outcome.ours or (
        result.verdict.accurate and not outcome.is_hopeless(result.seconds)
    )
    return in_the_running and runs * result.seconds < MOST_SECONDS


def run(race, *, others=True, repeat=True):
    """Time ours and the peers in turns, so that a busy moment does not fall on one alone."""
    outcome = Outcome(Result(OURS), [])
    with race.venue(race.work) as work:
        running = [(outcome.ours, _first_run(race, work, race.ours, outcome.ours, outcome))]
        for name, entrant in race.peers.items():
            if not (others or name.startswith(OURS)):
                continue
            peer = Result(name)
            outcome.peers.append(peer)
            try:
                if function := _first_run(race, work, entrant, peer, outcome):
                    running.append((peer, function))
            except ModuleNotFoundError:
                peer.absence = "missing"
            except Exception as error:
                peer.absence = f"failed with {type(error).__name__}"
                print(f"{name}: {error!r}", file=sys.stderr)

        last = None
        for _ in range(MOST_RUNS - 1 if repeat else 0):
            for result, function in running:
                if _deserves_another_run(race, result, outcome):
                    seconds, answer = _timed(function, work)
                    result.times.append(seconds)
                    if result is outcome.ours:
                        last = answer
        # A later search may take another path than the first, once the index is built.
        if last is not None and outcome.ours.verdict.exact:
            outcome.ours.verdict = race.judge(last)
    return outcome


def meets(workload, race, outcome):
    """Whether the row's time, error and memory are all as required."""
    ours, best = outcome.ours, outcome.best
    slow = (
        best is not None
        and workload.required is not None
        and (ours.seconds - workload.allowance) * workload.required > best.seconds
    )
    large = (ours.memory or 0) > (race.memory_limit or math.inf)
    return ours.verdict.exact and not slow and not large

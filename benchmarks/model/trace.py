"""Running a job's tasks on the calling thread, and timing each step by that thread's CPU clock."""

import contextlib
import sys
import threading
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

from . import schedule

START, END = "the start", "the end"
_FINISHED = object()


class Region(NamedTuple):
    """One call of `run_tasks` that would use several threads."""

    site: str
    threads: int
    seconds: float  # of all its steps
    span: float  # on its threads


class Stretch(NamedTuple):
    """The time between two regions."""

    after: str
    before: str
    seconds: float


def _site(frame, task):
    path = Path(frame.f_code.co_filename).as_posix().rpartition("/eigenspace/")[2]
    return f"{path}:{frame.f_lineno} ({getattr(task, '__name__', 'task')})"


def _replace_everywhere(old, new):
    """Modules import `run_tasks` by name."""
    for name, module in list(sys.modules.items()):
        if name.startswith("eigenspace") and vars(module).get("run_tasks") is old:
            module.run_tasks = new


class Trace:
    """The regions and stretches of one run. Each region runs in the context `around(site)`."""

    def __init__(self, clock=time.thread_time, around=contextlib.nullcontext):
        from eigenspace._base import threads

        self.regions = []
        self.stretches = []
        self._inside = False
        self._around = around
        self._clock = clock
        self._real = threads.run_tasks
        self._since = 0.0

    @property
    def seconds(self):
        return sum(part.seconds for part in [*self.regions, *self.stretches])

    @contextlib.contextmanager
    def recording(self):
        stand_in = self._run_tasks
        _replace_everywhere(self._real, stand_in)
        try:
            self._since = self._clock()
            yield
            self._end_stretch(END, self._clock())
        finally:
            _replace_everywhere(stand_in, self._real)

    def _end_stretch(self, site, now):
        after = self.regions[-1].site if self.regions else START
        self.stretches.append(Stretch(after, site, now - self._since))

    def _run_tasks(self, task, items, threads):
        if threads <= 1 or len(items) <= 1 or self._inside:
            self._real(task, items, 1)
            return
        now = self._clock()  # What follows, up to the tasks, is the model's time and not the job's.
        from eigenspace._base.execution import OneThread, current
        from eigenspace._kernels.pca.tridiagonal import Reduction
        from eigenspace._kernels.team import Team

        site = _site(sys._getframe(1), task)
        self._end_stretch(site, now)
        threads = min(threads, len(items))
        is_team = isinstance(items[0], Team)  # With no helpers, its leader does every part.
        reduces = isinstance(items[0], Reduction)
        rows = items[0].left if reduces else 0
        self._inside = True
        with OneThread(current().on_progress, threading.Event()), self._around(site):
            tasks = self._time_steps(task, items[:1] if is_team else items)
        self._inside = False
        seconds = sum(map(sum, tasks))
        if reduces:
            span = schedule.reduction_span(seconds, rows, items[0].left, threads)
        elif is_team:
            span = schedule.lanczos_span(seconds, items[0].parts, items[0].length, threads)
        else:
            span = schedule.makespan(tasks, threads)
        self.regions.append(Region(site, threads, seconds, span))
        self._since = self._clock()

    def _time_steps(self, task, items):
        """For each item the times of its steps, which take turns as they would on threads."""

        def steps(item):
            yield from task(item) or ()

        tasks = [[] for _ in items]
        queue = deque(zip(map(steps, items), tasks, strict=True))
        while queue:
            running, times = queue.popleft()
            start = self._clock()
            if next(running, _FINISHED) is not _FINISHED:  # as cheaply as `run_tasks` does it
                queue.append((running, times))
            times.append(self._clock() - start)
        return tasks

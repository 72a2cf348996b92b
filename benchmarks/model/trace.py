"""Running a job's tasks on the calling thread, and timing each step by that thread's CPU clock."""

import contextlib
import statistics
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from . import schedule

START, END = "the start", "the end"
_FINISHED = object()


class Region(NamedTuple):
    """One call of `run_tasks` that would use several threads."""

    site: str
    threads: int
    tasks: list  # for each, the seconds of its steps
    schedule: Callable[[list, int], float]  # from those and the threads to the span

    @property
    def seconds(self):
        return sum(map(sum, self.tasks))

    @property
    def span(self):
        """The time on its threads."""
        return self.schedule(self.tasks, self.threads)


class Stretch(NamedTuple):
    """The time between two regions."""

    after: str
    before: str
    seconds: float


def _site(frame, task):
    path = Path(frame.f_code.co_filename).as_posix().rpartition("/eigenspace/")[2]
    return f"{path}:{frame.f_lineno} ({getattr(task, '__name__', 'task')})"


def _of_team(span, *sizes):
    """The schedule of a kernel call that a team would share."""
    return lambda tasks, threads: span(tasks[0][0], *sizes, threads)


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

    @property
    def outline(self):
        """What two runs have in common if they took the same steps."""
        return [(region.site, [len(steps) for steps in region.tasks]) for region in self.regions]

    def take_medians(self, runs):
        """Give each step and stretch its median time in those runs, which have this outline.

        A region waits for its slowest task, so in one run it would count the machine's noise.
        """
        for number, region in enumerate(self.regions):
            tasks = zip(*(run.regions[number].tasks for run in runs), strict=True)
            medians = [list(map(statistics.median, zip(*task, strict=True))) for task in tasks]
            self.regions[number] = region._replace(tasks=medians)
        for number, stretch in enumerate(self.stretches):
            seconds = statistics.median(run.stretches[number].seconds for run in runs)
            self.stretches[number] = stretch._replace(seconds=seconds)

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
        if reduces:
            span = _of_team(schedule.reduction_span, rows, items[0].left)
        elif is_team:
            span = _of_team(schedule.lanczos_span, items[0].parts, items[0].length)
        else:
            span = schedule.makespan
        self.regions.append(Region(site, threads, tasks, span))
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

"""The execution context: what a public call says about threads, progress and cancellation.

An estimator's method opens one with `with Execution(self.n_jobs):`. Everything below reads it, on
whichever thread it runs, so no function passes a thread count or a progress callback along.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any


class CancelledError(Exception):
    """Unwinds a step whose job has failed on another thread."""


class Execution:
    """Threads, progress and cancellation for the code inside a `with` block.

    A new context starts from nothing but `n_jobs`, so `Execution(1)` also silences the bar.
    """

    __slots__ = ("_token", "cancelled", "n_jobs", "on_progress")

    def __init__(
        self,
        n_jobs: int | None,
        on_progress: Callable[[int], object] | None = None,
        cancelled: threading.Event | None = None,
    ) -> None:
        self.n_jobs, self.on_progress, self.cancelled = n_jobs, on_progress, cancelled

    def __enter__(self) -> None:
        self._token = _current.set(self)

    def __exit__(self, *_: Any) -> None:
        _current.reset(self._token)


_current = ContextVar("execution", default=Execution(None))  # noqa: B039 (it is never changed)
current = _current.get


def advance(done: int) -> None:
    """Report that so many more rows are done."""
    if (on_progress := current().on_progress) is not None:
        on_progress(done)


def checkpoint() -> None:
    """Let Ctrl-C, or a failure on another thread, end a step whose length cannot be foreseen."""
    if (cancelled := current().cancelled) is not None and cancelled.is_set():
        raise CancelledError


def unreported() -> Execution:
    """The present context without its progress bar, for work that the bar does not count."""
    return Execution(current().n_jobs, None, current().cancelled)


def reporting(
    n_jobs: int | None, shown: bool, total: int | None, label: str, unit: str = "rows"
) -> contextlib.AbstractContextManager[None]:
    """A context in which `advance` moves a tqdm bar, if that is to be `shown`."""
    return _with_bar(n_jobs, total, label, unit) if shown else Execution(n_jobs)


@contextlib.contextmanager
def _with_bar(n_jobs: int | None, total: int | None, label: str, unit: str) -> Iterator[None]:
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install tqdm") from error

    lock = threading.Lock()  # Workers report at once, and tqdm does not guard its counter.
    with tqdm(total=total, desc=label, unit=f" {unit}") as bar:

        def update(done: int) -> None:
            with lock:
                bar.update(done)

        with Execution(n_jobs, update):
            yield

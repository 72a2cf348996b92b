"""The execution context: what a public call says about threads, progress and cancellation.

An estimator's method opens one with `with Execution(self.n_jobs):`. Everything below reads it, on
whichever thread it runs, so no function passes a thread count or a progress callback along.
The context also holds BLAS and LAPACK to an `n_jobs` that is given.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar, Token
from typing import Any

from . import blas
from .cores import cores_asked

# A call on no more rows may be over in microseconds, so limiting BLAS would show in its time.
_FEW_ROWS = 16


class CancelledError(Exception):
    """Unwinds a step whose job has failed on another thread."""


class Execution:
    """Threads, progress and cancellation for the code inside a `with` block.

    A new context starts from nothing but `n_jobs`, so `Execution(1)` also silences the bar.

    The outermost is a public call's, and only its `n_jobs` limits BLAS: the others share out its
    threads. If it is told of only a few `rows`, it waits until `threads_for` is asked about real
    work, as when one query sets off the building of an index.
    """

    __slots__ = ("_holds_blas", "_rows", "_token", "cancelled", "n_jobs", "on_progress")

    def __init__(
        self,
        n_jobs: int | None,
        on_progress: Callable[[int], object] | None = None,
        cancelled: threading.Event | None = None,
        rows: int | None = None,
    ) -> None:
        self.n_jobs = n_jobs
        self.on_progress = on_progress
        self.cancelled = cancelled
        self._rows = rows
        self._holds_blas = False

    def __enter__(self) -> None:
        self._token = _current.set(self)
        if self.n_jobs is not None and (self._rows is None or self._rows > _FEW_ROWS):
            try:
                if self._token.old_value is Token.MISSING:
                    self.limit_blas()
            except BaseException:
                self.__exit__()
                raise

    def __exit__(self, *_: Any) -> None:
        _current.reset(self._token)
        if self._holds_blas:
            self._holds_blas = False
            blas.release(self)

    def limit_blas(self) -> None:
        """Hold BLAS to the `n_jobs` of the public call that this is part of, until that ends."""
        if self.n_jobs is None or self._holds_blas:
            return
        outer = self._token.old_value
        if outer is not Token.MISSING:
            outer.limit_blas()
            return
        self._holds_blas = True
        blas.hold(self, cores_asked(self.n_jobs))


class OneThread(Execution):
    """The context of a task that runs beside others, on our workers or on Dask's.

    Nobody asked for its one thread, so it leaves BLAS as it is.
    """

    __slots__ = ()

    def __init__(
        self,
        on_progress: Callable[[int], object] | None = None,
        cancelled: threading.Event | None = None,
    ) -> None:
        super().__init__(1, on_progress, cancelled)

    def limit_blas(self) -> None:
        pass


_NONE_OPEN = Execution(None)
_current = ContextVar("execution", default=_NONE_OPEN)
current = _current.get


def is_open() -> bool:
    """Whether the public call has said how many threads it may use."""
    return current() is not _NONE_OPEN


def advance(done: int) -> None:
    """Report that so many more rows are done."""
    if (on_progress := current().on_progress) is not None:
        on_progress(done)


def checkpoint() -> None:
    """Let Ctrl-C, or a failure on another thread, end a step whose length cannot be foreseen."""
    cancelled = current().cancelled
    if cancelled is not None and cancelled.is_set():
        raise CancelledError


def unreported() -> Execution:
    """The present context without its progress bar, for work that the bar does not count."""
    return Execution(current().n_jobs, None, current().cancelled)


def reporting(
    n_jobs: int | None, shown: bool, total: int | None, label: str, unit: str = "rows"
) -> contextlib.AbstractContextManager[None]:
    """A context in which `advance` moves a tqdm bar, if that is to be `shown`."""
    return _with_bar(n_jobs, total, label, unit) if shown else Execution(n_jobs, rows=total)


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

"""Progress bars, drawn by tqdm."""

import contextlib
import threading
from collections.abc import Iterator

from .types import Tick

_SILENT = contextlib.nullcontext()


def progress_bar(
    shown: bool, total: int | None, label: str, unit: str = "rows"
) -> contextlib.AbstractContextManager[Tick | None]:
    """A context that gives the function advancing a bar, or None if the bar is not `shown`."""
    return _bar(total, label, unit) if shown else _SILENT


@contextlib.contextmanager
def _bar(total: int | None, label: str, unit: str) -> Iterator[Tick]:
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install tqdm") from error

    lock = threading.Lock()  # Workers tick at once, and tqdm does not guard its counter.
    with tqdm(total=total, desc=label, unit=f" {unit}") as bar:

        def tick(done: int) -> None:
            with lock:
                bar.update(done)

        yield tick

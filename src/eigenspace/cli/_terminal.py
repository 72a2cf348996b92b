"""What the commands show: tables, one-line complaints and progress."""

import contextlib
import importlib.util
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._base.execution import reporting


class Report(NamedTuple):
    """A command's result, for `--json` and for people."""

    data: Any
    text: str


def say(text: str) -> None:
    """Print `text`, escaping what the terminal's encoding cannot show."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def complain(kind: str, problem: object) -> None:
    """Print `problem` on one line of the standard error."""
    if isinstance(problem, OSError) and problem.filename:
        problem = f"{problem.filename}: {problem.strerror}"
    message = " ".join(str(problem).splitlines()) or type(problem).__name__
    print(f"eigenspace: {kind}: {message}", file=sys.stderr)


def table(rows: Sequence[Sequence[str]], alignment: str) -> str:
    """`rows` in columns, each aligned by its character of `alignment`, `<` or `>`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(alignment, widths, strict=True))
    return "\n".join(layout.format(*row).rstrip() for row in rows)


def accuracy_cells(right: int, tested: int) -> list[str]:
    """A count of right answers, and its share."""
    return [f"{right} of {tested}", f"{right / tested:.1%}"]


def progress(total: int, label: str, unit: str) -> contextlib.AbstractContextManager[None]:
    """A context with a progress bar, if someone is watching and tqdm is installed."""
    shown = sys.stderr.isatty() and importlib.util.find_spec("tqdm") is not None
    return reporting(None, shown, total, label, unit)

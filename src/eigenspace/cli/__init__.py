"""The `eigenspace` command.

_arguments   the parser, which picks the function to run
_demo        `eigenspace demo`
_faces       `eigenspace faces train`, `identify` and `evaluate`
_figures     `--figures`
_terminal    tables, complaints and progress bars
"""

import json
import os
import sys
import warnings
from collections.abc import Sequence

from ._arguments import build_parser
from ._terminal import complain, say

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv` (by default the process's own) and return its exit status."""
    options = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: complain("warning", message)
            report = options.run(options)
        say(json.dumps(report.data, indent=2, default=str) if options.json else report.text)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would report that again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        complain("error", error)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0

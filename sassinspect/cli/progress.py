"""A line on stderr that shows how far long work has come. Only a terminal gets it."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sassinspect.model.progress import Progress
from sassinspect.render.text.terminal import printable

_QUIET_SECONDS = 0.7
_INTERVAL_SECONDS = 0.1
_BAR = 20
_CLEAR = "\r\x1b[K"


@contextmanager
def progress_line() -> Iterator[Progress]:
    """Gives a function of what is being done, how much of it, and the total. A total of 0 clears the line."""
    due = time.monotonic() + _QUIET_SECONDS
    interactive = sys.stderr.isatty()
    shown = False

    def report(what: str, done: int, total: int) -> None:
        nonlocal due, shown
        if total <= 0:
            clear()
        elif interactive and (now := time.monotonic()) >= due:
            due, shown = now + _INTERVAL_SECONDS, True
            share = min(done / total, 1)
            sys.stderr.write(
                f"{_CLEAR}[{'#' * int(share * _BAR):{_BAR}}] {share:4.0%} {printable(what)[:48]}"
            )
            sys.stderr.flush()

    def clear() -> None:
        nonlocal shown
        if shown:
            shown = False
            sys.stderr.write(_CLEAR)
            sys.stderr.flush()

    try:
        yield report
    finally:
        clear()

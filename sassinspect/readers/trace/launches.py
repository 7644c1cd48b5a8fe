"""What the readers of traces share: the ranges around a moment, and ways to keep a million launches small."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

Value = TypeVar("Value")

#: For the `metrics` and `rounded` of all launches, in place of two dicts each.
NOTHING: Mapping[str, Any] = MappingProxyType({})
#: How the outermost range of PyTorch's backward pass begins. That runs on a thread of its own, while the
#: thread that called `backward()` waits inside the user's ranges.
BACKWARD = "autograd::engine::evaluate_function"

_DEEPEST = 256
_RELEASE = re.compile(r"\d{1,6}(?:\.\d{1,6})*", re.ASCII)


def shared() -> Callable[[Value], Value]:
    """A function that gives one object for all equal values."""
    seen: dict[Any, Any] = {}
    return lambda value: seen.setdefault(value, value)


def release_of(version: str) -> tuple[int, ...]:
    """(2, 11, 0) for "2.11.0+cu130"."""
    found = _RELEASE.match(version)
    return tuple(map(int, found[0].split("."))) if found else ()


def enclosing(starts: ArrayLike, ends: ArrayLike, times: Sequence[float]) -> list[tuple[int, ...]]:
    """For each time, the positions of the spans that hold it, outermost first. Spans need not nest."""
    start, end, moments = (np.asarray(each, np.float64) for each in (starts, ends, times))
    order = np.argsort(moments, kind="stable")
    # A span holds a run of the sorted moments, and most hold none.
    first = np.searchsorted(moments[order], start, "left")
    stop = np.searchsorted(moments[order], end, "right")
    spans = np.flatnonzero(first < stop)
    spans = spans[np.lexsort((-end[spans], start[spans]))]
    pending = zip(first[spans].tolist(), stop[spans].tolist(), spans.tolist(), strict=True)
    coming = next(pending, None)
    found: list[tuple[int, ...]] = [()] * len(moments)
    stops: dict[int, int] = {}  # of the open spans, in their order
    current: tuple[int, ...] = ()
    changes_at = 0
    for rank, moment in enumerate(order.tolist()):
        if rank >= changes_at:
            stops = {span: last for span, last in stops.items() if last > rank}
            while coming and coming[0] <= rank:
                if len(stops) < _DEEPEST:
                    stops[coming[2]] = coming[1]
                coming = next(pending, None)
            current = tuple(stops)
            changes_at = min([coming[0] if coming else len(moments), *stops.values()])
        found[moment] = current
    return found


def of_caller(others: Iterable[tuple[Value, ...]]) -> tuple[Value, ...]:
    """The ranges around a backward pass, given those of each thread that is not running one."""
    busy = [ranges for ranges in others if ranges]
    return busy[0] if len(busy) == 1 else ()

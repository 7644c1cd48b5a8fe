"""Finds the ranges and operators that were open on a thread when it launched a kernel."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

_Times = NDArray[np.float64]

_DEEPEST = 256
_MOST_CALLERS = 32

#: A process and a thread of it. With None for the thread, the whole process.
Thread = tuple[Hashable, Hashable]
#: A thread and a time. None where it is not known.
Moment = tuple[Thread, float] | None


class Spans:
    """Stretches of time on many threads, each known by its position in the order of adding."""

    def __init__(self) -> None:
        self.starts, self.ends = array("d"), array("d")
        self.threads: defaultdict[Thread, array[int]] = defaultdict(lambda: array("q"))

    def add(self, thread: Thread, start: float, end: float) -> None:
        self.threads[thread].append(len(self.starts))
        self.starts.append(start)
        self.ends.append(end)

    def around(self, moments: Sequence[Moment]) -> list[tuple[int, ...]]:
        """For each moment, the spans of its thread that hold it, outermost first."""
        if not self.threads:
            return [()] * len(moments)
        by_thread: defaultdict[Thread, list[tuple[int, float]]] = defaultdict(list)
        for number, moment in enumerate(moments):
            if moment and moment[0] in self.threads:
                by_thread[moment[0]].append((number, moment[1]))
        found: list[tuple[int, ...]] = [()] * len(moments)
        starts, ends = np.asarray(self.starts), np.asarray(self.ends)
        for thread, asked in by_thread.items():
            own = np.asarray(self.threads[thread])
            stacks = _enclosing(
                own, starts[own], ends[own], np.array([time for _, time in asked], np.float64)
            )
            for (number, _), stack in zip(asked, stacks, strict=True):
                found[number] = stack
        return found

    def elsewhere(self, moments: Sequence[Moment]) -> list[list[tuple[int, ...]]]:
        """For each moment, the same for every other thread of its process that is inside a span."""
        siblings: defaultdict[Hashable, list[Thread]] = defaultdict(list)
        for thread in self.threads:
            if thread[1] is not None:
                siblings[thread[0]].append(thread)
        asked = [
            (number, (other, moment[1]))
            for number, moment in enumerate(moments)
            if moment and len(others := siblings[moment[0][0]]) <= _MOST_CALLERS
            for other in others
            if other != moment[0]
        ]
        found: list[list[tuple[int, ...]]] = [[] for _ in moments]
        for (number, _), stack in zip(asked, self.around([moment for _, moment in asked]), strict=True):
            if stack:
                found[number].append(stack)
        return found


def _enclosing(
    names: NDArray[np.int64], start: _Times, end: _Times, moments: _Times
) -> list[tuple[int, ...]]:
    """The spans need not nest."""
    order = np.argsort(moments, kind="stable")
    # A span holds a run of the sorted moments, and most hold none.
    first = np.searchsorted(moments[order], start, "left")
    stop = np.searchsorted(moments[order], end, "right")
    spans = np.flatnonzero(first < stop)
    spans = spans[np.lexsort((-end[spans], start[spans]))]
    pending = zip(first[spans].tolist(), stop[spans].tolist(), names[spans].tolist(), strict=True)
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

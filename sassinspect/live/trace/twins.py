"""Gives the calls during which no operators were recorded those of their twins in other steps.

A call's twins are the recorded calls that do the same among the same neighbours on its thread, so no step
needs to be marked or found. The operators' names need only a few neighbours with the same kernels. Their
sizes need far more, since one kernel and grid serve many sizes: dozens of calls on both sides must have the
same kernels, grids, blocks and bytes, and the kernel must take about as long as its twins did. In either case
at least two twins must agree, and none may differ. What fails these tests is left out, so a step whose shapes
vary gets names without sizes.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassinspect.live.trace.activity import Call, OperatorCall
from sassinspect.live.trace.contexts import UNKNOWN, Numbers, after, agreed, around, before, numbered
from sassinspect.model.timeline import WAITS, CallKind, TransferKind
from sassinspect.readers.trace import stored
from sassinspect.readers.trace.host_calls import call_kind

_NEAR = 4  # calls on each side, the call itself among them
_FAR = (32, 256)
#: How far a kernel's time may be from its twins': a factor for the clock, and nanoseconds for cold caches.
_TIME_FACTOR, _TIME_SLACK = 1.25, 2000
#: The arguments that twins must agree on, in groups that stand or fall together. Often only a scalar varies.
_GROUPS = (("sizes", "types"), ("strides",), ("scalars",))


class _Place(NamedTuple):
    """Where a call is among its operators."""

    names: tuple[str, ...]  # outermost first
    with_previous: int  # how many of these operators also hold the previous call
    with_next: int


@dataclass(slots=True)
class _Open:
    """An operator's call that is being put together."""

    call: OperatorCall
    is_whole: bool  # whether its first call was found
    arguments: stored.Operator | None = None  # what all its calls so far say


def lend_operators(calls: Sequence[Call]) -> int:
    """Fill in `operators` for the calls of one process that lack them, where their twins leave no doubt.

    Return the number of launches for which they do leave the sizes in doubt.
    """
    # Allocations come at irregular times, and so do the calls that a program makes outside any operator.
    apis = {call.api for call in calls if call.operators and call_kind(call.api) is not CallKind.ALLOCATE}
    threads: defaultdict[int, list[Call]] = defaultdict(list)
    for call in calls:
        if call.api in apis:
            threads[call.thread].append(call)
    numbers = count(calls[-1].position + 1 if calls else 0)  # a recorded call has its position in the log
    in_doubt = 0
    for own in threads.values():
        if not all(call.burst == 1 for call in own):
            thread = _Thread(own)
            thread.lend(numbers)
            in_doubt += thread.launches_in_doubt()
    return in_doubt


class _Thread:
    def __init__(self, calls: list[Call]) -> None:
        self._calls = calls
        self._kinds = numbered((call.api, call.symbol, call.transfer) for call in calls)
        self._twins = self._with_whole_stacks()
        table: dict[Hashable, int] = {}
        places = np.full(len(calls), UNKNOWN, np.int64)
        places[self._twins] = numbered(map(self._place_of, self._twins), table)
        self._distinct_places: list[Any] = list(table)
        contexts = [context(self._kinds, far) for far in _FAR for context in (around, before, after)]
        self._places = agreed([around(self._kinds, _NEAR), *contexts], places)
        self._distinct_arguments: list[list[Any]] = []
        # Reading a result back says nothing of shapes, and a program may do it in only some of its steps.
        self._tells_shapes = [
            call.transfer is not TransferKind.TO_HOST and call_kind(call.api) not in WAITS for call in calls
        ]
        self._arguments = self._agreed_arguments()

    def _with_whole_stacks(self) -> list[int]:
        """Return the positions of the calls whose operators were all recorded.

        Recording may start inside an operator, which is then missed until it ends. So a burst counts only
        from its first call that has as many operators around it as any call with the same neighbours.
        """
        near = around(self._kinds, _NEAR).tolist()
        recorded = [(at, call) for at, call in enumerate(self._calls) if call.burst]
        depths: defaultdict[int, list[int]] = defaultdict(list)
        for at, call in recorded:
            depths[near[at]].append(len(call.operators))
        deepest = {context: max(found) for context, found in depths.items() if len(found) > 1}
        positions, counting = [], 0
        for at, call in recorded:
            if call.operators and len(call.operators) == deepest.get(near[at]):
                counting = call.burst
            if call.burst == counting:
                positions.append(at)
        return positions

    def _place_of(self, at: int) -> _Place:
        own = self._calls[at].operators

        def shared_with(other: int) -> int:
            theirs = self._calls[other].operators if 0 <= other < len(self._calls) else ()
            return len(list(takewhile(lambda pair: pair[0] is pair[1], zip(own, theirs, strict=False))))

        return _Place(tuple(each.operator.name for each in own), shared_with(at - 1), shared_with(at + 1))

    def _agreed_arguments(self) -> Numbers:
        """Return, for each call and each of _GROUPS, a position in `_distinct_arguments`, or UNKNOWN."""
        chosen = np.flatnonzero(self._tells_shapes)
        calls = [self._calls[at] for at in chosen.tolist()]
        geometry = numbered((call.api, call.symbol, call.transfer, call.shape, call.size) for call in calls)
        contexts = [around(geometry, far) for far in _FAR]
        sites = self._kinds[chosen] * (len(self._distinct_places) + 1) + self._places[chosen]
        twins = np.flatnonzero(np.isin(chosen, self._twins))
        result = np.full((len(self._calls), len(_GROUPS)), UNKNOWN, np.int64)
        for column, fields in enumerate(_GROUPS):
            table: dict[Hashable, int] = {}
            values = np.full(len(calls), UNKNOWN, np.int64)
            values[twins] = numbered((_values(calls[at], fields) for at in twins.tolist()), table)
            result[chosen, column] = agreed(contexts, values, sites)
            self._distinct_arguments.append(list(table))
        work = numbered(zip(geometry.tolist(), result[chosen, 0].tolist(), strict=True))
        durations = np.array([call.duration for call in calls], np.float64)
        result[chosen[_has_another_time(work, durations, twins)]] = UNKNOWN
        return result

    def lend(self, numbers: Iterator[int]) -> None:
        operators_of, named = cache(self._operators_of), cache(stored.Operator)
        twins, opened = set(self._twins), list[_Open]()
        previous = nowhere = _Place((), 0, 0)

        def close(kept: int) -> None:
            """End the open operators but for the outermost `kept`. A partial one gets no arguments."""
            while len(opened) > kept:
                last = opened.pop()
                if last.is_whole and last.arguments and len(opened) >= previous.with_next:
                    last.call.operator = last.arguments

        rows = zip(self._calls, self._places.tolist(), self._arguments.tolist(), strict=True)
        for at, (call, number, arguments) in enumerate(rows):
            borrows = number != UNKNOWN and not call.operators and at not in twins
            place = self._distinct_places[number] if borrows else nowhere
            shared = place.with_previous
            goes_on = previous.with_next == shared and previous.names[:shared] == place.names[:shared]
            close(shared if goes_on else 0)
            previous = place
            if not place.names:
                continue
            for depth in range(len(opened), len(place.names)):
                opened.append(_Open(OperatorCall(named(place.names[depth]), next(numbers)), depth >= shared))
            if self._tells_shapes[at]:
                for each, operator in zip(opened, operators_of(number, *arguments), strict=True):
                    each.arguments = _common(each.arguments or operator, operator)
            call.operators, call.is_borrowed = tuple([each.call for each in opened]), True
        close(0)

    def launches_in_doubt(self) -> int:
        doubtful = np.flatnonzero((self._places == UNKNOWN) | (self._arguments[:, 0] == UNKNOWN))
        return sum(bool(self._calls[at].symbol) and not self._calls[at].burst for at in doubtful.tolist())

    def _operators_of(self, place: int, *arguments: int) -> tuple[stored.Operator, ...]:
        names = self._distinct_places[place].names
        known: list[dict[str, Any]] = [{} for _ in names]
        for fields, distinct, number in zip(_GROUPS, self._distinct_arguments, arguments, strict=True):
            if number != UNKNOWN and tuple(name for name, *_ in distinct[number]) == names:
                for each, (_, *values) in zip(known, distinct[number], strict=True):
                    each.update(zip(fields, values, strict=True))
        pairs = zip(names, known, strict=True)
        return tuple(stored.Operator(name, **(each if each.get("sizes") else {})) for name, each in pairs)


def _has_another_time(work: Numbers, durations: NDArray[np.float64], twins: Numbers) -> NDArray[np.bool_]:
    """Return which calls took too long or too short to have done the work of the twins with their number.

    That shows a size which no grid depends on, such as the length that attention loops over. A time that is
    not known is NaN, and shows nothing.
    """
    shortest, longest = np.full((2, len(work)), np.nan)
    np.fmin.at(shortest, work[twins], durations[twins])
    np.fmax.at(longest, work[twins], durations[twins])
    differs: NDArray[np.bool_] = durations < shortest[work] / _TIME_FACTOR - _TIME_SLACK
    differs |= durations > longest[work] * _TIME_FACTOR + _TIME_SLACK
    return differs


def _values(call: Call, fields: tuple[str, ...]) -> Hashable:
    operators = (each.operator for each in call.operators)
    return tuple((each.name, *(getattr(each, field) for field in fields)) for each in operators)


def _common(first: stored.Operator, second: stored.Operator) -> stored.Operator:
    """Return the operator with only the arguments that both have alike."""
    if first is second or first == second:
        return first
    if (first.sizes, first.types) != (second.sizes, second.types):
        return stored.Operator(first.name)
    strides = first.strides if first.strides == second.strides else None
    scalars = first.scalars if first.scalars == second.scalars else None
    return stored.Operator(first.name, first.sizes, first.types, strides, scalars)

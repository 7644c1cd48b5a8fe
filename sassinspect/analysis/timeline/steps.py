"""Divides a timeline into steps, and sets aside what belongs to no steady step."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import pairwise
from statistics import mean, median_high, median_low
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassinspect.analysis.timeline.issued import is_in_optimizer, issued_in
from sassinspect.analysis.timeline.lanes import Lane
from sassinspect.analysis.timeline.repeats import repeats_in
from sassinspect.model.launch import Launch
from sassinspect.model.timeline import Tracer

_SLOW = 1.5  # a first step that takes this many times as long as the later ones is warm-up
_STRANGE = 0.1  # and so is one with this share of its kernel time in kernels that the later ones lack
#: A repeat that takes this many times as long as usual holds a pause, as for a checkpoint. The second factor
#: is enough if only one repeat is that long.
_PAUSE, _LONE_PAUSE = 20, 5
_STEPS_FOR_A_PAUSE = 20  # pauses that come more often than once in this many are part of the program's pace
_CUT_SHORT = 0.5  # a last step with a smaller share of the usual launches was cut off, whatever it launched
_MOST_IN_A_LAYER = 100  # launches


class Found(StrEnum):
    """How the steps were told apart."""

    BY_MARKS = "marks"
    BY_REPEATS = "repeats"
    NOT_AT_ALL = "whole"  # the whole timeline is taken as one step


class Aside(StrEnum):
    """Why a launch is in no steady step."""

    LEFT_OVER = "left_over"  # an earlier step, which was not recorded, launched it
    WARM_UP = "warm_up"
    UNLIKE = "unlike"  # its step holds other work too, or the tracer dropped some of its kernels
    AFTER = "after"  # it comes after the last whole step


class Step(NamedTuple):
    """One step. On the GPU it begins where the one before it ended, so the steps lose no idle time."""

    work: NDArray[np.intp]  # positions in the lane, in the order of issue
    start_ns: float
    end_ns: float
    host_start_ns: float | None = None  # of its mark
    host_end_ns: float | None = None
    is_usual: bool = True

    @property
    def wall_ns(self) -> float:
        return self.end_ns - self.start_ns


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps of one process on one GPU."""

    lane: Lane
    found: Found
    steady: Sequence[Step]
    timed: Sequence[Step]  # those of the steady steps whose times can be trusted
    warm_up: int  # the number of whole steps that were set aside as that
    aside: Mapping[Aside, Sequence[Launch]]

    @property
    def wall_ns(self) -> float:
        return mean(step.wall_ns for step in self.timed)

    @cached_property
    def typical(self) -> Step:
        """Return the step of median time, among those that wait for the GPU no more often than most do.

        A replay repeats this step, and with it any wait that the program makes only now and then, as to log.
        """
        waits = [int(self.lane.waits_after[step.work].sum()) for step in self.timed]
        usual = median_high(waits)
        steps = [step for step, count in zip(self.timed, waits, strict=True) if count <= usual]
        wall_ns = median_low(step.wall_ns for step in steps)
        return next(step for step in steps if step.wall_ns == wall_ns)

    @property
    def may_be_layer(self) -> bool:
        """Whether what repeats may be one of a model's identical layers, and not its whole step."""
        if self.found is not Found.BY_REPEATS:
            return False
        launches = self.lane.launches(self.typical.work)
        own = {each.name for each in launches}
        has_last_layers = any(each.name not in own for each in self.aside.get(Aside.AFTER, ()))
        is_like_layer = len(launches) <= _MOST_IN_A_LAYER or has_last_layers
        return is_like_layer and not any(map(is_in_optimizer, launches))


def steps_of(lane: Lane) -> Steps:
    order = lane.issue_order[lane.issue_order >= lane.left_over]
    if steps := list(_marked(lane, order)):
        found = Found.BY_MARKS
    elif steps := list(_repeated(lane, order)):
        found = Found.BY_REPEATS
    else:
        found, steps = Found.NOT_AT_ALL, [_whole(lane, order)]
    if len(steps) > 1 and _is_cut_short(lane, steps):
        steps.pop()
    steps = _complete(lane, [step for step in steps if step.is_usual] or steps)
    warm_up = _count_warm_up(lane, steps)
    steady = steps[warm_up:]
    # The idle time before a step that is not marked is known only if a step like it came before.
    timed = steady[1:] if found is Found.BY_REPEATS and not warm_up and steady[1:] else steady
    if found is Found.BY_REPEATS:
        timed = _without_pauses(timed)
    if lane.timeline.tracer is Tracer.SASSINSPECT:
        timed = [step for step in timed if not has_operators(lane, step)] or timed
    return Steps(lane, found, steady, timed, warm_up, _set_aside(lane, steady))


def _without_pauses(steps: list[Step]) -> list[Step]:
    usual_ns = median_low(step.wall_ns for step in steps)
    unpaused = [step for step in steps if step.wall_ns <= _PAUSE * usual_ns]
    if len(steps) - len(unpaused) > max(len(steps) / _STEPS_FOR_A_PAUSE, 1):
        return steps
    even = [step for step in unpaused if step.wall_ns <= _LONE_PAUSE * usual_ns]
    return even if len(unpaused) - len(even) == 1 and len(unpaused) >= _STEPS_FOR_A_PAUSE else unpaused


def has_operators(lane: Lane, step: Step) -> bool:
    """Return whether the tracer recorded the framework's operators in a step, which slows the host down."""
    if lane.has_calls:
        return bool(lane.follows_operators[step.work].any())
    work = map(lane.work.__getitem__, step.work.tolist())
    return any("op_id" in text for each in work if isinstance(each, Launch) for text in each.ranges)


def _marked(lane: Lane, order: NDArray[np.intp]) -> Iterator[Step]:
    """Yield the marked steps.

    A mark is on the host, so a step's work is what was issued inside it, whenever that ran.
    """
    issued, marks = lane.issue_times[order], lane.own(lane.timeline.steps)
    earlier = [*range(lane.left_over), *order[issued < (marks[0].start_ns if marks else -np.inf)].tolist()]
    end_ns = float(lane.ends[earlier].max(initial=-np.inf))
    for mark, following in zip(marks, [*marks[1:], None], strict=False):
        host_end_ns = following.start_ns if following else mark.end_ns
        first, stop = np.searchsorted(issued, (mark.start_ns, host_end_ns)).tolist()
        work = order[first:stop]
        if any(isinstance(lane.work[at], Launch) for at in work):
            start_ns = max(end_ns, min(mark.start_ns, float(lane.starts[work].min())))
            end_ns = max(host_end_ns, float(lane.ends[work].max()), start_ns)
            yield Step(work, start_ns, end_ns, mark.start_ns, host_end_ns)


def _repeated(lane: Lane, order: NDArray[np.intp]) -> Iterator[Step]:
    issued, ends = issued_in(lane, order), lane.ends[order]
    if not (repeats := repeats_in(issued)):
        return
    end_ns = float(issued.starts[repeats.bounds[0] :].min())
    for (first, stop), is_usual in zip(pairwise(repeats.bounds), repeats.is_usual.tolist(), strict=True):
        start_ns, end_ns = end_ns, max(end_ns, float(ends[first:stop].max()))
        if issued.is_kernel[first:stop].any():
            yield Step(order[first:stop], start_ns, end_ns, is_usual=is_usual)


def _whole(lane: Lane, order: NDArray[np.intp]) -> Step:
    """Return all the work as one step, with the wait for the data of its first kernel."""
    step = Step(order, float(lane.starts[order].min()), float(lane.ends[order].max()))
    waits = lane.own(lane.timeline.loading)
    if lane.left_over or not waits or waits[0].start_ns >= lane.issue_times[order[0]]:
        return step
    return Step(order, waits[0].start_ns, step.end_ns, waits[0].start_ns, step.end_ns)


def _is_cut_short(lane: Lane, steps: Sequence[Step]) -> bool:
    """Return whether the last step is only the beginning of the one before it, or far smaller than usual."""
    usual = median_low(len(each.work) for each in steps[:-1])
    before, last = ([each.name for each in lane.launches(step.work)] for step in steps[-2:])
    is_beginning = len(last) < len(before) and last == before[: len(last)]
    return len(steps[-1].work) < usual * (1 if is_beginning else _CUT_SHORT)


def _complete(lane: Lane, steps: list[Step]) -> list[Step]:
    """Return the steps of which the tracer dropped no kernel, or all if there is none such."""
    calls = lane.timeline.calls or ()
    lost = [call.start_ns for call in calls if call.is_lost and lane.process in (None, call.process)]

    def has_lost(step: Step) -> bool:
        first_ns, last_ns = lane.issue_times[step.work[[0, -1]]]
        return bisect_left(lost, step.host_start_ns or first_ns) < bisect_left(
            lost, step.host_end_ns or last_ns
        )

    return (lost and [step for step in steps if not has_lost(step)]) or steps


def _count_warm_up(lane: Lane, steps: Sequence[Step]) -> int:
    """Return how many of the first steps are unlike the later half: far slower, or with other kernels."""
    later = steps[len(steps) // 2 :]
    usual_ns = median_low(step.wall_ns for step in later)
    known = {name for step in later[:8] for name in _kernel_times(lane, step)}

    def is_unlike(step: Step) -> bool:
        times = _kernel_times(lane, step)
        strange_ns = sum(ns for name, ns in times.items() if name not in known)
        return step.wall_ns > _SLOW * usual_ns or strange_ns > _STRANGE * times.total()

    earlier = steps[: len(steps) // 2]
    return next((count for count, step in enumerate(earlier) if not is_unlike(step)), len(earlier))


def _kernel_times(lane: Lane, step: Step) -> Counter[str]:
    times: Counter[str] = Counter()
    for each in lane.launches(step.work):
        times[each.name] += round(each.duration_ns or 0)
    return times


def _set_aside(lane: Lane, steady: Sequence[Step]) -> dict[Aside, list[Launch]]:
    is_aside = np.ones(len(lane.work), bool)
    for step in steady:
        is_aside[step.work] = False
    first_ns, last_ns = (lane.issue_times[step.work[0]] for step in (steady[0], steady[-1]))

    def reason(at: int) -> Aside:
        if at < lane.left_over:
            return Aside.LEFT_OVER
        if lane.issue_times[at] > last_ns:
            return Aside.AFTER
        return Aside.UNLIKE if lane.issue_times[at] > first_ns else Aside.WARM_UP

    aside: dict[Aside, list[Launch]] = {}
    for at in np.flatnonzero(is_aside).tolist():
        if isinstance(launch := lane.work[at], Launch):
            aside.setdefault(reason(at), []).append(launch)
    return aside

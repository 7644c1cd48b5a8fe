"""Puts a timeline in order: for each process and GPU, the work that it ran and the calls that issued it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sassinspect.model.launch import Launch
from sassinspect.model.program import Program
from sassinspect.model.timeline import WAITS, HostCall, Span, Timeline, Transfer

Work = Launch | Transfer
Times = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Lane:
    """What one process ran on one GPU, in order of start. Only work whose times are known is in it."""

    timeline: Timeline
    process: int | None
    gpu: int | None
    work: Sequence[Work]
    #: JAX waits for a callback from the GPU, and not in a call of CUDA. Its other threads make the waits that
    #: a trace shows, and those hold no step up.
    hides_waits: bool = False

    @cached_property
    def starts(self) -> Times:
        return np.array([each.start_ns for each in self.work], np.float64)

    @cached_property
    def ends(self) -> Times:
        return self.starts + np.array([each.duration_ns for each in self.work], np.float64)

    @cached_property
    def has_calls(self) -> bool:
        return any(each.call for each in self.work)

    @cached_property
    def left_over(self) -> int:
        """Return how much of the first work was launched before the recording began.

        Such work has neither a call nor an operator, and runs before any that has.
        """
        own = (
            at
            for at, each in enumerate(self.work)
            if each.call or (isinstance(each, Launch) and each.operators)
        )
        return next(own) if self.has_calls else 0

    @cached_property
    def issue_times(self) -> Times:
        """Return when the host issued each piece of work.

        One whose call is missing follows the one before.
        """
        if not self.has_calls:
            return self.starts
        times = np.array([each.call.start_ns if each.call else np.nan for each in self.work], np.float64)
        known = np.flatnonzero(~np.isnan(times))
        before = np.maximum(np.searchsorted(known, np.arange(len(times)), "right") - 1, 0)
        return times[known[before]]

    @cached_property
    def issue_order(self) -> NDArray[np.intp]:
        """Return the positions of the work, in the order in which the host issued it."""
        return np.argsort(self.issue_times, kind="stable")

    @cached_property
    def follows_operators(self) -> NDArray[np.bool_]:
        """Return for each piece of work whether operators were recorded since the one before was issued."""
        return self._calls_beside(lambda call: call.recorded > 0, are_after=False) > 0

    @cached_property
    def waits_after(self) -> NDArray[np.intp]:
        """Return for each piece of work how often the host waited for the GPU before it issued the next.

        The last piece has none, since a profiler itself waits before it stops.
        """
        last_ns = self.issue_times.max()
        return self._calls_beside(lambda call: call.kind in WAITS and call.start_ns < last_ns, are_after=True)

    def _calls_beside(self, is_wanted: Callable[[HostCall], bool], *, are_after: bool) -> NDArray[np.intp]:
        """Count some of the process's calls, each for the work that was issued just before or after it."""
        calls = (each for each in self.timeline.calls or () if self.process in (None, each.process))
        order = self.issue_order
        times = [call.start_ns for call in calls if is_wanted(call)]
        at = np.searchsorted(self.issue_times[order], times, "right" if are_after else "left") - are_after
        return np.bincount(order[at[(at >= 0) & (at < len(order))]], minlength=len(order))

    def launches(self, positions: NDArray[np.intp]) -> list[Launch]:
        """Return the kernels among the work at some positions."""
        return [each for at in positions.tolist() if isinstance(each := self.work[at], Launch)]

    def own(self, spans: Sequence[Span]) -> list[Span]:
        """Return those of some spans that are of this process."""
        return [each for each in spans if self.process in (None, each.process) or each.process is None]


def lanes_of(program: Program) -> Iterator[Lane]:
    if not (timeline := program.timeline):
        return
    groups: dict[tuple[int | None, int | None], list[Work]] = defaultdict(list)
    for launch in program.launches:
        if launch.start_ns is not None and launch.duration_ns is not None:
            groups[launch.process, launch.gpu].append(launch)
    for transfer in timeline.transfers or ():
        if (key := (transfer.process, transfer.gpu)) in groups:
            groups[key].append(transfer)
    is_jax = bool(program.framework and program.framework.name == "JAX")
    for (process, gpu), work in groups.items():
        yield Lane(timeline, process, gpu, sorted(work, key=lambda each: each.start_ns or 0), is_jax)

"""What the host did between its calls: launching, waiting for the GPU, loading data, or other work.

A trace shows when each call was made, but not why it came no sooner. The time since the call before is
launching as far as a framework can need it. The rest is other work, unless it ended just as the GPU ran
dry: then the host was waiting in a call that the trace does not have.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sassinspect.analysis.timeline.intervals import Intervals
from sassinspect.analysis.timeline.lanes import Lane, Times
from sassinspect.analysis.timeline.measured import measured
from sassinspect.analysis.timeline.steps import Steps
from sassinspect.model.timeline import WAITS, CallKind, HostCall, Transfer, TransferKind

_Flags = NDArray[np.bool_]

#: The most that launching takes between two calls, and for each operator that was recorded between them.
_LAUNCHING_NS, _FOR_AN_OPERATOR_NS, _WITH_STACKS = 300_000, 30_000, 4
_LONGEST_LAUNCH_NS = 100_000  # a longer call found the GPU's queue full, or had to load its kernel
_SHORTEST_WAIT_NS = 50_000
_PROMPT = 0.02  # of the time between two calls; a host that was waiting goes on within this
_AFTER_CALLBACK_NS = 1_500_000  # from the GPU's callback to its next launch, JAX took 0.4 to 0.9 ms
_LARGEST_STAGED_BYTES = 1 << 16  # the driver buffers a smaller copy from pageable memory, and returns at once
#: The clocks of the host and the GPU differ by about this, and a kernel that is already queued starts sooner.
SLACK_NS = 5_000


@dataclass(frozen=True, eq=False)
class Host:
    """Each array has an item for each call, in order. The three times are those since the call before."""

    calls: Sequence[HostCall] | None  # None where they are inferred from when the work ran
    starts: Times
    ends: Times
    issuers: NDArray[np.intp]  # for each piece of the lane's work, the position of its call
    launching_ns: Times
    loading_ns: Times
    other_ns: Times
    waits_before: _Flags  # the host waited for the GPU before this call, in a way that the trace lacks
    blocks: _Flags  # the call returns only when the GPU has finished
    loading: Intervals
    other: Intervals


def host_of(steps: Steps) -> Host:
    lane = steps.lane
    calls = None
    if lane.has_calls:
        calls, recorded = _launching_calls(lane)
        starts = np.array([call.start_ns for call in calls], np.float64)
        ends = np.array([call.end_ns for call in calls], np.float64)
        issuers = np.minimum(np.searchsorted(starts, lane.issue_times), len(calls) - 1)
    else:
        starts, issuers = _inferred_calls(lane)
        ends, recorded = starts, np.zeros(len(starts))
    # When the GPU had finished all that was issued up to each call.
    finished = np.full(len(starts), -np.inf)
    np.maximum.at(finished, issuers, lane.ends)
    drained = np.concatenate([[-np.inf], np.maximum.accumulate(finished)[:-1]])
    marks, spans = lane.own(lane.timeline.steps), lane.own(lane.timeline.loading)
    first_ns = min([starts[0], *(each.start_ns for each in marks[:1] or spans[:1])])
    since = np.minimum(np.concatenate([[first_ns], np.maximum.accumulate(ends)[:-1]]), starts)
    allowed = (_LAUNCHING_NS + _FOR_AN_OPERATOR_NS * recorded) * (
        _WITH_STACKS if lane.timeline.has_stacks else 1
    )
    after_drain = starts - drained
    least_ns = _AFTER_CALLBACK_NS if lane.hides_waits else SLACK_NS
    reaction_ns = np.maximum(_PROMPT * (starts - since), least_ns) if calls else allowed
    is_prompt = (after_drain <= reaction_ns) & (starts - since > (allowed / 2 if calls else allowed))
    loading = Intervals(
        np.array([each.start_ns for each in spans]), np.array([each.end_ns for each in spans])
    )
    loading_ns = loading.within(since, starts)
    waits_before = (drained - since > _SHORTEST_WAIT_NS) & (after_drain >= 0) & is_prompt & (loading_ns == 0)
    since = np.where(waits_before, drained, since)
    between = starts - since - loading_ns
    other_ns = np.maximum(between - allowed, 0)
    is_busy = other_ns > 0
    other_starts, other_ends = since[is_busy], (since + loading_ns + other_ns)[is_busy]
    launching_ns, blocks = between - other_ns, np.zeros(len(starts), bool)
    if calls:
        blocks, inside = _blocking(lane, calls, issuers), ends - starts
        is_wait = blocks | np.array([call.kind in WAITS for call in calls])
        is_graph = np.array([call.kind is CallKind.GRAPH_LAUNCH for call in calls])
        is_long = (inside > _LONGEST_LAUNCH_NS) & ~is_graph & ~is_wait
        is_slow = is_long & (drained < ends)  # and not held up by a full queue
        launching_ns += np.where(is_wait | is_long, np.minimum(inside, SLACK_NS), inside)
        other_ns += np.where(is_slow, inside - SLACK_NS, 0)
        other_starts = np.concatenate([other_starts, starts[is_slow]])
        other_ends = np.concatenate([other_ends, ends[is_slow]])
    other = Intervals(other_starts, other_ends)
    return Host(
        calls, starts, ends, issuers, launching_ns, loading_ns, other_ns, waits_before, blocks, loading, other
    )


def _launching_calls(lane: Lane) -> tuple[list[HostCall], Times]:
    """Return the calls of the threads that feed this GPU, and the operators recorded before each.

    An allocation is left out, so that its time counts as other work, or as a wait.
    """
    own = {each.call for each in lane.work if each.call}
    threads = {(call.process, call.thread) for call in own}
    left_out = (CallKind.ALLOCATE, *(WAITS if lane.hides_waits else ()))
    calls, recorded, count = [], [], 0
    for call in lane.timeline.calls or sorted(own, key=lambda call: call.start_ns):
        if lane.process is None or call.process == lane.process:
            count += call.recorded
        if (call.process, call.thread) in threads and call.kind not in left_out:
            calls.append(call)
            recorded.append(count)
            count = 0
    return calls, np.array(recorded, np.float64)


def _inferred_calls(lane: Lane) -> tuple[Times, NDArray[np.intp]]:
    """Return when the host must have made its calls, and which call issued each piece of work.

    Work that finds the GPU idle was issued just then. The work that follows it without a gap is taken to have
    been issued at a framework's usual pace, and a graph's by one call.
    """
    replays = np.array([getattr(each, "replay", None) or -1 - at for at, each in enumerate(lane.work)])
    is_first = np.concatenate([[True], replays[1:] != replays[:-1]])
    idle_ns = lane.starts - np.concatenate([[-np.inf], np.maximum.accumulate(lane.ends)[:-1]])
    starts, numbers = lane.starts[is_first], np.arange(is_first.sum())
    awaited = np.maximum.accumulate(np.where(idle_ns[is_first] > SLACK_NS, numbers, 0))
    paced = starts[awaited] + (numbers - awaited) * measured("launch_call_ns").usual
    return np.minimum(starts, paced), np.cumsum(is_first) - 1


def _blocking(lane: Lane, calls: Sequence[HostCall], issuers: NDArray[np.intp]) -> _Flags:
    """Return whether each call blocked the host until the GPU had finished.

    A wait for an event or another stream that left the newest work running does not count.
    """
    finished = np.full(len(calls), -np.inf)
    np.maximum.at(finished, issuers, lane.ends)
    newest = finished[np.maximum.accumulate(np.where(np.isfinite(finished), np.arange(len(calls)), 0))]
    blocks = np.array([call.kind in WAITS for call in calls])
    blocks &= newest <= np.array([call.end_ns for call in calls]) + _SHORTEST_WAIT_NS
    for each, issuer in zip(lane.work, issuers.tolist(), strict=True):
        if isinstance(each, Transfer) and _is_synchronous(each):
            blocks[issuer] = True
    return blocks


def _is_synchronous(copy: Transfer) -> bool:
    if not copy.call or copy.call.kind is not CallKind.COPY:
        return False
    if copy.kind is TransferKind.TO_GPU and copy.is_pageable:
        return (copy.bytes or 0) > _LARGEST_STAGED_BYTES
    # XLA's trace has a name of its own for the call, and all its copies are asynchronous.
    is_asked_to = copy.call.name.startswith(("cu", "hip")) and "Async" not in copy.call.name
    return copy.kind in (TransferKind.TO_GPU, TransferKind.TO_HOST) and (
        is_asked_to or bool(copy.is_pageable)
    )

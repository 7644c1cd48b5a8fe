"""Finds the launch calls whose kernels a tracer dropped, or left hidden in a CUDA graph."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from math import inf

from sassinspect.model.launch import Launch
from sassinspect.model.timeline import WAITS, CallKind, HostCall, Transfer
from sassinspect.phrases import counted
from sassinspect.readers.io.source import Request, Source

_LAUNCHES = (CallKind.LAUNCH, CallKind.GRAPH_LAUNCH)
#: An idle GPU starts a kernel within microseconds of its call, and this allows for a slow first launch.
_LATENCY_NS = 1e6


def with_lost_marked(
    calls: Sequence[HostCall], launches: Iterable[Launch], transfers: Iterable[Transfer]
) -> tuple[HostCall, ...]:
    """Return the calls, with `is_lost` set on the launches for which the trace shows no work on the GPU.

    `calls` must leave out those that failed or were captured into a graph. The last calls of a process
    do not count if their kernels may still have been queued when the recording stopped.
    """
    served: set[HostCall] = set()
    busy_until: defaultdict[int | None, float] = defaultdict(lambda: -inf)
    longest = 0.0
    for work in chain[Launch | Transfer](launches, transfers):
        longest = max(longest, work.duration_ns or 0)
        if work.call:
            served.add(work.call)
            end = (work.start_ns or 0) + (work.duration_ns or 0)
            busy_until[work.call.process] = max(busy_until[work.call.process], end)
    # Whatever was launched before a wait, or before other work that ran, has run too.
    drained = {call.process: call.start_ns for call in calls if call in served or call.kind in WAITS}

    def is_lost(call: HostCall) -> bool:
        if call.kind not in _LAUNCHES or call in served:
            return False
        found_it_idle = call.start_ns > busy_until[call.process] + longest + _LATENCY_NS
        return found_it_idle or call.start_ns <= drained.get(call.process, -inf)

    return tuple(replace(call, is_lost=True) if is_lost(call) else call for call in calls)


def warn_of_lost(
    lost: Sequence[HostCall],
    calls: Sequence[HostCall],
    source: Source,
    request: Request,
    for_graphs: str,
    hidden: int = 0,
) -> None:
    """`for_graphs` says how to record the kernels in a graph with this tracer.

    `hidden` counts the launches of graphs that the trace times only as a whole.
    """
    graphs = sum(call.kind is CallKind.GRAPH_LAUNCH for call in lost)
    if graphs or hidden:
        launches = counted(graphs + hidden, "launch")
        request.warn(source, f"it lacks the kernels in {launches} of a CUDA graph; {for_graphs}")
    if kernels := len(lost) - graphs:
        total = counted(sum(call.kind is CallKind.LAUNCH for call in calls), "launch call")
        request.warn(
            source,
            f"{kernels:,} of its {total} {'has' if kernels == 1 else 'have'} no kernel: the profiler dropped "
            "some. Record fewer steps, and synchronize before the recording ends",
        )

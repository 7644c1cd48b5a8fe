"""Replays the host's and the GPU's queues, to find how long a step takes after a change.

A step becomes a list of commands, one for each of the host's calls. A fix rewrites that list. The host runs
through it at its own pace, and stops only where a call waits for the GPU. Each stream runs its tasks in
order, none before its command. So a faster kernel gains nothing while the GPU waits for the host.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from sassinspect.analysis.timeline.host import SLACK_NS, Host
from sassinspect.analysis.timeline.lanes import Lane, Work
from sassinspect.analysis.timeline.measured import measured
from sassinspect.analysis.timeline.steps import Step
from sassinspect.model.launch import Launch
from sassinspect.model.timeline import CallKind, HostCall

_MOST_COMMANDS = 20_000  # of a longer step, a stretch from its middle stands for all
_HANDOVER_NS = (
    10_000  # a task that starts this soon after one of another stream is taken to have waited for it
)


class Wait(Enum):
    STREAM = auto()  # for the stream that got the newest task
    DEVICE = auto()


class Task(NamedTuple):
    work: Work
    stream: object
    duration_ns: float
    gap_ns: float = 0  # after the task before it on its stream; negative where the two overlap
    after: Work | None = None  # on another stream


class Command(NamedTuple):
    """A call, with the host's time since the one before it."""

    tasks: tuple[Task, ...] = ()
    call: HostCall | None = None
    launching_ns: float = 0  # as profiled: the tracer slows only this part down
    loading_ns: float = 0
    other_ns: float = 0
    waits_before: bool = False  # for the device, before any of that time
    waits: Wait | None = None  # after it has issued its tasks
    #: How much longer the GPU waits for data in the mean step than in this one. A loader with several workers
    #: stalls only in some steps, and then for longer than any queue can hide.
    stall_ns: float = 0


def commands_of(lane: Lane, host: Host, step: Step) -> list[Command]:
    first, stop = _calls_in(host, step)
    tasks: dict[int, list[Task]] = defaultdict(list)
    for at, task in _tasks(lane, host, step):
        tasks[int(host.issuers[at])].append(task)
    if (excess := stop - first - _MOST_COMMANDS) > 0:
        first, stop = first + excess // 2, first + excess // 2 + _MOST_COMMANDS
    first_issuer, last_issuer = int(host.issuers.min()), int(host.issuers.max())
    commands = []
    for at in range(first, stop):
        call = host.calls[at] if host.calls else None
        wait = Wait.DEVICE if call and call.kind is CallKind.WAIT_FOR_DEVICE else Wait.STREAM
        command = Command(tuple(tasks.get(at, ())), call, waits=wait if host.blocks[at] else None)
        # Without a mark, what the host did before the first work and after the last is no part of a step.
        if step.host_start_ns is not None or first_issuer < at <= last_issuer:
            command = command._replace(
                launching_ns=float(host.launching_ns[at]),
                loading_ns=float(host.loading_ns[at]),
                other_ns=float(host.other_ns[at]),
                waits_before=bool(host.waits_before[at]),
            )
        commands.append(command)
    return commands


def back_to_back(launches: Iterable[Launch]) -> list[Command]:
    """Return the commands for launches that have no timeline. Their replay is the sum of their times."""
    return [Command(tuple(Task(each, None, each.duration_ns or 0) for each in launches))]


def with_durations(commands: Iterable[Command], durations: Mapping[Work, float]) -> list[Command]:
    """Return the commands with other times for some work. Work of no time is gone, and so is its launch."""
    changed = []
    for command in commands:
        if any(task.work in durations for task in command.tasks):
            timed = (
                task._replace(duration_ns=durations.get(task.work, task.duration_ns))
                for task in command.tasks
            )
            tasks = tuple(task for task in timed if task.duration_ns)
            command = command._replace(tasks=tasks, launching_ns=command.launching_ns if tasks else 0)
        changed.append(command)
    return changed


def replay(commands: Sequence[Command], slowdown: float = 1, *, repeats: bool) -> float:
    """Return the time of one step, with the host's launching divided by the tracer's slowdown.

    If the step `repeats`, this is the time in a steady run, in which the host may be a step ahead.
    """
    host_ns = 0.0
    streams: dict[object, float] = defaultdict(float)  # when each has finished all that it was given
    newest: object = None
    finished: dict[Work | None, float] = {None: 0}
    ends = []
    for _ in range(3 if repeats else 1):
        for tasks, _, launching_ns, loading_ns, other_ns, waits_before, waits, _ in commands:
            if waits_before:
                host_ns = max(host_ns, *streams.values(), 0)
            host_ns += launching_ns / slowdown + loading_ns + other_ns
            for work, newest, duration_ns, gap_ns, after in tasks:
                ready_ns = streams[newest] + max(gap_ns, -duration_ns)
                start_ns = max(host_ns, ready_ns, finished.get(after, 0))
                streams[newest] = finished[work] = start_ns + duration_ns
            if waits:
                host_ns = max(
                    host_ns, streams[newest] if waits is Wait.STREAM else max(streams.values(), default=0)
                )
        ends.append(max(host_ns, *streams.values(), 0))
    return ((ends[2] - ends[0]) / 2 if repeats else ends[0]) + sum(each.stall_ns for each in commands)


def _calls_in(host: Host, step: Step) -> tuple[int, int]:
    """Return the positions of a step's calls. Without a mark, the waits after its last work are its own."""
    issuers = host.issuers[step.work]
    first, stop = int(issuers.min()), int(issuers.max()) + 1
    if step.host_start_ns is not None and step.host_end_ns is not None:
        marked = np.searchsorted(host.starts, (step.host_start_ns, step.host_end_ns))
        return min(first, int(marked[0])), max(stop, int(marked[1]))
    if len(later := host.issuers[host.issuers >= stop]):
        return first, int(later.min())
    # A recording often ends with a wait that is in no step, so the last one gets as many as the one before.
    earlier = host.issuers[host.issuers < first]
    usual = first - 1 - int(earlier.max()) if len(earlier) else len(host.starts)
    return first, min(stop + usual, len(host.starts))


def _tasks(lane: Lane, host: Host, step: Step) -> Iterator[tuple[int, Task]]:
    """Yield the step's work in order of start, each piece with its position in the lane."""
    usual_gap_ns = measured("between_kernels_ns").usual
    last: dict[int | None, tuple[float, Work]] = {}  # the end of the newest work on each stream
    before: Launch | None = None
    before_end_ns = 0.0
    for at in np.sort(step.work).tolist():
        work, start_ns, end_ns = lane.work[at], float(lane.starts[at]), float(lane.ends[at])
        gap_ns = start_ns - last[work.stream][0] if work.stream in last else np.inf
        after = None
        if gap_ns > SLACK_NS and start_ns > host.ends[host.issuers[at]] + _HANDOVER_NS:
            ended = (each for stream, each in last.items() if stream != work.stream)
            after = next((other for ns, other in ended if 0 <= start_ns - ns <= _HANDOVER_NS), None)
        if isinstance(work, Launch):
            # Only an overlap that was seen is taken to be possible: a trace does not show what waits for
            # what.
            if not after and before and before.stream != work.stream and before_end_ns <= start_ns:
                after = before
            before, before_end_ns = work, end_ns
        is_node = isinstance(work, Launch) and work.replay is not None
        yield (
            at,
            Task(work, work.stream, end_ns - start_ns, min(gap_ns, 0 if is_node else usual_gap_ns), after),
        )
        last[work.stream] = (max(end_ns, last.get(work.stream, (end_ns,))[0]), work)

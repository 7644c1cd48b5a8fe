"""A step as it is, against which the replay of a changed one is measured."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, median

import numpy as np

from sassinspect.analysis.timeline.host import Host
from sassinspect.analysis.timeline.measured import Measured, is_measured, measured
from sassinspect.analysis.timeline.replay import Command, back_to_back, commands_of, replay
from sassinspect.analysis.timeline.steps import Found, Steps, has_operators
from sassinspect.isa import instruction_set
from sassinspect.model.launch import Launch
from sassinspect.model.timeline import Tracer

_TRACERS = {Tracer.TORCH_PROFILER: "torch_profiler", Tracer.SASSINSPECT: "sassinspect"}
_REPLAY_ERROR = 0.1  # of a step; where the replay falls short by more, the trace hides some of what ran


@dataclass(frozen=True, eq=False)
class Baseline:
    commands: Sequence[Command]
    has_host: bool = False  # without one, a replay is only the sum of the kernels' times
    repeats: bool = False
    slowdown: Measured | None = None  # of the host by the tracer; None where that was never measured
    unexplained_ns: float = 0  # the part of the step that the replay cannot account for; no fix changes it
    _times: dict[float, float] = field(default_factory=dict)  # of the step as it is, by slowdown

    @cached_property
    def launches(self) -> list[Launch]:
        """Return the launches that a replay covers."""
        return [task.work for each in self.commands for task in each.tasks if isinstance(task.work, Launch)]

    def time_ns(self, commands: Sequence[Command] | None = None, slowdown: float | None = None) -> float:
        """Return the time of the step, or of these commands in its place. By default, without the tracer."""
        slowdown = slowdown or (self.slowdown.usual if self.slowdown else 1)
        if commands is not None:
            return replay(commands, slowdown, repeats=self.repeats) + self.unexplained_ns
        if slowdown not in self._times:
            self._times[slowdown] = self.time_ns(self.commands, slowdown)
        return self._times[slowdown]

    @property
    def overhead_share(self) -> float | None:
        """Return the share of the profiled step that is the tracer's own doing."""
        profiled_ns = self.time_ns(slowdown=1) if self.slowdown else 0
        return 1 - self.time_ns() / profiled_ns if profiled_ns else None


def baseline_of(steps: Steps, host: Host, stall_ns: float) -> Baseline:
    """One typical step is replayed, and stands for the mean of all, which is what a program's speed is."""
    step = steps.typical
    pace, repeats = _mean_pace(steps, host), steps.found is not Found.NOT_AT_ALL
    commands = [
        each._replace(launching_ns=pace * each.launching_ns) for each in commands_of(steps.lane, host, step)
    ]
    replayed = sum(len(command.tasks) for command in commands) / len(step.work)
    wall_ns = replayed * steps.wall_ns
    commands = _with_mean_loading(commands, replayed * stall_ns)
    missing_ns = wall_ns - replay(commands, repeats=repeats)
    return Baseline(
        commands, True, repeats, _slowdown(steps), missing_ns * (missing_ns > _REPLAY_ERROR * wall_ns)
    )


def _with_mean_loading(commands: list[Command], stall_ns: float) -> list[Command]:
    """`stall_ns` is how much longer the GPU waits for data in the mean step than in this one.

    Where it is negative, it comes off the host's time for loading. Taken off the whole step, it would still
    be gained once a fix has hidden that time behind the kernels.
    """
    if stall_ns >= 0:
        return [commands[0]._replace(stall_ns=stall_ns), *commands[1:]]
    share = max(1 + stall_ns / (sum(each.loading_ns for each in commands) or 1), 0)
    return [each._replace(loading_ns=share * each.loading_ns) for each in commands]


def _mean_pace(steps: Steps, host: Host) -> float:
    """Return the host's time for launching in the mean step, over that in the typical one.

    A host that shares its cores is slow in spells, and a fix that saves launches saves that time too. It
    counts only as far as the steps' times differ too, since a busy GPU also holds launches up.
    """
    before = np.concatenate([[0], np.cumsum(host.launching_ns)])
    firsts, lasts = host.issuers[[step.work[[0, -1]] for step in (steps.typical, *steps.timed)]].T
    typical_ns, *all_ns = (before[lasts + 1] - before[firsts + 1]).tolist()
    if typical_ns <= 0 or not steps.typical.wall_ns:
        return 1
    return median((1, fmean(all_ns) / typical_ns, steps.wall_ns / steps.typical.wall_ns))


def baseline_without_timeline(launches: Iterable[Launch]) -> Baseline:
    return Baseline(back_to_back(launches))


def _slowdown(steps: Steps) -> Measured | None:
    timeline = steps.lane.timeline
    arch = next(each.device.arch for each in steps.lane.work if isinstance(each, Launch))
    if timeline.tracer not in _TRACERS or instruction_set(arch).terms.vendor != "nvidia":
        return None
    detail = "_stacks" if timeline.has_stacks else "_operators" * has_operators(steps.lane, steps.typical)
    if timeline.tracer is Tracer.SASSINSPECT and detail and not steps.lane.has_calls:
        detail = "_nvtx"  # the files that have no calls have their operators from NVTX, which cost more
    name = f"slowdown_{_TRACERS[timeline.tracer]}{detail}"
    return measured(name) if is_measured(name) else None

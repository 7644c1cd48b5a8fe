"""The first two sentences on a timeline: how long a step takes, and what most of it goes to."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from sassinspect.analysis.timeline.calls import Call
from sassinspect.analysis.timeline.gaps import Idle, gaps_in
from sassinspect.analysis.timeline.intervals import Intervals
from sassinspect.analysis.timeline.steps import Found
from sassinspect.analysis.timeline.syncs import MANY_SYNCS, syncs_in
from sassinspect.diagnosis.kernel.result import Part
from sassinspect.diagnosis.setting import Setting
from sassinspect.diagnosis.step.account import Overview
from sassinspect.diagnosis.step.wall import StepAccount
from sassinspect.model.finding import Fact, fact
from sassinspect.model.launch import Launch
from sassinspect.model.timeline import SHORTEST_PAUSE_NS, WAITS, Span
from sassinspect.profilers.peaks import tensor_rate

_NOTABLE_OVERHEAD = 0.05  # of the step
_NOTABLE = 0.2  # of the step, or of its kernels' time
_NEAR_PEAK = 0.6  # at the highest clock, which a GPU does not hold under such a load
_MOST_OF_PAUSES = 0.3  # of the idle time for other reasons; from this share, an activity is named


def summary_of(overview: Overview | None, setting: Setting, calls: Mapping[Launch, Call]) -> tuple[Fact, ...]:
    if not overview or not (step := overview.step) or not step.wall_ns:
        return ()
    overhead_ns = step.overhead_ns or 0
    unprofiled_ns = step.wall_ns - overhead_ns if overhead_ns >= _NOTABLE_OVERHEAD * step.wall_ns else None
    is_whole = step.steps.found is Found.NOT_AT_ALL
    takes = fact(
        "step-takes",
        wall_ns=step.wall_ns,
        unprofiled_ns=unprofiled_ns,
        is_whole=is_whole,
        may_be_layer=step.steps.may_be_layer,
        gpu=step.device.name or step.device.arch,
    )
    return takes, *_causes(overview, step, _idle_cause(step, setting, calls)), *_near_peak(step, calls)


def _causes(overview: Overview, step: StepAccount, idle_cause: Fact) -> Iterator[Fact]:
    """The largest part comes first. Idle time that the profiler makes is no part of the real step."""
    busy = step.busy
    largest = max(busy, key=busy.__getitem__)
    idle_ns = step.parts.get(Part.IDLE, 0)
    real_idle_ns = idle_ns - min(
        step.overhead_ns or 0, step.idle[Idle.LAUNCHING] + step.idle[Idle.SYNCHRONIZING]
    )
    idle = fact("step-idle", share=idle_ns / step.wall_ns, cause=idle_cause)
    is_real = real_idle_ns >= _NOTABLE * (step.wall_ns - (step.overhead_ns or 0))
    if is_real and idle_ns >= busy[largest]:
        yield idle
    else:
        yield fact(
            "step-mostly",
            part=largest.value,
            share=busy[largest] / step.wall_ns,
            is_of_work=idle_ns > busy[largest],
        )
        if is_real or idle_ns >= _NOTABLE * step.wall_ns:
            is_by_profiler = not is_real and real_idle_ns < idle_ns / 2
            yield fact("step-idle-by-profiler", share=idle_ns / step.wall_ns) if is_by_profiler else idle
    is_said = largest is Part.COMMUNICATION and real_idle_ns < _NOTABLE_OVERHEAD * step.wall_ns
    if (share := overview.spent.get(Part.COMMUNICATION, 0) / overview.total_ns) >= _NOTABLE and not is_said:
        exposed = step.parts.get(Part.COMMUNICATION, 0) / step.wall_ns
        yield fact("step-communication", share=share, is_hidden=exposed < _NOTABLE_OVERHEAD)


def _near_peak(step: StepAccount, calls: Mapping[Launch, Call]) -> Iterator[Fact]:
    """Yield the products' rate if the whole step does their FLOPs at much of the GPU's peak."""
    if any(each.call and each.call.is_lost for each in step.baseline.commands):
        return
    own = set(filter(None, map(calls.get, step.steps.lane.launches(step.steps.typical.work))))
    rated = [
        (call.problem.least_flops, rate)
        for call in own
        if call.problem and call.flops and (rate := tensor_rate(step.device, call.problem.number_type))
    ]
    seconds = (step.wall_ns - (step.overhead_ns or 0)) / 1e9
    if seconds and _NEAR_PEAK <= (share := sum(flops / rate for flops, rate in rated) / seconds) <= 1:
        yield fact(
            "step-near-peak", share=share, tera=round(sum(flops for flops, _ in rated) / seconds / 1e12)
        )


def _idle_cause(step: StepAccount, setting: Setting, calls: Mapping[Launch, Call]) -> Fact:
    """The profiler's overhead is in the launching, which so counts for as little as half here."""
    real = dict(step.idle)
    if host_ns := real[Idle.LAUNCHING] + real[Idle.SYNCHRONIZING]:
        for cause in (Idle.LAUNCHING, Idle.SYNCHRONIZING):
            real[cause] *= max(1 - (step.overhead_ns or 0) / host_ns, 0.5)
    commands = step.baseline.commands
    syncs = len(syncs_in(commands, calls))
    waits = syncs or sum(bool(each.waits or each.waits_before) for each in commands)
    is_behind = sum(each.launching_ns for each in commands) > sum(step.busy.values())
    host = "Python" if setting.runs_in("PyTorch") or setting.runs_in("JAX") else "the CPU"
    match max(real, key=real.__getitem__):
        case Idle.LOADING_DATA:
            return fact("idle-loading", loading_ns=step.loading_ns)
        case Idle.OTHER if step.queued_ns > real[Idle.OTHER] / 2:
            return fact("idle-queued")
        case Idle.OTHER:
            return fact("idle-other", has_calls=step.host.calls is not None, activity=_main_activity(step))
        case Idle.LAUNCHING if syncs < MANY_SYNCS and (is_behind or not waits):
            return fact("idle-launching", host=host, launches=step.launches, is_behind=is_behind)
        case _:
            return fact("idle-waiting", host=host, launches=step.launches, waits=waits)


def _main_activity(step: StepAccount) -> tuple[str, float] | None:
    """Return what the host spends the most time in while the GPU is idle, with that time for each step.

    That is a slow call of CUDA, such as an allocation, or what the trace shows between two calls.
    """
    lane, timed = step.steps.lane, step.steps.timed
    slow = (
        Span(call.name, call.start_ns, call.end_ns, call.process)
        for call in lane.timeline.calls or ()
        if call.end_ns - call.start_ns >= SHORTEST_PAUSE_NS and call.kind not in WAITS
    )
    spans = lane.own([*slow, *lane.timeline.pauses])
    gaps = gaps_in(lane, step.host, timed)
    starts, ends = np.array([each.start_ns for each in spans]), np.array([each.end_ns for each in spans])
    times: dict[str, float] = defaultdict(float)
    for span, ns in zip(spans, Intervals(gaps.starts, gaps.ends).within(starts, ends).tolist(), strict=True):
        times[span.name] += ns / len(timed)
    name = max(times, key=times.__getitem__, default=None)
    return (name, times[name]) if name and times[name] >= _MOST_OF_PAUSES * step.idle[Idle.OTHER] else None

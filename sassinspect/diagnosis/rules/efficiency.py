"""Why a kernel that multiplies on the matrix units does not keep them busy.

docs/efficiency.md gives the reason for each threshold.
"""

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from sassinspect.analysis.flops.totals import tensor_flops_of
from sassinspect.analysis.patterns.feeding import Feeding, Load
from sassinspect.analysis.patterns.matrix_loop import Phase
from sassinspect.analysis.patterns.serialization import serializing_waits
from sassinspect.analysis.patterns.stalls import Site, Wait
from sassinspect.analysis.profile.traffic import accessed_bytes
from sassinspect.diagnosis.case import Case
from sassinspect.diagnosis.efficiency import Efficiency, LoopProfile
from sassinspect.diagnosis.fixes.tuning import step_for
from sassinspect.model.finding import Fact, Finding, Location, Measurement, fact
from sassinspect.model.instruction import Awaited, Class, bits_of
from sassinspect.model.kernel import Verdict

FULL_GRID = 0.9  # blocks for each multiprocessor
NARROW_BITS = 32
NARROW_SHARED_BITS = 16
# For each step of a matrix instruction:
MANY_NARROW_LOADS = 0.25
MANY_NARROW_SHARED_LOADS = 1
MANY_CONVERSIONS = 1
MANY_SPILLS = 0.25
MANY_INSTRUCTIONS = 16
# Of the samples of the warps that multiply:
LONG_WAIT = 0.15
WAIT_TO_MENTION = 0.1
MUCH_OUTSIDE = 0.5
MANY_CONFLICTS = 0.25  # of the passes that shared memory makes for the loop
SMALL_TILE = 48  # elements along a side

_MOST_SITES, _MOST_LOCATIONS = 3, 8
_LEAST_SITE = 0.1  # of its wait's samples

_STEPS = {
    Awaited.GLOBAL_LOAD: "prefetch",
    Awaited.SHARED_LOAD: "larger-tile",
    Awaited.SHARED_QUEUE: "larger-tile",
    Awaited.GLOBAL_QUEUE: "larger-tile",
    Awaited.SPILL: "free-registers",
    Awaited.COPY: "more-stages",
    Awaited.SIGNAL: "more-stages",
    Awaited.BLOCK: "fewer-barriers",
}
_QUEUES = (Awaited.GLOBAL_QUEUE, Awaited.SHARED_QUEUE)
_SHARED = (Awaited.SHARED_LOAD, Awaited.SHARED_QUEUE)
_FROM_MEMORY = (Awaited.GLOBAL_LOAD, Awaited.COPY, Awaited.SIGNAL)


def efficiency_findings(case: Case) -> Iterator[Finding]:
    kernel, efficiency = case.kernel, case.efficiency
    # A profiled kernel that may not have multiplied at all has another question to settle first.
    undecided = kernel.launches and kernel.verdict is not Verdict.USED
    if not efficiency or efficiency.is_healthy or efficiency.is_toy:
        return
    if case.traffic and case.traffic.is_limit:
        return
    if kernel.kind != "kernel" or undecided or case.self_moves:  # the last is a debug build
        return
    yield from _serialized_mma(case, efficiency)
    if loop := efficiency.loop:
        yield from _operand_bound(case, efficiency, loop)
    yield from _small_launch(case)
    if loop and efficiency.samples_tell:
        yield from _outside_matrix_loop(case, loop)  # it has half of the samples, so it comes first
        yield from _stalled_loop(case, efficiency, loop)


def _idle_share(efficiency: Efficiency) -> float:
    return 1 - efficiency.peak.percent / 100 if efficiency.peak else 0.5


def _serialized_mma(case: Case, efficiency: Efficiency) -> Iterator[Finding]:
    for analysis in case.analyses:
        if waits := analysis.graph.locations(serializing_waits(analysis)):
            finding = Finding(
                "serialized-mma", fact("serialized").with_details(waits=waits), (), waits[:_MOST_LOCATIONS]
            )
            yield finding.advised(
                step_for(case, fact("unbroken-group")), _idle_share(efficiency), fact("is-serialized")
            )
            return


def _small_launch(case: Case) -> Iterator[Finding]:
    launches, multiprocessors = case.kernel.launches, case.device.multiprocessors
    if not multiprocessors:
        return
    small = [each for each in launches if each.blocks and each.blocks <= FULL_GRID * multiprocessors]
    weights = {launch: launch.duration_ns or 1 for launch in launches}
    total = sum(weights.values())
    if not small or sum(weights[launch] for launch in small) < total / 2:
        return
    blocks = max(small, key=weights.__getitem__).blocks or 0
    unused = sum(weights[each] * (1 - (each.blocks or 0) / multiprocessors) for each in small) / total
    grid = fact("grid", blocks=blocks, multiprocessors=multiprocessors)
    some = len(small) if len({launch.blocks for launch in launches}) > 1 else None
    yield Finding(
        "small-launch",
        fact("small-launch", grid=grid, idle=multiprocessors - blocks, some=some),
        evidence=(Measurement("blocks", blocks), Measurement("multiprocessors", multiprocessors)),
    ).advised(step_for(case, fact("more-blocks")), unused, grid)


class _Burden(NamedTuple):
    facts: Fact
    step: str
    locations: Sequence[Location]


def _operand_bound(case: Case, efficiency: Efficiency, loop: LoopProfile) -> Iterator[Finding]:
    if not (burdens := _burdens(case, efficiency, loop)):
        return
    fetches = loop.feeding.fetches
    waiting = bool(fetches and case.chip and case.chip.copies) and not any(
        load.asynchronous for load in fetches
    )
    inside = loop.share_of_time(loop.samples[Phase.INSIDE]) if loop.waits else 1
    facts = tuple(each.facts for each in burdens)
    steps = [(step, each.facts) for each in burdens if (step := step_for(case, fact(each.step)))][:2]
    finding = Finding(
        "operand-bound",
        fact("operand-bound", header=loop.header, matrix=loop.feeding.matrix, burdens=facts, waiting=waiting),
        tuple(step for step, _ in steps[1:]),
        tuple(each for burden in burdens for each in burden.locations[:4])[:_MOST_LOCATIONS],
    )
    step, burden = steps[0] if steps else (None, facts[0])
    yield finding.advised(step, inside * _idle_share(efficiency), fact("bound-by", burden=burden))


def _burdens(case: Case, efficiency: Efficiency, loop: LoopProfile) -> list[_Burden]:
    feeding = loop.feeding
    if not (steps := feeding.steps):
        return []

    def loads(chosen: Sequence[Load], space: str, step: str) -> _Burden:
        locations = tuple(sorted(each for load in chosen for each in load.locations))
        bits = max(chosen, key=lambda load: load.per_matrix).bits
        count = None if any(load.repeats for load in chosen) else feeding.per_pass(_per_matrix(chosen))
        return _Burden(
            fact("narrow-loads", space=space, bits=bits, count=count, locations=locations), step, locations
        )

    burdens = []
    if narrow := _narrow_fetches(case, feeding):
        burdens.append(loads(narrow, "global", _widening_step(case, feeding)))
    if feeding.per_matrix.get(Class.LOCAL_MEMORY, 0) >= MANY_SPILLS * steps:
        burdens.append(_Burden(fact("spills", locations=feeding.spills), "free-registers", feeding.spills))
    # No array holds TF32, so rounding to it is part of using it.
    if feeding.conversions_per_matrix >= MANY_CONVERSIONS * steps and "tf32" not in feeding.types:
        burdens.append(
            _Burden(fact("conversions", locations=feeding.conversions), "convert-once", feeding.conversions)
        )
    shared = [
        load for load in feeding.loads if load.space == "shared" and (load.bits or 0) <= NARROW_SHARED_BITS
    ]
    if _per_matrix(shared) >= MANY_NARROW_SHARED_LOADS * steps:
        burdens.append(loads(shared, "shared", "matrix-loads"))
    # In code alone, the count may be of paths that rarely run.
    many = loop.is_counted and feeding.others >= MANY_INSTRUCTIONS * steps
    if not burdens and many and not _mainly_waits_for_memory(efficiency, loop):
        classes = list(feeding.per_matrix.items())[:3]
        counts = tuple(
            fact("class-count", name=name, count=feeding.per_pass(ratio)) for name, ratio in classes
        )
        burdens.append(_Burden(fact("other-instructions", counts=counts), "larger-tile", feeding.matrix))
    return burdens


def _mainly_waits_for_memory(efficiency: Efficiency, loop: LoopProfile) -> bool:
    waits = loop.waits[Phase.INSIDE] if efficiency.samples_tell else ()
    return loop.share_of_time(sum(each.samples for each in waits if each.awaited in _FROM_MEMORY)) > 0.5


def _widening_step(case: Case, feeding: Feeding) -> str:
    """wgmma cannot transpose TF32, so Triton does that while it copies, one element at a time."""
    is_wgmma = "tf32" in feeding.types and case.chip and case.chip.slow_opcodes
    return "transpose" if is_wgmma and case.owner.language == "Triton" else "align"


def _narrow_fetches(case: Case, feeding: Feeding) -> list[Load]:
    """Only if they are many and bring most of the bytes: scales are narrow too, as is a path for edges."""
    fetches = feeding.fetches
    if any(load.bits is None for load in fetches):
        return []
    widest = case.isa.widest_copy(case.kernel.arch)
    narrow = [load for load in fetches if (load.bits or 0) <= NARROW_BITS]
    narrow = [load for load in narrow if not (load.asynchronous and load.bits == widest)]
    brought, whole = (sum(load.per_matrix * (load.bits or 0) for load in each) for each in (narrow, fetches))
    many = _per_matrix(narrow) >= MANY_NARROW_LOADS * (feeding.steps or inf)
    return narrow if 2 * brought >= whole and (many or any(load.repeats for load in narrow)) else []


def _per_matrix(loads: Sequence[Load]) -> float:
    return sum(load.per_matrix for load in loads)


def _stalled_loop(case: Case, efficiency: Efficiency, loop: LoopProfile) -> Iterator[Finding]:
    ranked = loop.waits[Phase.INSIDE]
    # Warps that mainly queue for the matrix unit get all that it gives this kind of instruction.
    if ranked and ranked[0].awaited is Awaited.MATRIX_PIPE:
        return
    losses = (wait for wait in ranked if wait.awaited is not Awaited.MATRIX_PIPE)
    waits = [wait for wait in losses if loop.share_of_time(wait.samples) >= WAIT_TO_MENTION][:3]
    if not waits or loop.share_of_time(waits[0].samples) < LONG_WAIT:
        return
    # Warps at a block's barrier wait for the slowest, so what holds that one up comes first.
    first = next(
        (wait for wait in waits if wait.awaited in _STEPS and wait.awaited is not Awaited.BLOCK), waits[0]
    )
    kind = _step(case, loop, first)
    step = step_for(case, _worded(case, kind) if kind else None)
    may_be_bandwidth = step and first.awaited in _FROM_MEMORY and case.traffic is None
    if not step and case.owner.language == "source":
        advice = [fact("show-hot")]
    else:
        advice = [fact("maybe-bandwidth")] * bool(may_be_bandwidth)
    sites = (site for wait in waits for site in _main_sites(wait))
    facts = tuple(_wait_facts(loop, wait) for wait in waits)
    yield Finding(
        "stalled-loop",
        fact(
            "stalled-loop",
            header=loop.header,
            has_company=loop.has_company,
            waits=facts,
            conflicts=loop.conflicts if kind == "shared-layout" else None,
        ),
        tuple(advice),
        tuple(dict.fromkeys(each for site in sites for each in (site.location, *site.sources[:1])))[
            :_MOST_LOCATIONS
        ],
    ).advised(
        step,
        loop.share_of_time(sum(wait.samples for wait in waits)),
        fact("loop-waits", awaited=awaited_fact(first)),
    )


def _worded(case: Case, kind: str) -> Fact:
    if kind == "prefetch":
        return fact(kind, copies=case.chip.copies if case.chip else ())
    return fact(kind)


def _step(case: Case, loop: LoopProfile, wait: Wait) -> str | None:
    feeding = loop.feeding
    if _narrow_fetches(case, feeding):
        is_load = wait.awaited in _QUEUES or case.owner.language != "source"
        return _widening_step(case, feeding) if is_load else _STEPS.get(wait.awaited)
    if case.owner.language == "Triton" and _has_small_tile(case):
        return "larger-tile"
    if wait.awaited in _SHARED and (loop.conflicts or 0) >= MANY_CONFLICTS:
        return "shared-layout"
    if case.chip and case.chip.slow_opcodes and wait.awaited in (*_QUEUES, Awaited.SHARED_LOAD, Awaited.COPY):
        # On such a chip neither a larger tile nor more buffers gained much: docs/fixes.md has the figures.
        is_slow = all(each.opcode in case.chip.slow_opcodes for each in feeding.matrix)
        is_early = any(load.asynchronous for load in feeding.fetches)
        if is_slow and is_early:
            return "faster-matrix"
        return "more-stages" if wait.awaited is Awaited.COPY else None if is_early else "prefetch"
    return _STEPS.get(wait.awaited)


def _has_small_tile(case: Case) -> bool:
    """A block of n × n does n operations for each element that it loads."""
    size, number_type = accessed_bytes(case.analyses), case.number_type
    operations = sum(tensor_flops_of(launch).total or 0 for launch in case.kernel.launches)
    return bool(size and number_type and 0 < operations * bits_of(number_type) / 8 < SMALL_TILE * size)


def _outside_matrix_loop(case: Case, loop: LoopProfile) -> Iterator[Finding]:
    waits = {phase: loop.waits[phase] for phase in (Phase.BEFORE, Phase.AFTER)}
    samples = {phase: loop.samples[phase] for phase in waits}
    if loop.producers:
        # Groups of warps that take turns wait outside the loop while another group multiplies.
        for phase, own in waits.items():
            samples[phase] -= sum(wait.samples for wait in own if wait.awaited is Awaited.SIGNAL)
            waits[phase] = [wait for wait in own if wait.awaited is not Awaited.SIGNAL]
    if (outside := loop.share_of_time(sum(samples.values()))) < MUCH_OUTSIDE:
        return
    phase = max(samples, key=samples.__getitem__)
    longest = next(iter(waits[phase]), None)
    facts = fact(
        "outside-loop",
        header=loop.header,
        has_company=loop.has_company,
        trips=loop.trips,
        phase=phase,
        wait=longest and _wait_facts(loop, longest),
        **{each.value: loop.share(each) for each in Phase},
    )
    if longest and longest.awaited is Awaited.LOCK:
        step = fact("sum-apart")
    else:
        step = fact("epilogue" if phase is Phase.AFTER else "prologue")
    yield Finding(
        "outside-matrix-loop",
        facts,
        (),
        (*(site.location for site in (longest.sites[:3] if longest else ())), loop.header),
    ).advised(step_for(case, step), outside, fact("samples-outside", share=loop.share(phase), phase=phase))


def awaited_fact(wait: Wait) -> Fact:
    """What is awaited, or where that is known no better than from the stall's reason, that reason."""
    by_reason = wait.awaited in (Awaited.BLOCK, Awaited.OTHER_PIPE, Awaited.COLD_CACHE, Awaited.OTHER)
    return fact(f"stall-{wait.reason}" if by_reason else f"await-{wait.awaited}")


def _main_sites(wait: Wait) -> Sequence[Site]:
    return [site for site in wait.sites[:_MOST_SITES] if site.samples >= _LEAST_SITE * wait.samples]


def _wait_facts(loop: LoopProfile, wait: Wait) -> Fact:
    sites = _main_sites(wait)
    sources = tuple(dict.fromkeys(source for site in sites for source in site.sources))
    is_spread = 2 * sum(site.samples for site in sites) < wait.samples
    places = fact(
        "sites", main=tuple(site.location for site in sites), count=len(wait.sites) if is_spread else None
    )
    if not sites:
        where = fact("spread", count=len(wait.sites), first=min(wait.sites).location)
    elif wait.awaited is Awaited.LOCK:
        where = fact("spinning", header=sites[0].sources[0])
    elif wait.awaited is Awaited.SIGNAL and all(site.sources for site in sites):
        where = fact("for-arrival", sites=places, sources=sources)
    elif wait.awaited is Awaited.SIGNAL:
        where = fact(
            "while-fetching", sites=places, fetches=loop.feeding.fetching, by_producer=bool(loop.producers)
        )
    elif wait.awaited in (Awaited.COPY, Awaited.STORE, Awaited.MATRIX, Awaited.BLOCK):
        where = fact("at-sites", sites=places, sources=sources)
    elif (top := sites[0]).sources:
        share = top.samples / loop.total_samples if top.samples < 0.9 * wait.samples else None
        where = fact(
            "needs", site=top.location, share=share, source=top.sources[0], reuses=wait.awaited in _QUEUES
        )
    else:
        where = fact("at-sites", sites=places, sources=())
    return fact("wait", share=wait.samples / loop.total_samples, awaited=awaited_fact(wait), where=where)

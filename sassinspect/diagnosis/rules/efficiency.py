"""Why a kernel that multiplies on the matrix units does not keep them busy.

docs/efficiency.md gives the reason for each threshold.
"""

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from sassinspect.analysis.feeding import Feeding, Load
from sassinspect.analysis.matrix_loop import Phase
from sassinspect.analysis.waits import Wait
from sassinspect.diagnosis.case import Case, Part
from sassinspect.diagnosis.efficiency import Efficiency
from sassinspect.diagnosis.loop_words import awaited_words, loop_name, main_sites, wait_sentence
from sassinspect.model.instruction import Awaited, Class
from sassinspect.model.kernel import Finding, Measurement, Stake
from sassinspect.model.tuning import QUEUES, Step
from sassinspect.phrases import counted, listed, number, percent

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

_STEPS = {
    Awaited.GLOBAL_LOAD: Step.PREFETCH,
    Awaited.SHARED_LOAD: Step.SHARED_LAYOUT,
    Awaited.SHARED_QUEUE: Step.SHARED_LAYOUT,
    Awaited.GLOBAL_QUEUE: Step.LARGER_TILE,
    Awaited.SPILL: Step.FREE_REGISTERS,
    Awaited.COPY: Step.MORE_STAGES,
    Awaited.SIGNAL: Step.MORE_STAGES,
    Awaited.BLOCK: Step.FEWER_BARRIERS,
    Awaited.MATRIX: Step.OVERLAP,
}
_ON_THE_WAY_TO_REGISTERS = (*QUEUES, Awaited.SHARED_LOAD)
_FROM_MEMORY = (Awaited.GLOBAL_LOAD, Awaited.COPY, Awaited.SIGNAL)


def efficiency_findings(efficiency: Efficiency) -> Iterator[Finding]:
    if efficiency.may_complain:
        yield from _operand_bound(efficiency)
        yield from _small_launch(efficiency)
        if efficiency.samples_tell:
            yield from _outside_matrix_loop(efficiency)  # it has half of the samples, so it comes first
            yield from _stalled_loop(efficiency)


def _small_launch(efficiency: Efficiency) -> Iterator[Finding]:
    case = efficiency.case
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
    units = f"{case.tuning.multiprocessor}s"
    start = "It"
    if len({launch.blocks for launch in launches}) > 1:
        start = f"{len(small):,} of its launches cannot fill the GPU. The longest"
    grid = f"{counted(blocks, 'block')} on {multiprocessors} {units}"
    yield Finding(
        "small-launch",
        f"{start} runs {grid}, so {multiprocessors - blocks} {units} get no work.",
        _advice(case, [Step.MORE_BLOCKS]),
        (Measurement("blocks", blocks), Measurement("multiprocessors", multiprocessors)),
        stake=Stake(unused, f"{grid}: {Step.MORE_BLOCKS}"),
    )


class _Burden(NamedTuple):
    gist: str
    clause: str
    step: Step
    positions: Sequence[int]


def _operand_bound(efficiency: Efficiency) -> Iterator[Finding]:
    case = efficiency.case
    part, loop, feeding = efficiency.part, efficiency.loop, efficiency.feeding
    if not (part and loop and feeding and (burdens := _burdens(efficiency, part, feeding))):
        return
    opcode = part.graph.instructions[feeding.matrix[0]].opcode
    fetches = feeding.fetches
    waiting = fetches and case.tuning.copies_asynchronously and not any(load.asynchronous for load in fetches)
    inside = efficiency.share_of_time(loop.samples.get(Phase.INSIDE, 0)) if efficiency.shares else 1
    idle = 1 - efficiency.peak.percent / 100 if efficiency.peak else 0.5
    yield Finding(
        "operand-bound",
        f"{loop_name(part, loop)} spends its instructions on feeding: for {len(feeding.matrix)} {opcode} "
        f"it has {listed(burden.clause for burden in burdens)}."
        + (" No copy is asynchronous." if waiting else ""),
        _advice(case, [burden.step for burden in burdens[:2]]),
        part.locations(at for burden in burdens for at in burden.positions[:4]),
        stake=Stake(inside * idle, f"bound by {burdens[0].gist}: {burdens[0].step}"),
    )


def _burdens(efficiency: Efficiency, part: Part, feeding: Feeding) -> list[_Burden]:
    steps = feeding.steps
    if not steps:
        return []

    def per_pass(ratio: float) -> str:
        return number(round(feeding.per_pass(ratio), 1))

    def loads(chosen: Sequence[Load], space: str, step: Step) -> _Burden:
        positions = sorted(at for load in chosen for at in load.positions)
        gist = f"{max(chosen, key=lambda load: load.per_matrix).bits}-bit loads"
        place = f"{part.opcodes(positions, 2)}, from {part.at(positions[0])}"
        count = per_pass(_per_matrix(chosen))
        count = "an inner loop of" if any(load.repeats for load in chosen) else count
        return _Burden(gist, f"{count} {space} {gist} ({place})", step, positions)

    def others(gist: str, noun: str, positions: Sequence[int], step: Step) -> _Burden:
        clause = f"{len(positions)} {noun} ({part.opcodes(positions, 2)}, from {part.at(positions[0])})"
        return _Burden(gist, clause, step, positions)

    found = []
    if narrow := _narrow_fetches(feeding):
        found.append(loads(narrow, "global", Step.ALIGN))
    if feeding.per_matrix.get(Class.LOCAL_MEMORY, 0) >= MANY_SPILLS * steps:
        found.append(others("spills", "spills and reloads", feeding.spills, Step.FREE_REGISTERS))
    # No array holds TF32, so rounding to it is part of using it.
    rounds = any(part.values.effects[at].number_type == "tf32" for at in feeding.matrix)
    if feeding.conversions_per_matrix >= MANY_CONVERSIONS * steps and not rounds:
        found.append(others("conversions", "conversions", feeding.conversions, Step.CONVERT_ONCE))
    shared = [
        load for load in feeding.loads if load.space == "shared" and (load.bits or 0) <= NARROW_SHARED_BITS
    ]
    if _per_matrix(shared) >= MANY_NARROW_SHARED_LOADS * steps:
        found.append(loads(shared, "shared", Step.MATRIX_LOADS))
    # In code alone, the count may be of paths that rarely run.
    many = part.counts.executed is not None and feeding.others >= MANY_INSTRUCTIONS * steps
    if not found and many and not _mainly_waits_for_memory(efficiency):
        classes = list(feeding.per_matrix.items())[:3]
        clause = listed(f"{per_pass(ratio)} {name}" for name, ratio in classes)
        found.append(
            _Burden("other instructions", f"{clause} instructions", Step.LARGER_TILE, feeding.matrix)
        )
    return found


def _mainly_waits_for_memory(efficiency: Efficiency) -> bool:
    waits = efficiency.waits(Phase.INSIDE) if efficiency.samples_tell else ()
    return efficiency.share_of_time(sum(each.samples for each in waits if each.awaited in _FROM_MEMORY)) > 0.5


def _narrow_fetches(feeding: Feeding) -> list[Load]:
    """Only if they are many and bring most of the bytes: scales are narrow too, as is a path for edges."""
    fetches = feeding.fetches
    if any(load.bits is None for load in fetches):
        return []
    narrow = [load for load in fetches if (load.bits or 0) <= NARROW_BITS]
    brought, whole = (sum(load.per_matrix * (load.bits or 0) for load in each) for each in (narrow, fetches))
    many = _per_matrix(narrow) >= MANY_NARROW_LOADS * (feeding.steps or inf)
    return narrow if 2 * brought > whole and (many or any(load.repeats for load in narrow)) else []


def _per_matrix(loads: Sequence[Load]) -> float:
    return sum(load.per_matrix for load in loads)


def _stalled_loop(efficiency: Efficiency) -> Iterator[Finding]:
    case = efficiency.case
    part, loop = efficiency.part, efficiency.loop
    ranked = efficiency.waits(Phase.INSIDE)
    # Warps that mainly queue for the matrix unit get all that it gives this kind of instruction.
    if ranked and ranked[0].awaited is Awaited.MATRIX_PIPE:
        return
    losses = (wait for wait in ranked if wait.awaited is not Awaited.MATRIX_PIPE)
    waits = [wait for wait in losses if efficiency.share_of_time(wait.samples) >= WAIT_TO_MENTION][:3]
    if not (part and loop and waits) or efficiency.share_of_time(waits[0].samples) < LONG_WAIT:
        return
    # Warps at a block's barrier wait for the slowest, so what holds that one up comes first.
    first = next(
        (wait for wait in waits if wait.awaited in _STEPS and wait.awaited is not Awaited.BLOCK), waits[0]
    )
    step = _step(efficiency, part, first)
    advice = _advice(case, [step]) if step else "Look at these instructions with `sassinspect show --hot`."
    if first.awaited in _FROM_MEMORY and efficiency.bandwidth is None:
        advice += " If each operand is read only once, bandwidth may be the limit; this profile does not say."
    sentences = "; ".join(wait_sentence(efficiency, part, loop, wait) for wait in waits)
    positions = (
        at for wait in waits for site in main_sites(wait) for at in (site.position, *site.sources[:1])
    )
    yield Finding(
        "stalled-loop",
        f"{loop_name(part, loop, sampled=True)} stalls. Of all samples, {sentences}.",
        advice,
        part.locations(dict.fromkeys(positions)),
        stake=Stake(
            efficiency.share_of_time(sum(wait.samples for wait in waits)),
            f"its loop waits for {awaited_words(first)}" + (f": {step}" if step else ""),
        ),
    )


def _step(efficiency: Efficiency, part: Part, wait: Wait) -> Step | None:
    feeding, chip = efficiency.feeding, efficiency.case.chip
    if feeding and _narrow_fetches(feeding):
        return Step.ALIGN if wait.awaited in QUEUES else _STEPS.get(wait.awaited)
    if feeding and chip and wait.awaited in _ON_THE_WAY_TO_REGISTERS:
        is_slow = all(part.graph.instructions[at].opcode in chip.slow_opcodes for at in feeding.matrix)
        # Once such a loop has its tiles in time, larger ones gain little: docs/efficiency.md has the figures.
        if is_slow and any(load.asynchronous for load in feeding.fetches):
            return Step.FASTER_MATRIX
    return _STEPS.get(wait.awaited)


def _outside_matrix_loop(efficiency: Efficiency) -> Iterator[Finding]:
    case = efficiency.case
    part, loop = efficiency.part, efficiency.loop
    if not (part and loop):
        return
    waits = {phase: efficiency.waits(phase) for phase in (Phase.BEFORE, Phase.AFTER)}
    samples = {phase: loop.samples.get(phase, 0) for phase in waits}
    if loop.producers:
        # Groups of warps that take turns wait outside the loop while another group multiplies.
        for phase, found in waits.items():
            samples[phase] -= sum(wait.samples for wait in found if wait.awaited is Awaited.SIGNAL)
            waits[phase] = [wait for wait in found if wait.awaited is not Awaited.SIGNAL]
    if (outside := efficiency.share_of_time(sum(samples.values()))) < MUCH_OUTSIDE:
        return
    phase = max(samples, key=samples.__getitem__)
    shares = {each: percent(share) for each, share in efficiency.shares.items()}
    message = (
        f"{loop_name(part, loop, sampled=True)} has only {shares[Phase.INSIDE]} of the samples: "
        f"{shares[Phase.BEFORE]} fall before it and {shares[Phase.AFTER]} after it."
    )
    if trips := loop.trips:
        message += f" It makes {number(round(trips, 1))} {'pass' if trips < 1.05 else 'passes'} each time."
    positions = []
    if waits[phase]:
        message += f" {phase.capitalize()} it, {wait_sentence(efficiency, part, loop, waits[phase][0])}."
        positions = [site.position for site in waits[phase][0].sites[:3]]
    step = Step.EPILOGUE if phase is Phase.AFTER else Step.PROLOGUE
    yield Finding(
        "outside-matrix-loop",
        message,
        _advice(case, [step]),
        part.locations([*positions, part.graph.position(loop.loop.header)]),
        stake=Stake(outside, f"{shares[phase]} of its samples come {phase} the matrix loop: {step}"),
    )


def _advice(case: Case, steps: Sequence[Step]) -> str:
    return " ".join(case.tuning.advice.get(step, f"{step.capitalize()}.") for step in steps)

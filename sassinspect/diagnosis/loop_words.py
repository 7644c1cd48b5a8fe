"""The facts about a matrix loop, as they stand in a sentence."""

from collections.abc import Sequence

from sassinspect.analysis.feeding import Feeding, Load
from sassinspect.analysis.matrix_loop import MatrixLoop, Phase
from sassinspect.analysis.waits import Site, Wait
from sassinspect.diagnosis.case import Part
from sassinspect.diagnosis.efficiency import Efficiency
from sassinspect.model.instruction import Awaited
from sassinspect.model.tuning import QUEUES, Tuning
from sassinspect.phrases import listed, number, percent

_MOST_SITES = 3
_LEAST_SITE = 0.1  # of its wait's samples
_WORTH_NAMING = 0.1  # of the samples of all code that multiplies
_RARE = 0.25  # executions in a pass

_AWAITED = {
    Awaited.GLOBAL_LOAD: "data from global memory",
    Awaited.SHARED_LOAD: "data from shared memory",
    Awaited.SPILL: "spilled registers",
    Awaited.COPY: "asynchronous copies to arrive",
    Awaited.STORE: "stores to finish",
    Awaited.SIGNAL: "a barrier",
    Awaited.MATRIX: "the multiply to finish",
    Awaited.MATRIX_PIPE: "the busy matrix unit",
    Awaited.GLOBAL_QUEUE: "the queue of global-memory accesses",
    Awaited.SHARED_QUEUE: "the queue of shared-memory accesses",
    Awaited.SLOW_RESULT: "the result of a slow instruction",
}


def awaited_words(wait: Wait) -> str:
    return _AWAITED.get(wait.awaited, wait.words)


def main_sites(wait: Wait) -> Sequence[Site]:
    return [site for site in wait.sites[:_MOST_SITES] if site.samples >= _LEAST_SITE * wait.samples]


def instructions_at(part: Part, positions: Sequence[int], tuning: Tuning | None = None) -> str:
    """As in "the STS at 0x10 and 0x20", or with `tuning`, "the UTMALDG (TMA) at 0x30"."""
    places: dict[str, list[str]] = {}
    for at in positions:
        places.setdefault(part.graph.instructions[at].opcode, []).append(part.at(at))
    return listed(f"the {_named(opcode, tuning)} at {listed(each, 2)}" for opcode, each in places.items())


def _named(opcode: str, tuning: Tuning | None) -> str:
    return f"{opcode} ({tuning.names[opcode]})" if tuning and opcode in tuning.names else opcode


def wait_sentence(efficiency: Efficiency, part: Part, loop: MatrixLoop, wait: Wait) -> str:
    """As in "22% wait for data from global memory: the STS at 0x90 needs the LDG at 0x10"."""
    tuning, sites = efficiency.case.tuning, main_sites(wait)
    start = f"{percent(wait.samples / efficiency.samples)} wait for {awaited_words(wait)}"
    if not sites:
        return f"{start}, spread over {len(wait.sites)} instructions from {part.at(min(wait.sites).position)}"
    places = listed(part.at(site.position) for site in sites)
    if 2 * sum(site.samples for site in sites) < wait.samples:
        places = f"{len(wait.sites)} instructions, most of all {places}"
    sources = list(dict.fromkeys(source for site in sites for source in site.sources))
    if wait.awaited is Awaited.SIGNAL and all(site.sources for site in sites):
        return f"{start} at {places}, that is for {instructions_at(part, sources, tuning)} to arrive"
    if wait.awaited is Awaited.SIGNAL and loop.fetches:
        fetches = instructions_at(part, loop.fetches, tuning)
        return (
            f"{start} at {places}, while {'the producer' if loop.producers else 'it'} fetches with {fetches}"
        )
    if not sources or wait.awaited is Awaited.SIGNAL:
        return f"{start} at {places}"
    if wait.awaited in (Awaited.COPY, Awaited.STORE, Awaited.MATRIX, Awaited.BLOCK):
        return f"{start} at {places} ({instructions_at(part, sources, tuning)})"
    top = sites[0]
    if not top.sources:
        return f"{start} at {places}"
    share = f" ({percent(top.samples / efficiency.samples)})" if top.samples < 0.9 * wait.samples else ""
    source = f"{part.graph.instructions[top.sources[0]].mnemonic} at {part.at(top.sources[0])}"
    verb = "reuses a register of" if wait.awaited in QUEUES else "needs"
    return f"{start}: {instructions_at(part, [top.position])}{share} {verb} the {source}"


def load_words(load: Load, feeding: Feeding, tuning: Tuning) -> str:
    """As in "7 LDGSTS (cp.async, 128-bit)". Those of an inner loop count as often as they ran."""
    count = max(len(load.positions), round(feeding.per_pass(load.per_matrix)))
    facts = ", ".join(
        filter(None, (tuning.names.get(load.opcode), f"{load.bits}-bit" if load.bits else None))
    )
    return f"{count} {load.opcode}" + (f" ({facts})" if facts else "")


def _is_much(loop: MatrixLoop, samples: int) -> bool:
    return samples > _WORTH_NAMING * loop.samples.get(Phase.INSIDE, 0)


def loop_name(part: Part, loop: MatrixLoop, *, sampled: bool = False) -> str:
    """`sampled` is for a sentence on samples, which are of all the code that multiplies."""
    name = f"The matrix loop at {part.header(loop.loop)}"
    own = loop.heat.loops[loop.loop].samples or 0
    has_company = sampled and _is_much(loop, loop.samples.get(Phase.INSIDE, 0) - own)
    return f"{name}, with the multiplies outside it," if has_company else name


def loop_sentence(efficiency: Efficiency) -> str | None:
    """The loop at a glance, whether or not anything is wrong with it. None for a toy."""
    part, loop, feeding = efficiency.part, efficiency.loop, efficiency.feeding
    if not (part and loop and feeding) or efficiency.is_toy:
        return None
    text = f"Matrix loop at {part.header(loop.loop)}"
    text += f" and {len(loop.loops) - 1} more" if len(loop.loops) > 1 else ""
    text += ", with multiplies outside it" if _is_much(loop, loop.unrolled_samples) else ""
    if loop.producers:
        headers = listed(part.header(each) for each in loop.producers)
        text += f", fed by other warps from the loop{'s' * (len(loop.producers) > 1)} at {headers}"
    if shares := efficiency.shares:
        around = [f"{percent(shares[phase])} {phase}" for phase in (Phase.BEFORE, Phase.AFTER)]
        around += [f"{percent(shares[Phase.BESIDE])} in other warps"] if shares[Phase.BESIDE] >= 0.005 else []
        text += f": {percent(shares[Phase.INSIDE])} of samples ({', '.join(around)})"
    opcode = part.graph.instructions[feeding.matrix[0]].opcode
    others = number(round(feeding.others, 1))
    each = f"each of its {len(feeding.matrix)}" if len(feeding.matrix) > 1 else "its one"
    text += f". It runs {others} other instruction{'s' * (others != '1')} for {each} {opcode}"
    # A producer's few warps run their loads less often than the others multiply.
    usual = (load for load in feeding.loads if load.from_afar or feeding.per_pass(load.per_matrix) >= _RARE)
    loads = listed((load_words(load, feeding, efficiency.case.tuning) for load in usual), 3)
    text += f", and loads with {loads}." if loads else "."
    if efficiency.is_memory_bound:
        text += f" Memory is its limit, at {efficiency.bandwidth:.0f}% of the bandwidth."
    return text

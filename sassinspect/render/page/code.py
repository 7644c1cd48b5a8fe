"""A kernel's listing, loops and picture, as the data that the page's scripts lay out."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING

from sassinspect.analysis.function import Heat, hottest_block, hottest_loop
from sassinspect.analysis.graph import Block, Call, Graph
from sassinspect.analysis.heat import Basis
from sassinspect.analysis.loops import Loop
from sassinspect.isa import instruction_set
from sassinspect.model.instruction import Class
from sassinspect.phrases import percent
from sassinspect.render import captions
from sassinspect.render.annotated import source_lines
from sassinspect.render.documents import Json
from sassinspect.render.page.pictures import Picture, prefix

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_CLASSES = {class_: number for number, class_ in enumerate(Class)}
_MOST_LOOPS = 8
_LONGEST_SOURCE = 200


def code_data(heats: Sequence[Heat], picture: Picture) -> Json:
    """`heats` are the kernel's parts: its own function, then its callees."""
    own = heats[0]
    hottest = _hottest(heats)
    return {
        "parts": [_part(heats, number, picture) for number in range(len(heats))],
        "classes": list(_CLASSES),
        "warp": instruction_set(own.graph.function.arch).terms.warp,
        "executed": own.scale.executed,
        "samples": own.scale.samples or None,
        "executedMix": _by_class(heats, [heat.counts.executed for heat in heats]),
        "sampleMix": _by_class(heats, [heat.counts.samples for heat in heats]) if _by_samples(own) else None,
        "loops": _main_loops(heats),
        "loopCount": sum(len(heat.graph.loops) - len(heat.waits) for heat in heats),
        "heat": captions.heat_basis(own.scale),
        "hottest": hottest,
        "start": _skipping_branch(heats) or hottest or _first_matrix(heats) or _place(0, 0),
        "svg": picture.svg and picture.svg.replace("\n", " "),
        "noGraph": picture.failure and f"No graph: {picture.failure}.",
    }


def _part(heats: Sequence[Heat], number: int, picture: Picture) -> Json:
    heat = heats[number]
    graph, counts = heat.graph, heat.counts
    name = captions.function_name(graph.function.name)
    titles = {routine.entry: f"subroutine {captions.routine_name(routine)}" for routine in graph.routines[1:]}
    if number and graph.routines:
        titles[graph.routines[0].entry] = f"function {name}"
    calls = {call.offset: call for call in graph.calls}
    blocks = []
    for block in graph.blocks.values():
        fields = _block(heat, block, number) | {
            "title": titles.get(block.first),
            "node": picture.nodes.get((number, block.first)),
            "call": _callee(heats, number, calls[block.last]) if block.last in calls else None,
        }
        blocks.append({"start": block.start} | {key: value for key, value in fields.items() if value})
    return {
        "name": name,
        "offsets": [each.offset for each in graph.instructions],
        "texts": [each.text for each in graph.instructions],
        "classes": [_CLASSES[each.form.class_] for each in graph.instructions],
        "executed": _plain(counts.executed),
        "threads": _plain(counts.threads),
        "samples": _plain(counts.samples),
        "stalls": _stalls(counts.stalls),
        "sources": _sources(graph),
        "blocks": blocks,
    }


def _block(heat: Heat, block: Block, number: int) -> Json:
    graph = heat.graph
    loop = graph.loop_at(block.first)
    sources = graph.predecessors(block)
    jumps = {
        target: _jump_kind(heat, block, target)
        for target in graph.successors(block)
        if graph.blocks[target].start != block.stop
    }
    remark = None
    if block.first in heat.skipping:
        falls_past = set(jumps.values()) == {"dead"} and len(graph.successors(block)) > 1
        remark = "never taken: it leads to the matrix code" if falls_past else "skips the matrix code"
    return {
        "stop": block.stop,
        "padding": block.padding,
        "depth": loop.depth if loop else 0,
        "frame": f"{prefix(number)}loop-{loop.header:04x}" if loop else None,
        "loop": _loop_heading(heat, loop) if loop and loop.header == block.first else None,
        "from": [source.last for source in sources if source.stop != block.start],
        "jumps": [{"offset": target, "kind": kind} for target, kind in jumps.items()],
        "remark": "targets not known" if block.unresolved else remark,
    }


def _jump_kind(heat: Heat, block: Block, target: int) -> str:
    if heat.edges.get((block.first, target)) == 0:
        return "dead"
    if block.first in heat.skipping:
        return "skip"
    loop = heat.graph.loop_at(target)
    return "back" if loop and loop.header == target and heat.graph.holds(loop, block.first) else "branch"


def _loop_heading(heat: Heat, loop: Loop) -> str:
    share = heat.share(heat.loops[loop])
    shares = [f"{percent(share)} of {'samples' if _by_samples(heat) else 'executions'}"] if share else []
    return " · ".join(
        [f"{captions.loop_kind(heat, loop)} {loop.header:#x}", *captions.loop_facts(heat, loop), *shares]
    )


def _by_samples(heat: Heat) -> bool:
    """A handful of samples is listed, but no shares are taken of it."""
    return heat.scale.basis is Basis.SAMPLES


def _callee(heats: Sequence[Heat], number: int, call: Call) -> Json | None:
    if call.target is not None:
        routine = heats[number].graph.routine_at(call.target)
        return _place(number, call.target) | {"name": captions.routine_name(routine)}
    for other, heat in enumerate(heats):
        if heat.graph.function.name == call.callee:
            return _place(other, 0) | {"name": captions.function_name(heat.graph.function.name)}
    return None


def _place(part: int, offset: int) -> Json:
    return {"part": part, "offset": offset}


def _plain(counts: NDArray[np.int64] | None) -> list[int] | None:
    return None if counts is None else counts.tolist()


def _stalls(stalls: Mapping[str, NDArray[np.int64]]) -> dict[int, list[tuple[str, int]]]:
    """By position, the commonest reason first."""
    found: dict[int, Counter[str]] = defaultdict(Counter)
    for reason, samples in stalls.items():
        for at in samples.nonzero()[0].tolist():
            found[at][reason] = int(samples[at])
    return {at: reasons.most_common() for at, reasons in found.items()}


def _sources(graph: Graph) -> dict[int, Json]:
    """By the position at which each line takes over."""
    found = {}
    previous = None
    for at, line in enumerate(source_lines(graph)):
        if line and line != previous:
            place = f"{PureWindowsPath(line.file).name}:{line.line}"  # which takes both kinds of slash
            found[at] = {"place": place, "text": (line.text or "").strip()[:_LONGEST_SOURCE]}
        previous = line
    return found


def _by_class(heats: Sequence[Heat], weights: Iterable[NDArray[np.int64] | None]) -> Counter[Class] | None:
    totals: Counter[Class] = Counter()
    for heat, own in zip(heats, weights, strict=True):
        for instruction, weight in zip(heat.graph.instructions, _plain(own) or (), strict=False):
            totals[instruction.form.class_] += weight
    return totals or None


def _main_loops(heats: Sequence[Heat]) -> list[Json]:
    """In the order of the listing. A loop ranks at least as high as those inside it, so nests stay whole."""

    def interest(candidate: tuple[int, Loop]) -> tuple[bool, float, int]:
        heat, loop = heats[candidate[0]], candidate[1]
        summary = heat.loops[loop]
        return not summary.matrix, -(heat.share(summary) or 0), -summary.instructions

    loops = [
        (number, loop)
        for number, heat in enumerate(heats)
        for loop in heat.graph.loops
        if loop not in heat.waits
    ]
    telling = (
        (number, loop)
        for number, loop in loops
        if heats[number].loops[loop].matrix or not heats[number].loops[loop].dead
    )
    chosen = set(sorted(telling, key=interest)[:_MOST_LOOPS])
    return [_loop(heats[number], number, loop) for number, loop in loops if (number, loop) in chosen]


def _loop(heat: Heat, number: int, loop: Loop) -> Json:
    summary, trips = heat.loops[loop], heat.trips(loop)
    where = f" of {captions.function_name(heat.graph.function.name)}" if number else ""
    return _place(number, loop.header) | {
        "title": f"{loop.header:#x}{where}",
        "depth": loop.depth,
        "dead": summary.dead,
        "size": summary.instructions,
        "matrix": summary.matrix.total(),
        "spills": summary.spills,
        "trips": captions.trip_count(trips) if trips else None,
        "executed": heat.executed_share(summary),
        "samples": heat.sample_share(summary) if _by_samples(heat) else None,
    }


def _hottest(heats: Sequence[Heat]) -> Json | None:
    if loop := hottest_loop(heats):
        return _place(heats.index(loop[0]), loop[1].header)
    block = hottest_block(heats) if heats[0].scale.basis is not Basis.NESTING else None
    return block and _place(heats.index(block[0]), block[1].first)


def _skipping_branch(heats: Sequence[Heat]) -> Json | None:
    places = (
        _place(n, heat.graph.blocks[min(heat.skipping)].last) for n, heat in enumerate(heats) if heat.skipping
    )
    return next(places, None)


def _first_matrix(heats: Sequence[Heat]) -> Json | None:
    parts = enumerate(heat.graph.instructions for heat in heats)
    return next((_place(n, each.offset) for n, own in parts for each in own if each.form.matrix), None)

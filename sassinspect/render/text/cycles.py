"""The text of `cycles`: a kernel's occupancy, and a small table for each hot loop."""

from collections.abc import Iterator, Sequence

from sassinspect.model.cycles import LATENCY, KernelCycles, LoopCycles
from sassinspect.model.kernel import Kernel
from sassinspect.model.multiprocessor import Pipe
from sassinspect.phrases import counted, listed, number
from sassinspect.render.captions import kernel_facts
from sassinspect.render.cycle_sentences import (
    CycleSentences,
    cycle_count,
    occupancy_sentences,
    shown_delays,
    shown_fillers,
)
from sassinspect.render.text.terminal import Line, Piece, Terminal, table, text_of

_BAR = 30
_OWN_PATH, _BANK = "one warp", "register bank"


def cycles_lines(
    kernel: Kernel, name: str, cycles: KernelCycles, terminal: Terminal, *, all_loops: bool
) -> Iterator[Line]:
    sentences = CycleSentences(kernel)
    yield [(name, "bold")]
    yield from terminal.prose(" · ".join(kernel_facts(kernel)), style="dim")
    if cycles.occupancy:
        yield from terminal.prose(occupancy_sentences(cycles.occupancy))
    if cycles.pipes_percent:
        yield from terminal.prose(sentences.launch_pipes(cycles.pipes_percent))
    shown = [loop for loop in cycles.loops if loop.is_hot or all_loops]
    for loop in shown:
        yield []
        yield from _loop_lines(loop, sentences.heading(loop), sentences, terminal)
    if cycles.straight:
        yield []
        yield from _loop_lines(cycles.straight, "The whole kernel", sentences, terminal, is_loop=False)
    notes = [sentences.caveat(each) for each in cycles.caveats]
    if others := len(cycles.loops) - len(shown):
        notes.append(f"It has {counted(others, 'other loop')}, which --all-loops shows.")
    if cycles.unlisted_loops:
        notes.append(f"Its {cycles.unlisted_loops:,} coldest loops were not looked at.")
    yield from [[]] if notes else ()
    for note in notes:
        yield from terminal.prose(note, style="dim")


def _loop_lines(
    loop: LoopCycles, heading: str, sentences: CycleSentences, terminal: Terminal, *, is_loop: bool = True
) -> Iterator[Line]:
    yield from terminal.prose(heading, style="bold")
    yield from terminal.prose(sentences.iteration(loop, is_loop=is_loop), 2)
    if loop.floor is None:
        return
    yield []
    yield from _indented(_bars(loop))
    yield []
    yield from terminal.prose(sentences.limit(loop), 2)
    if rows := _delay_rows(loop, sentences) or _filler_rows(loop, sentences):
        for *cells, places in _indented(table(rows, ">><<")):
            yield from terminal.beside(cells, text_of(places), "dim")
    for sentence in (*sentences.coverage(loop), *sentences.outlook(loop)):
        yield from terminal.prose(sentence, 2)
    for note in sentences.notes(loop):
        yield from terminal.prose(note, 2, style="dim")


def _indented(lines: Iterator[Line]) -> Iterator[Line]:
    return (["    ", *line] for line in lines)


def _bars(loop: LoopCycles) -> Iterator[Line]:
    """The pipes in use and one warp's path, the longest first, and then the totals on the same scale."""
    parts: list[tuple[str, float | None]] = [(pipe, load) for pipe, load in loop.pipes.items() if load != 0]
    parts += [(_OWN_PATH, loop.own_path)] * (loop.own_path is not None)
    parts.sort(key=lambda part: -(part[1] or 0))
    bank = loop.register_cycles if loop.is_bound_by_banks else None  # simulated, so no part of the floor
    totals = {"floor": loop.floor, _BANK: bank, "estimate": loop.estimate, "measured": loop.measured}
    longest = max(each or 0 for each in totals.values()) or 1
    limit = _OWN_PATH if loop.limit == LATENCY else loop.limit

    def row(label: str, cycles: float | None, mark: str, style: str) -> Sequence[Piece]:
        if cycles is None:
            return label, "?", ("not known", "dim")
        return label, cycle_count(cycles), (mark * round(_BAR * cycles / longest), style)

    rows: list[Sequence[Piece]] = [("", ("cycles", "dim"), "")]
    for label, cycles in parts:
        rows.append(
            row(
                label, cycles, "█", "yellow" if label == limit else "green" if label == Pipe.TENSOR else "dim"
            )
        )
    rows += (row(label, cycles, "░", "") for label, cycles in totals.items() if cycles is not None)
    return table(rows, "<><")


def _filler_rows(loop: LoopCycles, sentences: CycleSentences) -> list[Sequence[Piece]]:
    return [
        (
            f"{cycle_count(each.cycles)} cycles",
            number(round(each.executions, 1)),
            each.mnemonic,
            listed(map(sentences.place, each.locations[:2])),
        )
        for each in shown_fillers(loop)
    ]


def _delay_rows(loop: LoopCycles, sentences: CycleSentences) -> list[Sequence[Piece]]:
    return [
        (
            f"{cycle_count(each.cycles)} cycles",
            number(each.instructions),
            each.source.mnemonic,
            f"{sentences.place(each.source)} → {each.waiter.opcode} at {each.waiter.offset:#x}",
        )
        for each in shown_delays(loop)
    ]

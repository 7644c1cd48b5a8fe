"""The table of `show --by-line`."""

from collections.abc import Iterator

from sassinspect.analysis.excerpt import Excerpt, LineSum
from sassinspect.analysis.function import FunctionAnalysis
from sassinspect.phrases import percent
from sassinspect.render import captions, styles
from sassinspect.render.text.terminal import Line, Piece, Terminal, printable, table, text_of

_MOST_OPCODES = 4
_SHORTEST_TEXT = 20  # columns


def source_table_lines(excerpt: Excerpt, terminal: Terminal) -> Iterator[Line]:
    """A row for each source line, under its file's name. A line without text shows its opcodes instead."""
    analysis, sums = excerpt.analysis, excerpt.lines
    rows = [_cells(analysis, each, str(each.source.line) if each.source else "none") for each in sums]
    rows.append(_cells(analysis, excerpt.total, "total"))
    columns = [name for name in rows[0] if any(text_of(row[name]) for row in rows)]
    head: list[Piece] = [(name, "dim") for name in columns]
    first, *lines, total = table(
        [head, *([row[name] for name in columns] for row in rows)], ">" * len(columns)
    )
    room = terminal.width and max(
        terminal.width - sum(len(text_of(piece)) for piece in first) - 2, _SHORTEST_TEXT
    )
    texts = [each.source.text.expandtabs(4) if each.source and each.source.text else "" for each in sums]
    indent = min((len(text) - len(text.lstrip()) for text in texts if text), default=0)
    yield first
    file = None
    for each, line, text in zip(sums, lines, texts, strict=True):
        if each.source and each.source.file != file:
            file = each.source.file
            yield [(file, "bold")]
            if library := each.source.library:
                note = f"This is {library}'s code. The input names no line of yours that calls it."
                yield from terminal.prose(note, style="dim")
        reason = captions.stall_note(analysis, each.stalls)
        note = f"  [{reason}]" if reason else ""
        shown = printable(text[indent:]) or _opcodes(each)
        style = "" if text and not each.summary.dead else "dim"
        if note and room and len(shown) + len(note) > room:  # where warps stall, all of the text matters
            yield from terminal.beside([*line, "  "], shown, style, note.strip())
        else:
            yield [*line, "  ", (_shortened(shown, room) if room else shown, style), (note, "dim")]
    yield total


def _cells(analysis: FunctionAnalysis, line: LineSum, label: str) -> dict[str, Piece]:
    summary = line.summary
    style, share = "dim" if summary.dead else "", analysis.sample_share(summary)
    executed, matrix = analysis.executed_share(summary), summary.matrix.total()
    return {
        "line": (label, "dim"),
        "size": (f"{summary.instructions:,}", style),
        "matrix": (f"{matrix:,}" if matrix else "", styles.TENSOR.terminal),
        "executed": ("never" if summary.dead else percent(executed) if executed else "", style),
        "samples": (percent(share) if share else "", styles.HEAT[analysis.level(summary)].terminal),
        "spills": (f"{summary.spills:,}" if summary.spills else "", styles.ALERT.terminal),
        "live": ("" if line.live is None else str(line.live), style),
    }


def _opcodes(line: LineSum) -> str:
    named = [f"{count:,} {opcode}" for opcode, count in line.opcodes.most_common(_MOST_OPCODES)]
    return ", ".join(named + ["…"] * (len(line.opcodes) > _MOST_OPCODES))


def _shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"

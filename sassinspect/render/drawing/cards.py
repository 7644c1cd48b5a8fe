"""What a node and the legend say, in Graphviz's HTML-like labels. All text goes through `text`."""

import html
from collections.abc import Iterable, Iterator, Sequence

from sassinspect.analysis.function import FunctionAnalysis
from sassinspect.analysis.profile.heat import LEVELS, Basis, Summary
from sassinspect.model.instruction import Class, Flow, Instruction
from sassinspect.phrases import counted, percent
from sassinspect.render import captions, styles
from sassinspect.render.drawing.outline import Node
from sassinspect.render.styles import CLASS_COLOURS, Colour
from sassinspect.render.text.terminal import printable

SANS = "Helvetica"
_MONO = "DejaVu Sans Mono,Menlo,Consolas,monospace"
_LONGEST_TEXT = 64
_BAR_POINTS = 170
_MOST_CLASSES = 4
_MOST_ROWS = 4  # of matrix forms, and of branches
_NOT_IN_XML = {0xFFFE: "?", 0xFFFF: "?"}
_PLAIN_TABLE = '<table border="0" cellborder="0" cellspacing="0" cellpadding="{}">{}</table>'


def text(
    words: str,
    colour: Colour = styles.INK,
    *,
    size: float = 10,
    bold: bool = False,
    mono: bool = False,
    longest: int | None = _LONGEST_TEXT,
) -> str:
    words = printable(words).translate(_NOT_IN_XML) or " "
    if longest and len(words) > longest:
        words = words[: longest - 1] + "…"
    if mono:
        words += " " * (len(words) // 20)  # Graphviz rounds each letter's width down, and a browser does not
    # Graphviz would put the node's name for \N, even here.
    escaped = html.escape(words).replace("\\", "\\\\").replace("]", "&#93;")
    face = f' face="{_MONO}"' if mono else ""
    content = f"<b>{escaped}</b>" if bold else escaped
    return f'<font color="{colour.light}" point-size="{size}"{face}>{content}</font>'


def stacked(lines: Iterable[str], padding: int = 1) -> str:
    return _PLAIN_TABLE.format(padding, "".join(f'<tr><td align="left">{line}</td></tr>' for line in lines))


def _beside(cells: Iterable[str], padding: int = 0) -> str:
    return _PLAIN_TABLE.format(padding, f"<tr>{''.join(cells)}</tr>")


def _row(content: str, fill: Colour | None = None, padding: int = 1) -> str:
    background = f' bgcolor="{fill.light}"' if fill else ""
    cell = f'<td colspan="2" align="left" cellpadding="{padding}"{background}>{content}</td>'
    return f"<tr>{cell}</tr>"


def card(
    analysis: FunctionAnalysis, node: Node, listed: int | None, crowded: bool, offsets_known: bool
) -> str:
    """A node of at most `listed` instructions lists them. A longer one gives its mix.

    In a crowded picture, a cold node does so in one line.
    """
    summary = node.summary
    rows = [_heading(analysis, node, offsets_known)]
    if node.span and (listed is None or len(node.span) <= listed):
        rows += (_instruction(analysis, at, offsets_known, whole=listed is None) for at in node.span)
    elif crowded and not summary.matrix and not analysis.level(summary):
        rows += _brief(summary)
    else:
        rows += _digest(analysis, node, offsets_known)
    rows += _remarks(analysis, node)
    rows.append('<tr><td colspan="2" cellpadding="0" height="3"></td></tr>')
    fill = styles.DEAD_FILL if summary.dead else styles.CARD
    frame = _frame(bool(summary.matrix), summary.dead, fill)
    return f'<table {frame} cellborder="0" cellspacing="0" cellpadding="3">{"".join(rows)}</table>'


def _frame(tensor: bool, dead: bool, fill: Colour) -> str:
    colour = styles.TENSOR if tensor else styles.DEAD if dead else styles.RULE
    dashes = ' style="dashed"' if dead else ""
    return f'border="{3 if tensor else 1}" color="{colour.light}" bgcolor="{fill.light}"{dashes}'


def _heading(analysis: FunctionAnalysis, node: Node, offsets_known: bool) -> str:
    summary = node.summary
    title = captions.address(node.first) if offsets_known else ""
    facts = []
    if node.span:
        if node.name and (node.name.startswith(".L") or not title):
            title = f"{title} {node.name}".strip()
        if runs := analysis.runs(node.first):
            facts.append(f"×{runs:,}")
    elif len(node.loops) == 1 and len(node.blocks) == len(node.loops[0].blocks):
        title = f"{captions.loop_kind(analysis, node.loops[0])} {title}"
        facts += [] if summary.dead else captions.loop_facts(analysis, node.loops[0])
    else:
        title += " …"
    if share := analysis.share(summary):
        facts.append(percent(share))
    ink = styles.MUTED if summary.dead else styles.INK
    fill = styles.DEAD_FILL if summary.dead else styles.HEAT[analysis.level(summary)]
    right = text("   never ran" if summary.dead else "   " + " · ".join(facts), ink, bold=summary.dead)
    return (
        f'<tr><td align="left" bgcolor="{fill.light}">{text(title, ink, bold=True, longest=40)}</td>'
        f'<td align="right" bgcolor="{fill.light}">{right}</td></tr>'
    )


def _instruction(analysis: FunctionAnalysis, at: int, offsets_known: bool, whole: bool = False) -> str:
    instruction = analysis.graph.instructions[at]
    dead = analysis.runs(instruction.offset) == 0
    words = _spelled(analysis, instruction)
    if whole and offsets_known:
        words = f"{instruction.offset:04x}  {words}"
    longest = 4 * _LONGEST_TEXT if whole else _LONGEST_TEXT
    if instruction.form.matrix:
        return _matrix_row(words, dead, longest)
    colour = styles.DEAD if dead else CLASS_COLOURS[instruction.form.class_]
    return _row(text(f" {words} ", colour, size=9, mono=True, longest=longest))


def _spelled(analysis: FunctionAnalysis, instruction: Instruction) -> str:
    if instruction.flow is Flow.CALL and instruction.callee and instruction.callee not in instruction.text:
        return f"{instruction.text} ({captions.function_name(instruction.callee)})"
    return instruction.text


def _matrix_row(words: str, dead: bool, longest: int = _LONGEST_TEXT) -> str:
    content = text(f" {words} ", styles.TENSOR, size=9, bold=True, mono=True, longest=longest)
    return _row(content, None if dead else styles.TENSOR_FILL, padding=2)


def _brief(summary: Summary) -> Iterator[str]:
    class_, count = captions.mix(summary)[0]
    words = f"{counted(summary.instructions, 'instruction')}, {count:,} {class_}"
    yield _row(text(f" {words}", styles.MUTED, size=9))
    if not summary.dead:
        yield _row(_bar(summary), padding=3)


def _digest(analysis: FunctionAnalysis, node: Node, offsets_known: bool) -> Iterator[str]:
    summary = node.summary
    size = counted(summary.instructions, "instruction")
    if len(node.blocks) > 1 and not node.span:
        loops = sum(1 for loop in node.loops for _ in loop.nest())
        size += f" in {len(node.blocks):,} blocks" + (f", {counted(loops, 'loop')}" if loops > 1 else "")
    yield _row(text(size, styles.MUTED, size=9), padding=3)
    yield _row(_bar(summary), padding=3)
    classes = captions.mix(summary)
    words = [
        text(f"{count:,} {class_}  ", styles.DEAD if summary.dead else CLASS_COLOURS[class_], size=9)
        for class_, count in classes[:_MOST_CLASSES]
    ]
    for at in range(0, len(words), 2):
        more = text("…", styles.MUTED, size=9) if at + 2 == _MOST_CLASSES < len(classes) else ""
        yield _row(text(" ", size=9) + "".join(words[at : at + 2]) + more)
    forms = summary.matrix.most_common()
    for form, count in forms[:_MOST_ROWS]:
        yield _matrix_row(f"{count:,} × {form}", summary.dead)
    if len(forms) > _MOST_ROWS:
        yield _matrix_row(f"and {counted(len(forms) - _MOST_ROWS, 'other form')}", summary.dead)
    branches = [at for at in node.span or () if analysis.graph.instructions[at].flow is not Flow.NEXT]
    for at in branches[-_MOST_ROWS:]:
        yield _instruction(analysis, at, offsets_known)


def _bar(summary: Summary) -> str:
    widths: dict[Colour, int] = {}
    for class_, count in captions.mix(summary):
        colour = styles.RULE if summary.dead and class_ is not Class.TENSOR else CLASS_COLOURS[class_]
        widths[colour] = widths.get(colour, 0) + count
    # A cell without a fixed size stretches, so the bar is as wide as its node.
    return _beside(
        f'<td bgcolor="{colour.light}" height="6" width="{width}"></td>'
        for colour, count in widths.items()
        for width in [max(round(_BAR_POINTS * count / summary.instructions), 2)]
    )


def _remarks(analysis: FunctionAnalysis, node: Node) -> Iterator[str]:
    graph = analysis.graph
    for first in node.blocks:
        block = graph.blocks[first]
        if block.unresolved:
            yield _row(text("targets not known", styles.ALERT, size=9), padding=3)
        leaves = graph.instructions[block.stop - 1].flow in (Flow.EXIT, Flow.RETURN)
        if first in analysis.skipping and leaves:
            yield _row(text("always leaves here: skips the matrix code", styles.ALERT, bold=True), padding=3)


def legend(analyses: Sequence[FunctionAnalysis], classes: Iterable[Class], folded: bool) -> str:
    """Explains only what the picture has."""

    present = set(classes)

    def key(sample: str, words: str) -> str:
        caption = text(f" {words}   ", styles.MUTED, size=9)
        return f'<td width="26" height="18" fixedsize="true">{sample}</td><td align="left">{caption}</td>'

    def box(tensor: bool, dead: bool, fill: Colour) -> str:
        return (
            f'<table {_frame(tensor, dead, fill)} cellborder="0" cellspacing="0"><tr><td></td></tr></table>'
        )

    measured = any(analysis.counts.executed is not None for analysis in analyses)
    shapes = (
        [key(box(True, False, styles.TENSOR_FILL), "matrix instructions")] if Class.TENSOR in present else []
    )
    if measured:
        shapes.append(key(box(False, True, styles.DEAD_FILL), "never ran"))
        shapes.append(key(text("×N", size=9), "executions, by warps"))
    if folded:
        shapes.append(key(text("…", bold=True), "folded blocks"))
    lines = [_beside(shapes, 2)] if shapes else []

    for basis in dict.fromkeys(analysis.scale.basis for analysis in analyses):
        if basis is Basis.NESTING:
            title, steps = "loop depth", [*map(str, range(len(LEVELS))), f"{len(LEVELS)}+"]
        else:
            title = "share of samples" if basis is Basis.SAMPLES else "share of executed instructions"
            steps = [f"<{LEVELS[0]:.0%}", *(f"≥{least:.0%}" for least in LEVELS)]
        cells = (
            f'<td bgcolor="{colour.light}" width="34">{text(step, size=9)}</td>'
            for colour, step in zip(styles.HEAT, steps, strict=True)
        )
        caption = f'<td align="left" width="200">{text("  " + title, styles.MUTED, size=9)}</td>'
        lines.append(_beside([*cells, caption], 2))

    names: dict[Colour, list[str]] = {}
    for class_ in (each for each in Class if each in present):
        names.setdefault(CLASS_COLOURS[class_], []).append(class_)
    words = [text(f"■ {', '.join(own)}   ", colour, size=9) for colour, own in names.items()]
    lines += ("".join(words[at : at + 4]) for at in range(0, len(words), 4))
    return stacked(lines, 2)

"""Writes the DOT of a picture: kernels side by side, routines apart, and loops as nested clusters."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sassinspect.analysis.cfg.loops import Loop
from sassinspect.analysis.function import FunctionAnalysis
from sassinspect.phrases import percent
from sassinspect.render import captions, styles
from sassinspect.render.drawing.cards import SANS, card, legend, stacked, text
from sassinspect.render.drawing.outline import DEFAULT_NODES, Link, Node, Outline, outline
from sassinspect.render.text.terminal import printable

# Graphviz recurses into clusters, and nobody can count more frames than this.
_DEEPEST_CLUSTER = 12
#: A picture of few nodes has room to list longer blocks: (most nodes, most instructions).
_ROOM = ((12, 10), (18, 4))
_ALWAYS_LISTED = 2
_LINK_STYLES = {
    "forward": (styles.MUTED, ""),
    "back": (styles.LOOP, "penwidth=1.8"),
    "dead": (styles.RULE, "style=dashed"),
    "skip": (styles.ALERT, "penwidth=3, arrowsize=0.9"),  # taken, in place of the way to the matrix code
    "avoided": (styles.ALERT, "style=dashed, penwidth=1.5"),  # that way
}


class Figure(NamedTuple):
    """One function."""

    analysis: FunctionAnalysis
    outline: Outline | None = None  # where the nodes and edges are given
    prefix: str = ""  # of its ids, which must differ from those of other figures in a picture or a page


class Panel(NamedTuple):
    """One kernel: its own function, then its callees."""

    title: str  # none is drawn if it is empty
    subtitle: str
    figures: Sequence[Figure]


class Drawing(NamedTuple):
    dot: str
    nodes: Mapping[str, tuple[int, ...]]  # the first offsets of the blocks in each node, by its id
    folded: bool  # some node holds several blocks


def draw(panels: Sequence[Panel], *, full: bool = False, most_nodes: int | None = None) -> Drawing:
    """`full` lists every instruction, and folds no blocks unless `most_nodes` is given for each function."""
    limit = most_nodes or (None if full else DEFAULT_NODES)
    body: list[str] = []
    nodes: dict[str, Node] = {}
    for number, panel in enumerate(panels):
        title = [text(panel.title, size=15, bold=True, longest=90)] if panel.title else []
        for line in filter(None, (panel.subtitle, captions.heat_basis(panel.figures[0].analysis.scale))):
            title.append(text(line, styles.MUTED, longest=None))
        body += (f'subgraph "cluster_panel{number}" {{', f'class="panel"; label=<{stacked(title)}>;')
        body.append("peripheries=0; labelloc=t;")
        for position, figure in enumerate(panel.figures):
            plan = figure.outline or outline(figure.analysis, limit)
            nodes.update({_id(figure, node.first): node for node in plan.nodes})
            body += _figure(figure, plan, full, is_callee=position > 0)
        body.append("}")
    folded = any(not node.span for node in nodes.values())
    analyses = [figure.analysis for panel in panels for figure in panel.figures]
    classes = {class_ for node in nodes.values() for class_ in node.summary.classes}
    lines = [
        "digraph cfg {",
        f'graph [fontname="{SANS}", bgcolor="{styles.PAPER.light}", pad=0.2, nodesep=0.35, ranksep=0.28,',
        "  newrank=true, labeljust=l];",
        f'node [shape=plain, fontname="{SANS}"];',
        f'edge [fontname="{SANS}", color="{styles.MUTED.light}", arrowsize=0.7];',
        *body,
        # Last, or the clusters would inherit it.
        f"labelloc=b; label=<{legend(analyses, classes, folded)}>;",
        "}\n",
    ]
    return Drawing("\n".join(lines), {id_: node.blocks for id_, node in nodes.items()}, folded)


def _quoted(name: str) -> str:
    """DOT has no escape for a backslash that stands before a quote."""
    return '"' + printable(name).replace("\\", "/").replace('"', '\\"') + '"'


def _id(figure: Figure, first: int) -> str:
    return f"{figure.prefix}block-{first:04x}"


def _figure(figure: Figure, plan: Outline, full: bool, is_callee: bool) -> Iterator[str]:
    analysis, graph = figure.analysis, figure.analysis.graph
    room = next((most for nodes, most in _ROOM if len(plan.nodes) <= nodes), _ALWAYS_LISTED)
    crowded = len(plan.nodes) > _ROOM[0][0]
    names = {node.first: _quoted(node.name or _id(figure, node.first)) for node in plan.nodes}

    frames: dict[Loop, Loop] = {}
    for each in graph.loops:
        frames[each] = frames[each.parent] if each.parent and each.depth > _DEEPEST_CLUSTER else each
    # What each loop holds, and each routine, by its entry.
    contents: dict[Loop | int, list[Node | Loop]] = defaultdict(list)
    framed: set[Loop] = set()
    for node in plan.nodes:
        member: Node | Loop = node
        loop = frames[node.around] if node.around else None
        while loop:
            contents[loop].append(member)
            if loop in framed:
                break
            framed.add(loop)
            member, loop = loop, loop.parent
        else:
            contents[graph.routine_at(node.first).entry].append(member)

    def inside(holder: Loop | int) -> Iterator[str]:
        for each in contents[holder]:
            if isinstance(each, Loop):
                yield from _loop_frame(figure, each, plan.offsets_known)
                yield from inside(each)
                yield "}"
            else:
                label = card(analysis, each, None if full else room, crowded, plan.offsets_known)
                identity = f'id={_quoted(_id(figure, each.first))}, class="{_classes(analysis, each)}"'
                yield f"{names[each.first]} [{identity}, label=<{label}>];"

    for position, routine in enumerate(graph.routines):
        if routine.entry not in contents:
            continue
        if not position and not is_callee:
            yield from inside(routine.entry)
            continue
        words = f"{'subroutine' if position else 'function'} {captions.routine_name(routine)}"
        yield f"subgraph {_quoted(f'cluster_{figure.prefix}routine-{routine.entry:04x}')} {{"
        yield f'class="routine"; label=<{text(words, size=11, bold=True)}>; peripheries=1;'
        yield f'style="rounded"; color="{styles.RULE.light}"; penwidth=1; margin=12;'
        yield from inside(routine.entry)
        yield "}"
    for link in plan.links:
        yield f"{names[link.source]} -> {names[link.target]} [{_link_attributes(analysis, link)}];"


def _classes(analysis: FunctionAnalysis, node: Node) -> str:
    summary = node.summary
    marks = {"folded": not node.span, "tensor": summary.matrix, "dead": summary.dead}
    return " ".join(["block", f"heat-{analysis.level(summary)}", *(mark for mark in marks if marks[mark])])


def _loop_frame(figure: Figure, loop: Loop, offsets_known: bool) -> Iterator[str]:
    analysis = figure.analysis
    summary = analysis.loops[loop]
    title = captions.loop_kind(analysis, loop) + (
        f" {captions.address(loop.header)}" if offsets_known else ""
    )
    words = captions.loop_facts(analysis, loop)
    if share := analysis.share(summary):
        words.append(percent(share))
    colour = styles.DEAD if summary.dead else styles.LOOP
    fill = styles.HEAT[0] if summary.dead else styles.LOOP_FILLS[(loop.depth - 1) % 2]
    name = f"{figure.prefix}loop-{loop.header:04x}"
    yield f"subgraph {_quoted('cluster_' + name)} {{"
    # Two short lines stay clear of the edge that enters in the middle.
    lines = [text(title, colour, bold=True), *([text(" · ".join(words), colour, size=9)] if words else [])]
    yield f'id={_quoted(name)}; class="loop"; label=<{stacked(lines, 0)}>;'
    yield f'style="rounded,filled{",dashed" if summary.dead else ""}"; peripheries=1; penwidth=1.2;'
    yield f'margin=10; color="{colour.light}"; fillcolor="{fill.light}";'


def _link_attributes(analysis: FunctionAnalysis, link: Link) -> str:
    if link.call:
        return f'class="call", style=dotted, arrowhead=open, label=<{text(" call", styles.MUTED, size=9)}>'
    graph = analysis.graph
    conditions = {graph.cfg.edges[source, target]["condition"] for source, target in link.edges}
    condition = next(iter(conditions)) if len(conditions) == 1 else None
    kind = _link_kind(analysis, link)
    colour, style = _LINK_STYLES[kind]
    ends = [(graph.blocks[source], graph.blocks[target]) for source, target in link.edges]
    falls = any(source.stop == target.start and len(graph.successors(source)) <= 2 for source, target in ends)
    attributes = [f'class="{kind}"', f'color="{colour.light}"', style, "weight=4" if falls else ""]

    words = f"@{condition}" if condition else ""
    if kind == "skip":
        lines = [f"{words} skips the".strip(), "matrix code"]
        label = stacked((text(f"  {line} ", colour, size=11, bold=True) for line in lines), 0)
    elif kind == "avoided":
        label = text(f"  {words} never taken ", colour, bold=True)
    else:
        label = words and text(f"  {words} ", styles.DEAD if kind == "dead" else colour, size=9)
    return ", ".join(filter(None, (*attributes, label and f"label=<{label}>")))


def _link_kind(analysis: FunctionAnalysis, link: Link) -> str:
    graph = analysis.graph
    never = bool(link.edges) and all(analysis.edges.get(edge) == 0 for edge in link.edges)
    for source, target in link.edges:
        if source in analysis.skipping and analysis.edges.get((source, target)) != 0:
            return "skip"
        if source in analysis.skipping and never and len(graph.cfg.succ[source]) <= 2:
            return "avoided"
    if never:
        return "dead"
    loop = graph.loop_at(link.target)
    return (
        "back"
        if loop and loop.header == link.target and analysis.graph.holds(loop, link.source)
        else "forward"
    )

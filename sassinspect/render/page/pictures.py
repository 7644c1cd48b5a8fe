"""Each kernel's graph for the page. One that Graphviz cannot lay out is drawn coarser, or left out."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sassinspect.analysis.function import FunctionAnalysis
from sassinspect.analysis.profile.heat import combined
from sassinspect.errors import ToolError
from sassinspect.phrases import counted
from sassinspect.render.drawing import Figure, Panel, draw, render
from sassinspect.render.drawing.layout import LayoutError
from sassinspect.render.drawing.outline import DEFAULT_NODES

#: What to try, in order: the most nodes for each function, and the seconds that Graphviz gets.
_ATTEMPTS = ((DEFAULT_NODES, 10), (12, 5))
_MOST_CALLEES = 8


class Picture(NamedTuple):
    svg: str | None
    nodes: Mapping[tuple[int, int], str]  # the id of the node that holds a block, by its part and offset
    failure: str | None = None


def prefix(part: int) -> str:
    """Of the ids in the picture. Parts are a kernel's functions, its own first."""
    return f"f{part}-"


def picture(analyses: Sequence[FunctionAnalysis]) -> Picture:
    parts = _parts_to_draw(analyses)
    if not parts:
        return Picture(None, {}, "it has no instructions")
    left_out = len(analyses) - len(parts)
    subtitle = f"{counted(left_out, 'more callee')} in the listing only" if left_out else ""
    panel = Panel("", subtitle, [Figure(analyses[part], prefix=prefix(part)) for part in parts])
    failure = ""
    for most_nodes, seconds in _ATTEMPTS:
        drawing = draw([panel], most_nodes=most_nodes)
        try:
            svg = render(drawing.dot, "svg", seconds).decode()
        except ToolError as error:
            failure = error.cause if isinstance(error, LayoutError) else str(error)
            continue
        nodes = {
            (part, first): node
            for node, blocks in drawing.nodes.items()
            for part in parts
            if node.startswith(prefix(part))
            for first in blocks
        }
        return Picture(svg, nodes)
    return Picture(None, {}, failure)


def _parts_to_draw(analyses: Sequence[FunctionAnalysis]) -> list[int]:
    def interest(part: int) -> tuple[bool, bool, float]:
        whole = combined(analyses[part].routines.values())
        return part > 0, not whole.matrix, -(analyses[part].share(whole) or 0)

    parts = [part for part, analysis in enumerate(analyses) if analysis.graph.instructions]
    return sorted(sorted(parts, key=interest)[: _MOST_CALLEES + 1])

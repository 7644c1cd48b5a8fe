"""Control-flow graphs as pictures.

    drawing = draw([Panel("gemm", "sm_90", [Figure(analysis_of(graph, counts))])])
    svg = render(drawing.dot, "svg").decode()

In an SVG, a node is a `<g>` with the id `<prefix>block-<first offset, as 4 or more hex digits>` and the class
`block`, and where they apply `folded`, `tensor`, `dead` and `heat-0` to `heat-4`. Each shape has the classes
`fill-<name>` and `stroke-<name>` of its colours in `styles.PALETTE`, which `stylesheet` sets.
"""

from sassinspect.render.drawing.dot import Drawing, Figure, Panel, draw
from sassinspect.render.drawing.layout import render, stylesheet

__all__ = ["Drawing", "Figure", "Panel", "draw", "render", "stylesheet"]

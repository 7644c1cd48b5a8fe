"""The outline of a graph whose nodes and edges a disassembler chose. They need not be basic blocks."""

from sassinspect.analysis.annotation import Annotated
from sassinspect.readers.listing.dot_graph import DotFunction
from sassinspect.render.drawing.outline import Link, Node, Outline


def given_outline(given: DotFunction, found: Annotated) -> Outline:
    own, analysis, positions = found.own, found.analysis, found.positions
    graph = analysis.graph
    starts = [own.position(node.offset) for node in given.nodes]
    nodes: dict[str, Node] = {}
    for node, start, stop in zip(given.nodes, starts, [*starts[1:], len(positions)], strict=True):
        span = range(positions[start], positions[stop - 1] + 1)
        first = graph.instructions[span.start].offset
        blocks = tuple(dict.fromkeys(graph.block_at(graph.instructions[at].offset).first for at in span))
        summary = analysis.of_range(span.start, span.stop)
        nodes[node.name] = Node(first, summary, graph.loop_at(first), blocks, span, name=node.name)

    links = []
    for edge in given.edges:
        source, target = nodes[edge.source], nodes[edge.target]
        origin = graph.block_at(graph.instructions[positions[own.position(edge.origin)]].offset).first
        leaving = [first for first in source.blocks if target.first in graph.cfg.succ[first]]
        # A node may branch to one target twice. A label may also part two nodes inside one block.
        chosen = [first for first in leaving if first >= origin][:1] or leaving[-1:]
        links.append(Link(source.first, target.first, tuple((first, target.first) for first in chosen)))
    return Outline(list(nodes.values()), links, given.offsets_known or graph is not own)

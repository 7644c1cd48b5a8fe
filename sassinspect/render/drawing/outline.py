"""Chooses a picture's nodes and edges. A big function is folded, and only its hot parts are spelled out."""

import heapq
from collections.abc import Sequence
from itertools import count, groupby
from operator import itemgetter
from typing import NamedTuple

from sassinspect.analysis.cfg.loops import Loop
from sassinspect.analysis.function import FunctionAnalysis
from sassinspect.analysis.profile.heat import Basis, Summary, combined

#: About as many nodes as can be read on one screen.
DEFAULT_NODES = 24
#: A node opens into at most this many. One with more parts opens into a few chunks of them.
_WIDEST_SPLIT, _CHUNKS = 11, 4
_MOST_ROUTINES = 8

Item = int | Loop  # a block, by its first offset, or a whole loop


class Node(NamedTuple):
    first: int  # the offset that names it
    summary: Summary
    around: Loop | None  # the loop that it is drawn inside
    blocks: tuple[int, ...]  # of the graph
    span: range | None = None  # its instructions, unless it is folded
    loops: tuple[Loop, ...] = ()  # the outermost of those folded into it
    name: str | None = None  # in the graph that it was read from


class Link(NamedTuple):
    source: int  # nodes, by their first offsets
    target: int
    edges: tuple[tuple[int, int], ...]  # the graph's edges that it stands for
    call: bool = False


class Outline(NamedTuple):
    nodes: Sequence[Node]
    links: Sequence[Link]
    offsets_known: bool = True


def outline(analysis: FunctionAnalysis, most_nodes: int | None) -> Outline:
    graph = analysis.graph
    blocks = [first for first, block in graph.blocks.items() if not block.padding]
    if most_nodes is None or len(blocks) <= most_nodes:
        nodes = [_node(analysis, [first]) for first in blocks]
    else:
        nodes = sorted(_folded(analysis, blocks, most_nodes), key=lambda node: node.first)
    return Outline(nodes, _links(analysis, nodes))


def _links(analysis: FunctionAnalysis, nodes: Sequence[Node]) -> list[Link]:
    graph = analysis.graph
    owners = {first: node for node in nodes for first in node.blocks}
    edges: dict[tuple[int, int], list[tuple[int, int]]] = {}
    for first, node in owners.items():
        for target in graph.cfg.succ[first]:
            if target in owners and (owners[target] is not node or node.span):
                edges.setdefault((node.first, owners[target].first), []).append((first, target))
    calls = dict.fromkeys(
        (owners[source].first, owners[call.target].first)
        for call in graph.calls
        if call.target in owners and (source := graph.block_at(call.offset).first) in owners
    )
    links = [Link(*ends, tuple(found)) for ends, found in edges.items()]
    return links + [Link(source, target, (), call=True) for source, target in calls if source != target]


def _folded(analysis: FunctionAnalysis, blocks: Sequence[int], most_nodes: int) -> list[Node]:
    """Start with a node for each routine, and keep opening the most telling one while there is room."""
    graph = analysis.graph
    routines: dict[int, list[Item]] = {}
    outermost = [loop for loop in graph.loops if not loop.parent]
    for item in _in_order([first for first in blocks if not graph.loop_at(first)], outermost):
        routines.setdefault(graph.routine_at(_first(item)).entry, []).append(item)
    own, *others = routines.values()
    others.sort(key=lambda items: _interest(analysis, _summary(analysis, items)))
    rest = [item for items in others[_MOST_ROUTINES:] for item in items]

    closed = [sorted(rest, key=_first)] if rest else []
    pending: list[tuple[tuple[float, ...], int, list[Item]]] = []
    order = count()

    def offer(parts: Sequence[list[Item]]) -> None:
        for items in parts:
            if len(items) == 1 and (not isinstance(items[0], Loop) or items[0] in analysis.waits):
                closed.append(items)
            else:
                heapq.heappush(pending, (_interest(analysis, _summary(analysis, items)), next(order), items))

    offer([own, *others[:_MOST_ROUTINES]])
    while pending:
        items = heapq.heappop(pending)[2]
        parts = _split(analysis, items)
        # Cold code only fills a picture that would be half empty.
        room = most_nodes if _is_hot(analysis, _summary(analysis, items)) else most_nodes // 2
        if items is own or len(closed) + len(pending) + len(parts) <= room:
            offer([list(part) for part in parts])
        else:
            closed.append(items)
    return [_node(analysis, items) for items in closed]


def _interest(analysis: FunctionAnalysis, summary: Summary) -> tuple[float, ...]:
    """Sorts the most telling first."""
    return not summary.matrix, -(analysis.share(summary) or 0), -summary.depth, -summary.instructions


def _is_hot(analysis: FunctionAnalysis, summary: Summary) -> bool:
    return bool(summary.matrix) or analysis.level(summary) >= (
        1 if analysis.scale.basis is Basis.NESTING else 2
    )


def _split(analysis: FunctionAnalysis, items: list[Item]) -> list[list[Item]]:
    """By the first of these that parts them: matrix code and warm loops, warm blocks, what never ran."""
    if len(items) == 1 and isinstance(loop := items[0], Loop):
        items = _in_order(loop.own_blocks, loop.children)
    summaries = [_summary(analysis, [item]) for item in items]
    warm = [bool(summary.matrix or analysis.level(summary)) for summary in summaries]
    leading = [
        is_warm and (isinstance(item, Loop) or bool(summary.matrix))
        for item, summary, is_warm in zip(items, summaries, warm, strict=True)
    ]
    ways = (
        [at if alone else -1 for at, alone in enumerate(leading)],
        [at if alone else -1 for at, alone in enumerate(warm)],
        [int(summary.dead) for summary in summaries],
    )
    keys = next((keys for keys in ways if len(set(keys)) > 1), range(len(items)))
    parts = [[item for _, item in run] for _, run in groupby(zip(keys, items, strict=True), itemgetter(0))]
    size = 1 if len(parts) <= _WIDEST_SPLIT else -(-len(parts) // _CHUNKS)
    return [[item for part in parts[at : at + size] for item in part] for at in range(0, len(parts), size)]


def _in_order(blocks: Sequence[int], loops: Sequence[Loop]) -> list[Item]:
    items: list[Item] = [*blocks, *loops]
    return sorted(items, key=_first)


def _first(item: Item) -> int:
    return item.header if isinstance(item, Loop) else item


def _summary(analysis: FunctionAnalysis, items: Sequence[Item]) -> Summary:
    parts = [analysis.loops[item] if isinstance(item, Loop) else analysis.blocks[item] for item in items]
    return parts[0] if len(parts) == 1 else combined(parts)


def _node(analysis: FunctionAnalysis, items: Sequence[Item]) -> Node:
    graph, head = analysis.graph, items[0]
    loops = tuple(item for item in items if isinstance(item, Loop))
    blocks = tuple(first for item in items for first in (item.blocks if isinstance(item, Loop) else [item]))
    around = head.parent if isinstance(head, Loop) else graph.loop_at(head)
    block = graph.blocks[blocks[0]]
    span = range(block.start, block.stop) if len(blocks) == 1 and not loops else None
    return Node(_first(head), _summary(analysis, items), around, blocks, span, loops)

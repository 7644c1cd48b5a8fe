"""Reads the graphs that `nvdisasm -cfg` and `-bbcfg` write.

nvdisasm defines its nodes in the order of their addresses, which is all that places them without `-poff`.
Graphviz forgets that order, since an edge already creates its nodes, so the statements are read here.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sassinspect.errors import InputError
from sassinspect.model.code import Function
from sassinspect.readers.io.checked import DamageError
from sassinspect.readers.io.inputs import open_source, unpacked
from sassinspect.readers.io.source import Request, Source
from sassinspect.readers.listing.body import read_body
from sassinspect.readers.text import encoding

_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
_NAME = rf"(?:{_QUOTED}|[\w.]++)"
_STATEMENT = re.compile(
    rf"""[\s;]*+(?:
        (?P<close>\}})
      | subgraph\s++(?P<cluster>{_NAME})\s*+\{{
      | (?P<name>{_NAME})(?::(?P<port>\w++))?(?::\w++)?
        (?:\s*+->\s*+(?P<target>{_NAME})(?::\w++){{0,2}})?
        \s*+(?:\[(?P<attributes>(?:{_QUOTED}|[^\]"])*+)\])?
    )""",
    re.VERBOSE | re.DOTALL,
)
_START = re.compile(rf"^[ \t]*digraph[ \t]*+{_NAME}?\s*\{{", re.MULTILINE)
_LABEL = re.compile(rf"\blabel\s*=\s*({_QUOTED})", re.DOTALL)
_FIELD = re.compile(r"(?:<(\w+)>)?((?:[^|\\]++|\\.)++)", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_OFFSET = re.compile(r"^([0-9a-f]{4,8}):(?= +\S)", re.MULTILINE)
_ADVICE = "`sassinspect cfg` draws the cubin itself"


class DotNode(NamedTuple):
    name: str
    offset: int  # of its first instruction


class DotEdge(NamedTuple):
    source: str
    target: str
    origin: int  # the offset at which the part of the node starts that the edge leaves from


class DotFunction(NamedTuple):
    """One text section. nvdisasm gives each subroutine a cluster of its own, after that of its function."""

    function: Function
    nodes: tuple[DotNode, ...]
    edges: tuple[DotEdge, ...]
    offsets_known: bool  # otherwise they were counted


@dataclass(slots=True)
class _Section:
    name: str
    nodes: dict[str, str] = field(default_factory=dict)  # the label of each
    edges: list[tuple[str, str | None, str]] = field(default_factory=list)  # source, port, target


def read_graph(path: str | Source, request: Request) -> list[DotFunction]:
    source = open_source(path) if isinstance(path, str) else path
    try:
        data = unpacked(source, request).data
        if not data:
            raise DamageError(f"it is empty. nvdisasm draws no graph of code older than itself; {_ADVICE}")
        if not _START.search(encoding.head(data)):
            raise DamageError(f"it is not a graph from `nvdisasm -cfg` or `-bbcfg`; {_ADVICE}")
        functions = [_function(section) for section in _sections(encoding.whole(data))]
        if not functions:
            raise DamageError("the graph has no functions")
        return functions
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None


def _sections(text: str) -> Iterator[_Section]:
    """Of every graph in the text: a loop over cubins writes several."""
    at = 0
    while start := _START.search(text, at):
        at, depth = start.end(), 1
        section: _Section | None = None
        while depth:
            found = _STATEMENT.match(text, at)
            if not found:
                line = text.count("\n", 0, at) + 1
                raise DamageError(f"the graph is cut off after line {line}, or is not as nvdisasm wrote it")
            at = found.end()
            if found["close"]:
                depth -= 1
            elif found["cluster"]:
                depth += 1
                name = _unquoted(found["cluster"]).removeprefix("cluster_")
                if section is None or not name.startswith("$"):
                    yield from [section] if section else ()
                    section = _Section(name)
            elif found["name"] not in ("node", "edge", "graph"):
                if section is None:
                    raise DamageError("it is not a graph from nvdisasm: a node is in no function")
                if found["target"]:
                    section.edges.append(
                        (_unquoted(found["name"]), found["port"], _unquoted(found["target"]))
                    )
                elif label := _LABEL.search(found["attributes"] or ""):
                    section.nodes[_unquoted(found["name"])] = label[1][1:-1]
        yield from [section] if section else ()


def _unquoted(name: str) -> str:
    return name[1:-1].replace('\\"', '"') if name.startswith('"') else name


def _function(section: _Section) -> DotFunction:
    """Writes the nodes out as a listing, with a label at each of their parts, and reads that."""
    marks: dict[tuple[str, str | None], str] = {}
    lines = []
    for name, label in section.nodes.items():
        marks[name, None] = f".dot.{len(marks)}"
        lines.append(f"{marks[name, None]}:")
        for port, content in _FIELD.findall(label.removeprefix("{").removesuffix("}")):
            marks[name, port] = f".dot.{len(marks)}"
            lines += (
                f"{marks[name, port]}:",
                _ESCAPE.sub(lambda it: "\n" if it[1] == "l" else it[1], content),
            )
    listing, numbered = _OFFSET.subn(r"/*\1*/", "\n".join(lines))
    data = memoryview(listing.encode(errors="replace"))
    body = read_body(data, 0, len(data), section.name, None)

    offsets = {key: body.labels[mark] for key, mark in marks.items() if mark in body.labels}
    nodes = tuple(DotNode(name, offsets.get((name, None), -1)) for name in section.nodes)
    starts = {node.offset for node in nodes}
    if not nodes or -1 in starts or len(starts) < len(nodes):
        raise DamageError(f"it is not a graph from nvdisasm: a node of {section.name} has no instructions")
    edges = []
    for source, port, target in section.edges:
        if source not in section.nodes or target not in section.nodes:
            raise DamageError(f"the edge from {source} to {target} ends at no node of {section.name}")
        edges.append(DotEdge(source, target, offsets.get((source, port), offsets[source, None])))
    return DotFunction(Function(section.name, None, None, lambda: body), nodes, tuple(edges), bool(numbered))

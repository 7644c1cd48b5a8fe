"""Reads a TensorRT engine: library kernels in fatbins, Myelin's as bare cubins, and its layers."""

import struct
from bisect import bisect_right
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from sassinspect.limits import MAX_DOCUMENT_BYTES
from sassinspect.model.code import Layer
from sassinspect.model.program import Framework
from sassinspect.phrases import counted
from sassinspect.readers.binary.payload import Payload
from sassinspect.readers.binary.scan import Search, locate
from sassinspect.readers.elf.cubin_tables import CubinTables
from sassinspect.readers.io import pages
from sassinspect.readers.io.checked import DamageError
from sassinspect.readers.tensorrt import myelin_graph, plan, tactics
from sassinspect.readers.tensorrt.myelin_graph import Graph
from sassinspect.readers.tensorrt.network import network_of

_OUTER, _INNER = b"ftrt", b"ptrt"
_HEADER = struct.Struct("<4s12xQ3B")  # from TensorRT 8.6: the size, and the version
_SECTION = struct.Struct("<4s4xQ")  # a row of the table after the header: a name, and an offset
_DESCRIPTION = b"NGNE"
_TABLE_BYTES, _PLAN_HEADER_BYTES = 256, 24
_TAGGED = [0x02, 0x80, 0x01]


def _start(data: memoryview) -> int | None:
    """Exporters such as Ultralytics' put JSON, after its length, in front of the engine."""
    after_json = 4 + int.from_bytes(data[:4], "little") if bytes(data[4:5]) == b"{" else 0
    # The zero bytes tell it from a text that happens to start with these letters.
    return next(
        (at for at in (0, after_json) if data[at : at + 4] in (_OUTER, _INNER) and 0 in data[at : at + 8]),
        None,
    )


def recognises(data: memoryview) -> bool:
    return _start(data) is not None


def payloads(data: memoryview, search: Search, place: str, depth: int) -> list[Payload]:
    """The engine's code. Its network is left with the search."""

    def warn(message: str) -> None:
        search.warn(f"{place}{message}")

    start = _start(data) or 0
    described = _plan(data, start, warn)
    found = locate(data, search, place, start, depth)
    graphs = _graphs(data, *(described.extent or (start, len(data))), warn)
    symbols = _symbols(found, search)
    network = network_of(described, graphs, symbols, warn)
    search.engines.append((network, Framework("TensorRT", described.version)))
    offsets, known = list(graphs), _layers(graphs.values())
    return [
        payload._replace(layers=_by_symbol(known[bisect_right(offsets, at)], symbols.get(at, ())))
        for at, payload in found
    ]


def _plan(data: memoryview, start: int, warn: Callable[[str], None]) -> plan.Plan:
    """Up to TensorRT 8.5 an engine is its plan alone. Later ones have that as one of their sections."""
    version: list[int] = []
    inner = start if data[start : start + 4] == _INNER else None
    if len(data) >= start + _HEADER.size:
        _, size, *version = _HEADER.unpack_from(data, start)
        if inner is not None:  # its size leaves out the header, and is there only if the tags start after it
            size, version = size + _PLAN_HEADER_BYTES if version == _TAGGED else 0, []
        if size > len(data) - start:
            warn(f"the engine is cut off after {len(data) - start:,} of {size:,} bytes")
        table = bytes(data[start : start + _TABLE_BYTES])
        if inner is None and 0 <= (row := table.find(_DESCRIPTION)) <= len(table) - _SECTION.size:
            inner = start + _SECTION.unpack_from(table, row)[1]
    if inner is None:
        return plan.Plan(tuple(version))
    found = plan.read(data, inner)
    if not found.layers:
        warn("its list of layers cannot be read, so the code of some may be in a library")
    elif found.declared != len(found.layers):
        warn(f"its list of layers is damaged: {counted(len(found.layers), 'layer')} could be read")
    return found._replace(version=found.version or tuple(version))


def _graphs(data: memoryview, at: int, end: int, warn: Callable[[str], None]) -> dict[int, Graph]:
    """Myelin's graphs, by their offsets. A graph's cubins follow it."""
    graphs = {}
    while (start := pages.find(data, [myelin_graph.START], at, end)) is not None:
        most = min(len(data), start + MAX_DOCUMENT_BYTES)
        at = pages.find(data, [b"\0"], start, most) or most
        graphs[start] = graph = myelin_graph.read(str(data[start:at], "utf-8", "replace"))
        if graph.is_cut_off or graph.damaged_lines:
            fault = (
                "is cut off" if graph.is_cut_off else f"has {counted(graph.damaged_lines, 'damaged line')}"
            )
            warn(f"Myelin's graph at {start:#x} {fault}, so layers may be missing")
    return graphs


def _symbols(found: Sequence[tuple[int, Payload]], search: Search) -> dict[int, list[str]]:
    """The functions in each fatbin or cubin, whatever --arch asks for. One entry names them all."""
    symbols: dict[int, list[str]] = {}
    for at, payload in found:
        if payload.kind == "cubin" and at not in symbols and not payload.excess:
            search.spend(payload.size)
            with suppress(DamageError):  # it is warned of when its code is read
                symbols[at] = list(CubinTables(payload.load()).names.values())
    return symbols


def _layers(graphs: Iterable[Graph]) -> list[Mapping[str, tuple[Layer, ...]]]:
    """The layers of each tactic: for the code before the first graph, and for that after each.

    Names like __myl_bb0_1_Mov start anew in each graph. Any other means the same code in all.
    """
    own = [graph.layers for graph in graphs]
    shared: dict[str, tuple[Layer, ...]] = {}
    for name, layers in (each for graph in own for each in graph.items()):
        if "_0x" in name or (tactics.family_of(name) and not name.startswith("__myl_")):
            shared[name] = tuple(dict.fromkeys((*shared.get(name, ()), *layers)))
    return [shared, *(ChainMap(shared, graph) for graph in own)]


def _by_symbol(
    layers: Mapping[str, tuple[Layer, ...]], symbols: Sequence[str]
) -> dict[str, tuple[Layer, ...]]:
    """A tactic's layers go to the first of its kernels, which does the work."""
    of_tactics = {own[0]: layers[name] for name, own in tactics.by_tactic(symbols).items() if name in layers}
    return of_tactics | {symbol: layers[symbol] for symbol in symbols if symbol in layers}

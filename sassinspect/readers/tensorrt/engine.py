"""Finds the kernels of a TensorRT engine: library kernels in fatbins, and Myelin's as bare cubins."""

import struct
from bisect import bisect_right

from sassinspect.model.code import Layer
from sassinspect.readers.binary.payload import Payload
from sassinspect.readers.binary.scan import Search, locate
from sassinspect.readers.io import pages
from sassinspect.readers.tensorrt import myelin_graph

_MAGICS = (b"ftrt", b"ptrt")
_SIZE = struct.Struct("<4s12xQ")


def _start(data: memoryview) -> int | None:
    """Exporters such as Ultralytics' put JSON, after its length, in front of the engine."""
    after_json = 4 + int.from_bytes(data[:4], "little") if bytes(data[4:5]) == b"{" else 0
    # The zero bytes tell it from a text that happens to start with these letters.
    return next(
        (at for at in (0, after_json) if data[at : at + 4] in _MAGICS and 0 in data[at : at + 8]), None
    )


def recognises(data: memoryview) -> bool:
    return _start(data) is not None


def payloads(data: memoryview, search: Search, place: str, depth: int) -> list[Payload]:
    start = _start(data) or 0
    if len(data) >= start + _SIZE.size:
        magic, size = _SIZE.unpack_from(data, start)
        if magic == b"ftrt" and size > len(data) - start:
            search.warn(f"{place}the engine is cut off after {len(data) - start:,} of {size:,} bytes")
    found = locate(data, search, place, start, depth)
    graphs = _graphs(data, start, found[-1][0] if found else 0)
    # A name with a hash means the same code in every graph. Others, like __myl_bb0_1_Mov, start anew in each.
    hashed: dict[str, tuple[Layer, ...]] = {}
    for graph in graphs.values():
        for name, layers in graph.items():
            if "_0x" in name:
                hashed[name] = tuple(dict.fromkeys((*hashed.get(name, ()), *layers)))
    offsets = list(graphs)
    known = [hashed, *(graph | hashed for graph in graphs.values())]
    return [payload._replace(layers=known[bisect_right(offsets, at)]) for at, payload in found]


def _graphs(data: memoryview, at: int, end: int) -> dict[int, dict[str, tuple[Layer, ...]]]:
    """The layers of each kernel, for each graph by its offset. A graph's cubins follow it."""
    graphs = {}
    while (start := pages.find(data, [myelin_graph.START], at, end)) is not None:
        at = pages.find(data, [b"\0"], start, end) or end
        graphs[start] = myelin_graph.layers_by_kernel(str(data[start:at], "utf-8", "replace"))
    return graphs

"""Fuzzes the readers of traces: `python -m fuzz.traces TARGET FOLDER`, with the options of `fuzz`."""

import gzip
import json
from collections.abc import Callable, Iterator
from unittest import mock

from fuzz import __main__ as driver
from fuzz import seeds
from tests import traces


def _own() -> Iterator[bytes]:
    """Without compression, so that a change reaches a member."""
    yield traces.repacked(lambda members: None)
    yield traces.repacked(lambda members: [members.pop(name) for name in list(members) if "cubin" in name])


def _pytorch() -> Iterator[bytes]:
    events = json.loads(gzip.decompress(traces.MODEL.read_bytes()))["traceEvents"]
    calls = {each["args"]["correlation"]: each for each in events if each["cat"].startswith("cuda_")}
    for kernel in [each for each in events if each["cat"] == "kernel"][4::30]:
        call = calls[kernel["args"]["correlation"]]
        around = (each for each in events if 0 <= call["ts"] - each["ts"] <= each["dur"])
        yield traces.profile(kernel, *around).encode()
    yield traces.profile(*traces.launched("a.kd", 1, 1, call="hipLaunchKernel"), indent=1).encode()
    counters = traces.event("cuda_profiler_range", "k", 1, 2) | {
        "args": {"sm__inst_executed_pipe_tensor.sum": 4}
    }
    yield traces.profile(counters).encode()


def _databases() -> Iterator[bytes]:
    yield traces.export()
    yield traces.export(CUPTI_ACTIVITY_KIND_GRAPH_TRACE=["start end graphId", (9000, 9900, 2)])


def _tables() -> Iterator[bytes]:
    return (text.encode() for text in (traces.SUMMARY, traces.TIMELINE, traces.PRINTED))


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "trace": _own,
    "pytorch": _pytorch,
    "nsys-database": _databases,
    "nsys-table": _tables,
}

if __name__ == "__main__":
    with (
        mock.patch.dict(seeds.SEEDS, SEEDS),
        mock.patch.object(driver, "_TEXTS", (*driver._TEXTS, "pytorch", "nsys-table")),
        mock.patch("zipfile.ZipExtFile._update_crc"),  # a checksum would stop every change
    ):
        driver.main()

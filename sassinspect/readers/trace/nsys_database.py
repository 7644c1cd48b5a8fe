"""Reads the SQLite database that `nsys export` writes. It is opened read-only, and never changed."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from itertools import count
from math import inf, prod
from pathlib import Path
from typing import Any

from sassinspect.errors import InputError
from sassinspect.model.arch import Arch
from sassinspect.model.launch import Device, Launch
from sassinspect.model.program import Framework, Program
from sassinspect.phrases import counted
from sassinspect.readers.autograd import BACKWARD, of_caller
from sassinspect.readers.io import pages
from sassinspect.readers.io.checked import DamageError, NotOursError
from sassinspect.readers.io.source import Request, Source
from sassinspect.readers.trace.launches import NOTHING, amount, shared, warn_of_untimed, whole
from sassinspect.readers.trace.spans import Moment, Spans

KIND = "Nsight Systems trace"

_KERNELS, _GRAPHS = "CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
_CALLS, _NVTX = "CUPTI_ACTIVITY_KIND_RUNTIME", "NVTX_EVENTS"
_PUSH_POP, _START_END, _NEW_DOMAIN = (59, 70), (60, 71), 75  # NVTX's event types
_ID_BITS = 24  # a global id packs a machine, a process and a thread
_PIECE_BYTES = 1 << 22
_STEPS_FOR_EACH_BYTE = 20  # of SQLite's machine: sound tables need under one, and a crafted one never ends
_LAUNCH_COLUMNS = "start end deviceId streamId correlationId globalPid graphId graphNodeId"
_KERNEL_COLUMNS = (
    "mangledName demangledName shortName registersPerThread gridX gridY gridZ blockX blockY blockZ"
)


def read(source: Source, request: Request) -> Program:
    try:
        with _opened(source) as connection:
            return _read(_Database(connection), source, request)
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise DamageError(f"the SQLite database is cut off or damaged ({error})") from None


@contextmanager
def _opened(source: Source) -> Iterator[sqlite3.Connection]:
    """SQLite needs a file, so what came from a pipe or was compressed goes into a temporary one."""
    with ExitStack() as stack:
        path = Path(source.name)
        if not _is_file_of(path, source.data):
            try:
                path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "copy.sqlite")
                with path.open("wb") as file:
                    for at in range(0, len(source.data), _PIECE_BYTES):
                        file.write(source.data[at : at + _PIECE_BYTES])
                        pages.release(source.data)
            except OSError as error:
                raise DamageError(f"cannot copy it into {tempfile.gettempdir()}: {error.strerror}") from None
        address = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
        connection = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
        connection.text_factory = lambda text: text.decode(errors="replace")
        connection.execute("PRAGMA trusted_schema = OFF")
        steps = count(0, 1 << 16)
        connection.set_progress_handler(
            lambda: next(steps) > _STEPS_FOR_EACH_BYTE * len(source.data), 1 << 16
        )
        yield connection


def _is_file_of(path: Path, data: memoryview) -> bool:
    try:
        if not os.path.isfile(path) or path.stat().st_size != len(data):
            return False
        with path.open("rb") as file:
            return file.read(_PIECE_BYTES) == data[:_PIECE_BYTES]
    except OSError:
        return False


class _Database:
    """Tables and columns come and go with the releases, and with what was traced."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
        self.tables = {name for (name,) in connection.execute(listing)}

    def rows(self, table: str, numbers: str, texts: str = "") -> Iterator[tuple[Any, ...]]:
        """Some columns of whole numbers, then some of text. What is absent, or of another type, is None."""
        if table not in self.tables:
            return iter(())
        present = {row[1] for row in self._connection.execute(f"PRAGMA table_info({table})")}
        columns = (
            f"CASE typeof([{name}]) WHEN '{kind}' THEN [{name}] END" if name in present else "NULL"
            for kind, names in (("integer", numbers), ("text", texts))
            for name in names.split()
        )
        return self._connection.execute(f"SELECT {', '.join(columns)} FROM {table}")


def _read(database: _Database, source: Source, request: Request) -> Program:
    if "StringTable" in database.tables and _KERNELS in database.tables:
        raise NotOursError(
            "it is a database of nvprof, not of Nsight Systems: use `sassinspect trace` instead"
        )
    if "StringIds" not in database.tables:
        raise NotOursError("it is a SQLite database, but not one that Nsight Systems exported")
    strings = dict(database.rows("StringIds", "id", "value"))
    share = shared()
    rows: list[tuple[Any, ...]] = [
        (*row[:8], share(row[8:])) for row in database.rows(_KERNELS, f"{_LAUNCH_COLUMNS} {_KERNEL_COLUMNS}")
    ]
    graphs = [(*row, None) for row in database.rows(_GRAPHS, _LAUNCH_COLUMNS)]
    if not rows and not graphs:
        raise InputError(
            "the export has no kernel. Profile a run on the GPU with `nsys profile --trace=cuda,nvtx`"
        )
    if graphs:
        request.warn(
            source,
            f"it lacks the kernels in {counted(len(graphs), 'launch')} of a CUDA graph; "
            "profile with `nsys profile --cuda-graph-trace=node`",
        )
    rows = sorted(rows + graphs, key=lambda row: row[0] or 0)
    nvtx = _Nvtx(database, strings)
    ranges = nvtx.ranges_of(database, [(row[5], row[4]) for row in rows])
    devices = _Devices(database)

    @cache
    def kernel(facts: tuple[Any, ...] | None) -> dict[str, Any]:
        if facts is None:
            return {"name": "graph", "kind": "graph"}
        return {
            "name": next(filter(None, map(strings.get, facts[:3])), "(unnamed)"),
            "registers": whole(facts[3]),
            "blocks": whole(prod(each or 0 for each in facts[4:7])),
            "threads_per_block": whole(prod(each or 0 for each in facts[7:])),
        }

    first = rows[0][0] or 0
    launches = tuple(
        Launch(
            number,
            device=devices.of(_process(owner), device),
            metrics=NOTHING,
            is_traced=True,
            rounded=NOTHING,
            duration_ns=end - start if start is not None and end is not None and end > start else None,
            process=_process(owner),
            ranges=ranges[number],
            start_ns=None if start is None else start - first,
            stream=stream,
            graph=graph or None,
            replay=call if graph or node else None,
            **kernel(facts),
        )
        for number, (start, end, device, stream, call, owner, graph, node, facts) in enumerate(rows)
    )
    warn_of_untimed(launches, source, request)
    return Program(source.name, KIND, launches=launches, framework=nvtx.framework)


def _process(global_id: int | None) -> int | None:
    return None if global_id is None else global_id >> _ID_BITS & (1 << _ID_BITS) - 1


class _Devices:
    """A kernel names its GPU as its process numbers them, which CUDA_VISIBLE_DEVICES changes."""

    def __init__(self, database: _Database) -> None:
        self._by_id: dict[int | None, Device] = {}
        self._by_ordinal: dict[int | None, Device] = {}
        facts = "id cuDevice computeMajor computeMinor smCount memoryBandwidth l2CacheSize clockRate"
        for row in database.rows("TARGET_INFO_GPU", facts, "name"):
            number, ordinal, major, minor, units, bandwidth, cache_bytes, clock, name = row
            arch = Arch(f"sm_{major}{minor}") if major in range(1, 100) and minor in range(10) else None
            device = Device(name, arch, whole(units), amount(bandwidth), whole(cache_bytes), amount(clock))
            self._by_id[number] = self._by_ordinal[ordinal] = device
        self._ids = {row[:2]: row[2] for row in database.rows("TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId")}
        kinds = set(self._by_id.values())
        self._only = kinds.pop() if len(kinds) == 1 else None

    def of(self, process: int | None, ordinal: int | None) -> Device:
        if (process, ordinal) in self._ids:
            return self._by_id.get(self._ids[process, ordinal], Device())
        return self._only or self._by_ordinal.get(ordinal, Device())


class _Nvtx:
    def __init__(self, database: _Database, strings: dict[int, str]) -> None:
        self._spans = Spans()
        self._labels: list[str] = []
        share, frameworks = shared(), set()
        for row in database.rows(_NVTX, "start end eventType globalTid textId", "text"):
            start, end, kind, thread, text_id, text = row
            text = text or strings.get(text_id)
            if kind == _NEW_DOMAIN and text == "TensorRT":
                frameworks.add("TensorRT")
            if kind in _PUSH_POP + _START_END and text and start is not None and thread is not None:
                owner = (thread >> _ID_BITS, thread if kind in _PUSH_POP else None)
                self._spans.add(owner, start, inf if end is None else end)
                self._labels.append(share(text))
                if text.startswith("aten::"):
                    frameworks.add("PyTorch")
                elif text.startswith("XlaModule:#hlo_module=jit_"):
                    frameworks.add("JAX")
        self.framework = Framework(frameworks.pop()) if len(frameworks) == 1 else None

    def ranges_of(self, database: _Database, calls: Sequence[tuple[Any, Any]]) -> list[tuple[str, ...]]:
        """For each launch, given as its global process id and its correlation id."""
        labels, share = self._labels, shared()
        if not labels:
            return [()] * len(calls)
        keys = [((owner or 0) >> _ID_BITS, call) for owner, call in calls]
        known: dict[tuple[int, Any], Moment] = dict.fromkeys(keys)
        for start, end, thread, call in database.rows(_CALLS, "start end globalTid correlationId"):
            if None not in (start, end, thread, call) and (thread >> _ID_BITS, call) in known:
                known[thread >> _ID_BITS, call] = (share((thread >> _ID_BITS, thread)), (start + end) / 2)
        moments = [known[key] for key in keys]
        own = self._spans.around(moments)
        whole_process = self._spans.around(
            [moment and ((moment[0][0], None), moment[1]) for moment in moments]
        )

        def is_backward(stack: tuple[int, ...]) -> bool:
            return bool(stack) and labels[stack[0]].startswith(BACKWARD)

        backward = [
            moment if is_backward(stack) else None for moment, stack in zip(moments, own, strict=True)
        ]
        callers = (
            of_caller(each for each in others if not is_backward(each))
            for others in self._spans.elsewhere(backward)
        )
        return [
            share(tuple(labels[at] for stack in stacks for at in stack))
            for stacks in zip(whole_process, callers, own, strict=True)
        ]

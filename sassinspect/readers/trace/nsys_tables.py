"""Reads the reports `cuda_gpu_trace` and `cuda_gpu_kern_sum` of `nsys stats`, as CSV or as it prints them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

from sassinspect.model.launch import Device, Launch
from sassinspect.model.program import Program
from sassinspect.phrases import counted
from sassinspect.readers.io.checked import DamageError, NotOursError
from sassinspect.readers.io.source import Request, Source
from sassinspect.readers.text import delimited, encoding
from sassinspect.readers.text.leftovers import Leftovers
from sassinspect.readers.text.numbers import Numbers
from sassinspect.readers.trace.detect import is_nsys_header
from sassinspect.readers.trace.launches import NOTHING, shared, whole

KIND = "Nsight Systems table"

_MOST_LAUNCHES = 200_000  # a summary becomes one launch for each instance up to here
_NANOSECONDS = {
    "ns": 1,
    "nsec": 1,
    "us": 1e3,
    "usec": 1e3,
    "μs": 1e3,
    "µs": 1e3,
    "ms": 1e6,
    "msec": 1e6,
    "s": 1e9,
    "sec": 1e9,
}
_WITH_UNIT = re.compile(r"(.*?)(?:\((\w*)\))?")
_OTHER_HEADER = re.compile(r"\W*(?:Time ?\(%\)|Total ?\(|Start ?\()")  # its rows may have as many cells
_RULER = re.compile(r"[-+| ]*---[-+| ]*")
_NEXT_REPORT = re.compile(
    r"\s*(?:\*\* |Processing |Running |Generating |SKIPPED|NOTICE|\[\d+/\d+\] |Generated:)"
)
_DEVICE_NUMBER = re.compile(r" \(\d+\)$")
#: The option nvtx-name puts the innermost range before the kernel's name.
_RANGE_END = re.compile(r"(?<!operator)(?<!operator )/(?=[A-Za-z_<(][^/]*$)")
_USED = (
    "start",
    "duration",
    "totaltime",
    "instances",
    "reg/trd",
    "strm",
    "pid",
    *(p + a for p in ("grd", "blk") for a in "xyz"),
)
_KEPT = (*_USED, "name", "device", "category", "gridxyz", "blockxyz")


@dataclass
class _Table:
    columns: list[str]
    units: dict[str, str]
    rows: list[tuple[int, dict[str, str]]] = field(default_factory=list)

    @property
    def is_timeline(self) -> bool:
        return {"start", "duration", "grdx", "name"} <= set(self.columns)

    @property
    def has_kernels(self) -> bool:
        """The summary of NVTX ranges has a style, and those of calls and copies have no instances."""
        is_summary = {"totaltime", "instances", "name"} <= set(self.columns)
        return self.is_timeline or (is_summary and "style" not in self.columns)


def read(source: Source, request: Request) -> Program:
    leftovers = Leftovers()
    tables = list(_tables(encoding.lines(source.data), leftovers))
    if not tables:
        raise NotOursError(
            "it has no table of kernels from Nsight Systems. `nsys stats --report cuda_gpu_trace` prints one"
        )
    # Both kinds of table cover the same launches.
    tables = [table for table in tables if table.is_timeline] or tables
    if len(tables) > 1:
        request.warn(source, f"only the first of its {len(tables)} tables of kernels is read")
    launches = _launches(tables[0], leftovers, source, request)
    if not launches:
        raise DamageError("its table from Nsight Systems has no whole row for a kernel")
    if untimed := sum(launch.duration_ns is None for launch in launches):
        request.warn(source, f"the time of {counted(untimed, 'launch')} is rounded to 0; use `--timeunit ns`")
    if cut := {launch.name for launch in launches if launch.name.endswith("…")}:
        request.warn(
            source, f"the table cuts {counted(len(cut), 'name')} short; `nsys stats --format csv` does not"
        )
    leftovers.report(source, request)
    return Program(source.name, KIND, launches=launches)


def _tables(lines: Iterator[str], leftovers: Leftovers) -> Iterator[_Table]:
    table: _Table | None = None
    delimiter: str | None = None
    edges: list[int] = []
    header, share = "", shared()
    for number, line in enumerate(lines, 1):
        if is_nsys_header(line) or _OTHER_HEADER.match(line):
            header, table = line, None
            if delimiter := delimited.find_delimiter(line, "", lambda cells: len(cells) > 3):
                header, table = "", _table(_cells(line, delimiter, []))
        elif _RULER.fullmatch(line):
            if not header:
                continue
            edges = [dashes.start() for dashes in re.finditer("-+", line)]
            header, table = "", _table(_cells(header, None, edges))
        elif _NEXT_REPORT.match(line):
            table = None
        elif table and (cells := _cells(line, delimiter, edges)):
            if delimiter == "|":  # a name is not quoted there
                cells[len(table.columns) :] = []
            if len(cells) < len(table.columns) or any(cells[len(table.columns) :]):
                leftovers.add(number)
            else:
                pairs = zip(table.columns, cells, strict=False)
                table.rows.append((number, {key: share(cell) for key, cell in pairs if key in _KEPT}))
            continue
        else:
            continue
        if table and not table.rows:
            yield table


def _cells(line: str, delimiter: str | None, edges: Sequence[int]) -> list[str]:
    """Nothing for an empty line."""
    if delimiter:
        return next(delimited.rows([line], delimiter), (0, []))[1]
    cells = [line[start:end].strip() for start, end in zip(edges, [*edges[1:], None], strict=True)]
    return cells if any(cells) else []


def _table(cells: Sequence[str]) -> _Table | None:
    parts = [match.groups() for cell in cells if (match := _WITH_UNIT.fullmatch(delimited.heading(cell)))]
    columns = [name for name, _ in parts]
    if {"category", "instances"} <= set(columns):  # cuda_gpu_sum, which lists kernels among copies
        columns = ["name" if name == "operation" else name for name in columns]
    table = _Table(columns, {name: unit for name, unit in parts if unit})
    return table if table.has_kernels else None


def _launches(table: _Table, leftovers: Leftovers, source: Source, request: Request) -> tuple[Launch, ...]:
    numbers, share = Numbers(), shared()
    for _, row in table.rows:
        for key in _USED:
            numbers.observe(row.get(key, ""))
    time = "duration" if table.is_timeline else "totaltime"
    scale = _NANOSECONDS.get(table.units.get(time, "ns"))
    if scale is None:
        raise DamageError(f"its times are in {table.units[time]!r}, which is no unit that is known")

    def count(row: dict[str, str], *keys: str) -> int | None:
        cells = (
            part
            for key in keys
            for part in (row.get(key, "").split() if key.endswith("xyz") else [row.get(key, "")])
        )
        values = [numbers.value(cell) or 0 for cell in cells]
        return whole(prod(values)) if values else None

    kernels = []
    for line, row in table.rows:
        if row.get("grdx") == "" or row.get("category", "CUDA_KERNEL") != "CUDA_KERNEL":  # a copy or a call
            continue
        total, instances = numbers.value(row[time]), 1 if table.is_timeline else count(row, "instances")
        if total is None or not 0 <= total < 1e19 or not instances or not row["name"]:
            leftovers.add(line)
        else:
            kernels.append((numbers.value(row.get("start", "")), total * scale, instances, row))
    if numbers.guessed and scale > 1:
        raise DamageError(
            f"{numbers.guessed!r} may be a fraction or thousands. Export it with times in nanoseconds"
        )
    as_one = not table.is_timeline and sum(kernel[2] for kernel in kernels) > _MOST_LAUNCHES
    if as_one:
        request.warn(source, f"it sums up over {_MOST_LAUNCHES:,} launches, so each kernel is shown as one")
    kernels.sort(key=lambda kernel: kernel[0] or 0)
    launches: list[Launch] = []
    for start, total, instances, row in kernels:
        *outer, name = _RANGE_END.split(row["name"], 1)
        copies = 1 if as_one else instances
        grid, block = ("grdx", "grdy", "grdz"), ("blkx", "blky", "blkz")
        facts: dict[str, Any] = {
            "device": share(Device(_DEVICE_NUMBER.sub("", row.get("device", "")) or None)),
            "duration_ns": round(total) / copies or None,
            "blocks": count(row, *grid) or count(row, "gridxyz"),
            "threads_per_block": count(row, *block) or count(row, "blockxyz"),
            "registers": count(row, "reg/trd"),
            "process": count(row, "pid"),
            "ranges": share(tuple(filter(None, outer))),
            "start_ns": None if start is None else (start - (kernels[0][0] or 0)) * scale,
            "stream": count(row, "strm"),
        }
        first, name = len(launches), share(name)
        launches += (
            Launch(first + each, name, metrics=NOTHING, is_traced=True, rounded=NOTHING, **facts)
            for each in range(copies)
        )
    return tuple(launches)

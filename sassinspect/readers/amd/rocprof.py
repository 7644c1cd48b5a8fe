"""Reads the CSV tables of rocprof, rocprofv2, rocprofv3 and rocprof-compute.

A table has a row for each launch (results.csv, pmc_perf.csv, kernel_trace.csv), for each counter of a launch
(counter_collection.csv), or for each kernel (results.stats.csv, kernel_stats.csv).
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

from sassinspect.isa.amd.targets import target_or_family
from sassinspect.model.launch import Device, Launch
from sassinspect.model.program import Program
from sassinspect.phrases import counted
from sassinspect.profilers.rocprof import counters
from sassinspect.readers.amd.agents import Agent, agents_beside
from sassinspect.readers.io.checked import DamageError, NotOursError
from sassinspect.readers.io.source import Request, Source
from sassinspect.readers.text import delimited, encoding
from sassinspect.readers.text.leftovers import Leftovers
from sassinspect.readers.text.numbers import Numbers

_DESCRIPTOR_SUFFIX = re.compile(r"(?: \[clone \.kd\]| \(\.kd\)|\.kd)$")
#: The statistics of API calls and copies have the same columns as those of kernels.
_NOT_A_KERNEL = re.compile(
    r"(?:(?:__)?hip[A-Z]|hsa_|roctx|Copy(?:Host|Device)To|MEMORY_(?:COPY|ALLOC))\w*|[A-Z_]+_API|KERNEL_DISPATCH"
)
#: The columns besides the counters, as `delimited.heading` spells them for any version.
_FACTS = re.compile(
    r"(?:kernel)?name|calls|(?:total)?durationns|index|(?:dispatch|agent|process|p)id|grd|wgr"
    r"|(?:grid|workgroup)size[xyz]?|(?:arch|accum)?vgpr(?:count)?|(?:begin|end)ns|(?:start|end)timestamp"
    r"|counter(?:name|value)"
)
_MOST_CALLS = 200_000  # statistics become one launch for each call up to here
_SPREADSHEET_DIGITS = 15
_DIGITS = re.compile(r"[0-9]{1,19}")
_SCIENTIFIC = re.compile(r"\d(?:[.,](?P<decimals>\d+))?[eE]\+?(?P<exponent>\d\d?)")


def recognises(data: memoryview) -> bool:
    return _delimiter(encoding.head(data)) is not None


def _is_header(headings: Sequence[str]) -> bool:
    if "kernelname" in headings:
        return not {"dispatchid", "agentid", "gpu-id", "gpuid", "grd"}.isdisjoint(headings)
    return {"name", "calls", "totaldurationns"} <= set(headings)


def _delimiter(text: str) -> str | None:
    lower = text.lower()
    named = any(word in lower for word in ("kernelname", "kernel_name", "dispatch id", "totaldurationns"))
    return delimited.find_delimiter(text, "name", _is_header) if named else None


@lru_cache(maxsize=1 << 12)
def _counter_named(cell: str) -> str:
    """A counter's name in its usual case. Empty for one that is of no use."""
    usual = (name for name in (cell.upper(), *counters.known_counters()) if name.upper() == cell.upper())
    return next(filter(counters.wanted, usual), "")


def read(source: Source, request: Request) -> Program:
    delimiter = _delimiter(encoding.head(source.data)) or ","
    agents = agents_beside(source.name)
    unnamed = Agent(Device(arch=target_or_family(request.arch)))
    leftovers = Leftovers()
    tables: list[_Table] = []
    for number, cells in delimited.rows(encoding.lines(source.data), delimiter):
        if not cells[0].isdecimal() and _is_header([delimited.heading(cell) for cell in cells]):
            tables.append(_Table(cells, decimal_point=delimiter == ","))
        elif tables and not cells[0].startswith("```") and not tables[-1].add(cells):
            leftovers.add(number)
    launches = []
    for table in tables:
        if table.calls() > _MOST_CALLS:
            request.warn(source, f"it sums up over {_MOST_CALLS:,} launches, so each kernel is shown as one")
        for gpu, launch in table.launches():
            device, dies = agents.get("") or agents.get(gpu) or unnamed
            metrics = {**launch.metrics, counters.DIES: dies} if dies else launch.metrics
            launches.append(replace(launch, device=device, metrics=metrics))
    if not launches:
        if any(table.rows for table in tables):
            raise NotOursError("these are rocprof's statistics of API calls or copies, not of kernels")
        raise DamageError("the rocprof table has a header but no whole row")
    if len({launch.id for launch in launches}) < len(launches):  # several processes or tables
        launches = [replace(launch, id=number) for number, launch in enumerate(launches)]
    launches = _without_failed_counters(launches, source, request)
    if rounded := sum(table.rounded_times for table in tables):
        request.remark(
            source,
            f"its timestamps were rounded, as by a spreadsheet, so the time of {counted(rounded, 'launch')} "
            "is unknown: give the file that rocprof wrote",
        )
    leftovers.report(source, request)
    return Program(source.name, "rocprof log", launches=tuple(launches))


def _without_failed_counters(launches: list[Launch], source: Source, request: Request) -> list[Launch]:
    """Where the profiler cannot reach the counters, it writes zeros for them all."""
    failed = {
        launch: name
        for launch in launches
        if (name := next(filter(launch.metrics.__contains__, counters.NEVER_ZERO), None))
        and launch.metrics[name] == 0
    }
    if failed:
        request.warn(
            source,
            f"{next(iter(failed.values()))} is 0 in {counted(len(failed), 'launch')}, which cannot be: "
            "the collection failed there, so counters that read 0 are left out",
        )
    return [
        replace(launch, metrics={name: value for name, value in launch.metrics.items() if value})
        if launch in failed
        else launch
        for launch in launches
    ]


def _timestamps(row: dict[str, str]) -> tuple[str, str]:
    return row.get("beginns") or row.get("starttimestamp", ""), row.get("endns") or row.get(
        "endtimestamp", ""
    )


class _Table:
    """The rows under one header, each cut down to the columns that matter."""

    def __init__(self, header: list[str], *, decimal_point: bool) -> None:
        self._width = len(header)
        self._columns = {
            name: index
            for index, cell in enumerate(header)
            if (name := _counter_named(cell)) or _FACTS.fullmatch(name := delimited.heading(cell))
        }
        self._decimal_point = decimal_point
        self._numbers = Numbers()
        self.rows: dict[object, dict[str, str]] = {}
        self.rounded_times = 0  # launches that lost their time to a spreadsheet
        self._counters: dict[object, list[tuple[str, str]]] = {}

    def add(self, cells: list[str]) -> bool:
        if len(cells) < self._width or any(cells[self._width :]):
            return False
        row = {name: cells[index] for name, index in self._columns.items()}
        if not (row.get("kernelname") or row.get("name")):
            return False
        for cell in () if self._decimal_point else cells:
            self._numbers.observe(cell)
        key: object = len(self.rows)
        if "countername" in row:
            key = tuple(row.get(name) for name in ("processid", "agentid", "dispatchid", "kernelname"))
            values = [(_counter_named(row["countername"]), row.get("countervalue", ""))]
        else:
            values = list(row.items())
        self.rows.setdefault(key, row)
        self._counters.setdefault(key, []).extend(each for each in values if counters.wanted(each[0]))
        return True

    def calls(self) -> int:
        return sum(self._count(row, "calls") or 0 for row in self.rows.values())

    def launches(self) -> Iterator[tuple[str, Launch]]:
        """Each with the number of its GPU."""
        one_each = self.calls() > _MOST_CALLS
        for key, row in self.rows.items():
            name = _DESCRIPTOR_SUFFIX.sub("", row.get("kernelname") or row["name"])
            gpu = (row.get("agentid") or "").removeprefix("Agent ")
            if "kernelname" in row:
                yield gpu, self._launch(name, row, self._counters[key])
            elif not _NOT_A_KERNEL.fullmatch(row["name"]):
                calls = 1 if one_each else self._count(row, "calls") or 1
                total = self._number(row["totaldurationns"])
                yield from [(gpu, Launch(0, name, duration_ns=total / calls if total else None))] * calls

    def _launch(self, name: str, row: dict[str, str], cells: list[tuple[str, str]]) -> Launch:
        metrics: dict[str, float] = {}
        for counter, cell in cells:
            if (value := self._number(cell)) is not None:
                # Early releases of rocprofv3 give a row to each instance of a counter.
                metrics[counter] = metrics.get(counter, 0) + value
        threads = self._volume(row, "workgroupsize") or self._count(row, "wgr")
        grid = self._volume(row, "gridsize") or self._count(row, "grd")  # in threads, not in blocks
        vector = self._count(row, "archvgpr", "vgprcount", "vgpr")
        return Launch(
            self._count(row, "dispatchid", "index") or 0,
            name,
            metrics=metrics,
            duration_ns=self._duration(row),
            blocks=math.ceil(grid / threads) if grid and threads else None,
            threads_per_block=threads,
            registers=vector and vector + (self._count(row, "accumvgpr", "accumvgprcount") or 0),
            process=self._count(row, "processid", "pid"),
        )

    def _duration(self, row: dict[str, str]) -> float | None:
        """None also where a spreadsheet rounded the timestamps by more than a hundredth of it."""
        cells = _timestamps(row)
        start, end = (int(cell) if _DIGITS.fullmatch(cell) else self._number(cell) for cell in cells)
        step = max(map(self._last_digit, cells))
        is_rounded = step > 1 and (end or 0) - (start or 0) < 100 * step
        if start and end and end > start and not is_rounded:
            return float(end - start)
        stated = self._number(row.get("durationns", "")) or None
        self.rounded_times += is_rounded and not stated
        return stated

    def _last_digit(self, cell: str) -> int:
        """The nanoseconds that a timestamp's last significant digit stands for."""
        if scientific := _SCIENTIFIC.fullmatch(cell):
            return int(10 ** max(int(scientific["exponent"]) - len(scientific["decimals"] or ""), 0))
        return int(10 ** len(cell[_SPREADSHEET_DIGITS:])) if _DIGITS.fullmatch(cell) and self._was_cut else 1

    @cached_property
    def _was_cut(self) -> bool:
        """Whether all timestamps end in zeros where a spreadsheet stops keeping digits."""
        cells = (cell for row in self.rows.values() for cell in _timestamps(row))
        return not any(cell[_SPREADSHEET_DIGITS:].strip("0") for cell in cells)

    def _volume(self, row: dict[str, str], column: str) -> int | None:
        return self._count(row, column) or math.prod(self._count(row, column + axis) or 0 for axis in "xyz")

    def _count(self, row: dict[str, str], *columns: str) -> int | None:
        value = self._number(next((row[column] for column in columns if column in row), ""))
        return None if value is None else int(value)

    def _number(self, cell: str) -> float | None:
        """None unless it is a number that a 64-bit counter can hold."""
        try:
            value = float(cell) if self._decimal_point else self._numbers.value(cell)
        except ValueError:
            value = self._numbers.value(cell)
        return value if value is not None and 0 <= value < 1 << 64 else None

"""Reads `ncu --csv`: long, with a row for each metric, or wide (`--page raw`), with a column for each."""

import re
from collections.abc import Iterable, Iterator, Sequence

from sassinspect.model.program import Program
from sassinspect.readers.io.source import Request, Source
from sassinspect.readers.ncu.log import advice
from sassinspect.readers.ncu.log.results import Log, Result, architecture
from sassinspect.readers.ncu.notices import passed_on
from sassinspect.readers.text import delimited, encoding

_NAME_COLUMNS = ("kernelname", "functionname", "demangledname", "mangledname")
# The GUI's export puts the unit after the name.
_METRIC_COLUMN = re.compile(r"((?>[a-z][a-z0-9_]*?__)[\w.]++)(?: \[(.*)\])?", re.IGNORECASE)
_PUSHED_RANGE = re.compile(r'"[^":]*:([^"]*?)(?::[^":]*){6}"')
_TURNED = re.compile(
    r'^[ "]*+ID[ "]*+([,;\t])[ "]*+\d.*+(?:\n.*+){0,20}?\n[ "]*+(?:Function|Kernel) Name[ "]*+\1',
    re.MULTILINE | re.IGNORECASE,
)
_DIMENSIONS = re.compile(r"\(\d+, ?\d+, ?\d+\)")
_IDENTITY = ("id", "processid", "blocksize", "gridsize", "device")


def recognises(data: memoryview) -> bool:
    text = encoding.head(data)
    return bool(_delimiter(text) or _turned_delimiter(text))


def read(source: Source, request: Request) -> Program:
    text = encoding.head(source.data)
    log = Log()
    log.was_saved_again = not re.search(r'["“”]Kernel Name["“”],', text)
    table: _Table | None = None
    lines = passed_on(encoding.lines(source.data), source, request)
    delimiter = _delimiter(text)
    rows = delimited.rows(lines, delimiter or _turned_delimiter(text) or ",")
    for number, cells in rows if delimiter else _turned(rows, log):
        if any(delimited.heading(cell) in _NAME_COLUMNS for cell in cells if cell.endswith(("ame", "AME"))):
            table = _Table(cells, log)
        elif (
            table
            and not cells[0].startswith(("==", "```"))
            and not all([*map(table.add, table.rows_in(cells))])
        ):
            log.leftovers.add(number)
    return log.program(source, request)


def _delimiter(text: str) -> str | None:
    def is_header(headings: Sequence[str]) -> bool:
        long = "metricname" in headings and ("metricvalue" in headings or "average" in headings)
        wide = "id" in headings or "processid" in headings
        return any(name in headings for name in _NAME_COLUMNS) and (long or wide)

    return (
        delimited.find_delimiter(text, "name", is_header) if "__" in text or "etric" in text.lower() else None
    )


def _turned_delimiter(text: str) -> str | None:
    """That of the GUI's raw page, which has a row for each metric and a column for each launch."""
    found = _TURNED.search(text) if "__" in text else None
    return found[1] if found else None


def _turned(rows: Iterable[tuple[int, list[str]]], log: Log) -> Iterator[tuple[int, list[str]]]:
    """The same table with a column for each metric. Its first row has an ID for each launch."""
    tables: list[tuple[int, list[list[str]]]] = []
    for number, cells in rows:
        if delimited.heading(cells[0]) == "id":
            tables.append((number, [cells[: max(at for at, cell in enumerate(cells) if cell) + 1]]))
        elif tables and not cells[0].startswith(("==", "```")):
            table = tables[-1][1]
            if len(cells) < len(table[0]) or any(cells[len(table[0]) :]):
                log.leftovers.add(number)
            else:
                table.append(cells)
    for number, table in tables:
        yield from ((number, list(column)) for column in zip(*table, strict=False))


class _Table:
    """The rows under one header."""

    def __init__(self, header: list[str], log: Log) -> None:
        self._log = log
        self._columns = {
            delimited.heading(cell): index for index, cell in enumerate(header) if "__" not in cell
        }
        self._name = next(name for name in _NAME_COLUMNS if name in self._columns)
        self._pushed = next(
            (name for name in self._columns if "push/pop" in name or name.startswith("range:")), ""
        )
        matches = {
            index: match for index, cell in enumerate(header) if (match := _METRIC_COLUMN.fullmatch(cell))
        }
        self._metrics = {index: match[1].lower() for index, match in matches.items()}
        self._units = {index: match[2] or "" for index, match in matches.items()}
        self._seen: dict[tuple[str, ...], Result] = {}
        self._width = len(header)
        block = self._columns.get("blocksize")
        is_summary = {"invocations", "cc"} <= self._columns.keys()
        self._block = block if is_summary and block and self._columns.get("gridsize") == block + 1 else None
        self._cells: list[str] = []

    def rows_in(self, cells: list[str]) -> Iterator[list[str]]:
        """The rows that a line completes.

        ncu breaks a summary into lines by counting cells, and some of its rows lack a few, which shifts all
        that follow. So a row is found by its block and grid size.
        """
        if self._block is None:
            yield cells
            return
        self._cells += cells
        start = 0
        while start + self._width <= len(self._cells):
            row = self._cells[start : start + self._width]
            if all(map(_DIMENSIONS.fullmatch, row[self._block : self._block + 2])):
                yield row
            start += 1
        del self._cells[:start]

    def add(self, cells: list[str]) -> bool:
        """Take in a row, and say whether it was understood."""
        row = {name: cells[index] for name, index in self._columns.items() if index < len(cells)}
        name = row.get(self._name)
        if name == "" and self._metrics and not row.get("id"):
            self._units = dict(enumerate(cells))
            return True
        if not name or _whole(row.get("id", "0")) is None:
            return False
        if "metricname" not in self._columns:
            result = self._result(name, row)
            for index, metric in self._metrics.items():
                if index < len(cells):
                    self._log.add(result, metric, self._units.get(index, ""), cells[index])
            if "devicename" in row:
                self._log.add(result, "Device Name", "", row["devicename"])
            return len(cells) > max(self._metrics, default=0)
        if advice.MARK in row.get("ruledescription", ""):
            self._log.add_advice(self._result(name, row), row["ruledescription"])
        label, unit, table = (row.get(column, "") for column in ("metricname", "metricunit", "bodyitemlabel"))
        if "metricvalue" in row:
            self._log.add(self._result(name, row), label, unit, row["metricvalue"], table)
        elif "average" in row and "maximum" in row:
            self._log.add_summary(self._result(name, row), label, unit, row["maximum"], row["average"], table)
        else:
            return False
        return True

    def _result(self, name: str, row: dict[str, str]) -> Result:
        """The rows of one launch need not be next to each other: a spreadsheet sorts them."""
        identity = (name, *(row.get(column, "") for column in (*_IDENTITY, self._pushed)))
        if identity not in self._seen:
            self._seen[identity] = Result(
                name,
                _whole(row.get("id", "")),
                _whole(row.get("processid", "")),
                architecture(row.get("cc", "")),
                row.get("gridsize", ""),
                row.get("blocksize", ""),
                _PUSHED_RANGE.findall(row.get(self._pushed, "")),
            )
            self._log.results.append(self._seen[identity])
        result = self._seen[identity]
        result.arch = result.arch or architecture(row.get("cc", ""))
        return result


def _whole(cell: str) -> int | None:
    """An ID, which a spreadsheet may have given separators or decimals."""
    digits = re.sub(r"[.,]0{1,2}$|[., ']", "", cell)
    return int(digits) if digits.isdecimal() and len(digits) < 19 else None

"""Reads `ncu --csv`: long, with a row for each metric, or wide (`--page raw`), with a column for each."""

import re
from collections.abc import Sequence

from sassinspect.model.program import Program
from sassinspect.readers.io.source import Request, Source
from sassinspect.readers.ncu.log.results import Log, Result, architecture
from sassinspect.readers.text import delimited, encoding

_NAME_COLUMNS = ("kernelname", "functionname", "demangledname", "mangledname")
# The GUI's export puts the unit after the name.
_METRIC_COLUMN = re.compile(r"((?>[a-z][a-z0-9_]*?__)[\w.]++)(?: \[(.*)\])?", re.IGNORECASE)
_PUSHED_RANGE = re.compile(r'"[^":]*:([^"]*?)(?::[^":]*){6}"')
_IDENTITY = ("id", "processid", "blocksize", "gridsize", "device")


def recognises(data: memoryview) -> bool:
    return _delimiter(encoding.head(data)) is not None


def read(source: Source, request: Request) -> Program:
    text = encoding.head(source.data)
    log = Log()
    log.was_saved_again = not re.search(r'["“”]Kernel Name["“”],', text)
    table: _Table | None = None
    for number, cells in delimited.rows(encoding.lines(source.data), _delimiter(text) or ","):
        if any(delimited.heading(cell) in _NAME_COLUMNS for cell in cells if cell.endswith(("ame", "AME"))):
            table = _Table(cells, log)
        elif table and not cells[0].startswith(("==", "```")) and not table.add(cells):
            log.leftovers.add(number)
    return log.program(source, request)


def _delimiter(text: str) -> str | None:
    def is_header(headings: Sequence[str]) -> bool:
        long = "metricname" in headings and ("metricvalue" in headings or "average" in headings)
        wide = "id" in headings or "processid" in headings
        return any(name in headings for name in _NAME_COLUMNS) and (long or wide)

    return delimited.find_delimiter(text, "name", is_header) if "__" in text or "etric" in text else None


class _Table:
    """The rows under one header."""

    def __init__(self, header: list[str], log: Log) -> None:
        self._log = log
        self._columns = {
            delimited.heading(cell): index for index, cell in enumerate(header) if "__" not in cell
        }
        self._name = next(name for name in _NAME_COLUMNS if name in self._columns)
        self._pushed = next((name for name in self._columns if "push/pop" in name), "")
        matches = {
            index: match for index, cell in enumerate(header) if (match := _METRIC_COLUMN.fullmatch(cell))
        }
        self._metrics = {index: match[1].lower() for index, match in matches.items()}
        self._units = {index: match[2] or "" for index, match in matches.items()}
        self._seen: dict[tuple[str, ...], Result] = {}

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
            return len(cells) > max(self._metrics, default=0)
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
        identity = (name, *(row.get(column, "") for column in _IDENTITY))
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

"""Reads Nsight Compute's details and raw pages as it prints them on a terminal."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

from sassinspect.model.program import Program
from sassinspect.readers.io.source import Request, Source
from sassinspect.readers.ncu.log import advice, labels
from sassinspect.readers.ncu.log.results import Log, Result, architecture
from sassinspect.readers.ncu.notices import passed_on
from sassinspect.readers.text import encoding

_DIMENSIONS = r"\(\d+, ?\d+, ?\d+\)"
_RESULT = re.compile(
    rf"(?P<name>.+?)(?: (?P<grid>{_DIMENSIONS})x(?P<block>{_DIMENSIONS}))?"
    r"(?:, \d{4}-\w+-\d+ [\d:]+)?"  # until 2022
    rf"(?:, Block Size (?P<old_block>\d+), Grid Size (?P<old_grid>\d+))?"
    r"(?=, (?:Context|Device) \d)(?:, Context \d+)?(?:, Green Context \d+)?(?:, Stream \d+)?(?:, Device \d+)?"
    r"(?:, CC (?P<cc>\d+\.\d))?(?P<summary>, (?:Invocations \d+|\d+ invocations?))?"
)
_RESULT_END = re.compile(r", (?:Context \d+, (?:Stream|Device|Green)|Device \d+, (?:CC|Inv|\d+ inv))")
_PROCESS = re.compile(r"\[(\d{1,10})\] .*@")
_METRIC = re.compile(
    rf"((?>[a-z][a-z0-9_]*?__)[\w.]++|(?i:{labels.KNOWN}))\s+(?:([a-zA-Zµ%][\w/%]*)\s+)?(\S.*)"
)
_TABLE_HEADER = re.compile(r"^[ \t]*+Metric Name\s+Metric Unit\s+(?:Metric Value|Minimum)", re.MULTILINE)
_PUSHED_RANGE = re.compile(r"<\d+,(.*)>")
_GPU = re.compile(r"Device \d+(?:, CC \d+\.\d)?")
_OLD_NAME_WIDTH, _WIDEST_ROW = 70, 400
_NAME_END = re.compile(r"[\w.]+\)?|\)|[\w ]*\([\w.]+\)")
_ADVICE = re.compile(r"(?:INF|OPT|WRN|OK) {2,}")
_OPEN_LIST = re.compile(r"\d \([A-Z][\w.]*:")
_NO_VALUE = re.compile(r"n/a|no data|nan|inf|\(!\)")


def recognises(data: memoryview) -> bool:
    text = encoding.head(data)
    if "Metric Name" in text and _TABLE_HEADER.search(text):
        return True
    return ", Context " in text and any(_result_line(line.strip()) for line in text.split("\n"))


def read(source: Source, request: Request) -> Program:
    log = Log()
    result: Result | None = None
    process: int | None = None
    table = ""
    is_summary = False
    gpu = ""
    for number, line in _unwrapped(_whole_rows(source, request)):
        if _GPU.fullmatch(line):
            gpu = line
            result = Result("")  # for the GPU's attributes, which belong to no kernel
        elif match := _result_line(_on_gpu(line, gpu)):
            result = Result(
                match["name"],
                process=process,
                arch=architecture(match["cc"] or ""),
                grid=match["grid"] or f"{match['old_grid']}, 1, 1",
                block=match["block"] or f"{match['old_block']}, 1, 1",
            )
            log.results.append(result)
            is_summary = bool(match["summary"])
        elif _RESULT_END.search(line):
            # Its metrics must not be taken for those of the kernel above.
            result = _unnamed(log, number)
            log.leftovers.add(number)
        elif match := _PROCESS.match(line):
            process = int(match[1])
        elif line.startswith(("Section:", "Table Name")):
            table = line
        elif _TABLE_HEADER.match(line):
            result = result or _unnamed(log, number)
            is_summary = "Minimum" in line
        elif result and (match := _PUSHED_RANGE.fullmatch(line)):
            result.ranges.append(match[1])
        elif result and advice.MARK in line:
            log.add_advice(result, line)
        elif result and (match := _METRIC.fullmatch(line)):
            understood = _add_metric(log, result, match, table, is_summary)
            if not understood:
                log.leftovers.add(number)
    return log.program(source, request)


def _whole_rows(source: Source, request: Request) -> Iterator[str]:
    """Values end where their table's ruler does. A last row that does not was cut, and 0.03 may read 0."""
    is_ended = bytes(source.data[-4:]).rstrip(b"\0").endswith((b"\n", b"\r"))
    width = 0
    for line, following in pairwise(chain(passed_on(encoding.lines(source.data), source, request), [None])):
        assert line is not None
        if line.endswith("---"):
            width = len(line)
        if following is None and not is_ended and len(line) < width and _METRIC.fullmatch(line.strip()):
            request.warn(source, "the last line is cut off, and is left out")
        else:
            yield line


def _unwrapped(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Numbered lines, each with those that go on with it."""
    width = _OLD_NAME_WIDTH
    first, parts = 0, [""]
    for number, line in enumerate(chain(map(str.strip, lines), [""]), 1):
        start = parts[0]
        if start[width - 1 : width].strip() and start[width : width + 1] == " " and _is_name_end(start, line):
            parts[0] = start[:width] + line + start[width:]  # a name is cut at its column's edge
        elif _goes_on(parts, line):
            parts.append(line)
        else:
            yield first, _named(" ".join(parts))
            first, parts = number, [line]
        if line.startswith("---"):
            width = len(line.split()[0])


def _is_name_end(row: str, line: str) -> bool:
    return bool(_NAME_END.fullmatch(line)) and not (
        row.startswith("---") or line.isdecimal() or _ADVICE.match(row)
    )


def _goes_on(parts: Sequence[str], line: str) -> bool:
    """Advice is a paragraph, and a list of opcodes runs to its closing bracket."""
    if not line or line.startswith(("---", "Section:")) or _RESULT_END.search(line):
        return False
    if _ADVICE.match(parts[0]):
        return not (_ADVICE.match(line) or ("  " in line and _METRIC.fullmatch(line)))
    return (
        bool(_OPEN_LIST.search(parts[0], 0, _WIDEST_ROW)) and ")" not in parts[-1][-1:] and "  " not in line
    )


def _named(line: str) -> str:
    """A row of `--print-metric-name label-name` without its label."""
    named = labels.NAME_AFTER_LABEL.search(line) if "__" in line else None
    if not named or _ADVICE.match(line) or _RESULT_END.search(line):
        return line
    return named[1] + line[named.end() :]


def _on_gpu(line: str, gpu: str) -> str:
    """`--print-summary per-gpu` names the GPU once, above its kernels."""
    return line.replace(", Invocations ", f", {gpu}, Invocations ") if gpu else line


def _result_line(line: str) -> re.Match[str] | None:
    return _RESULT.fullmatch(line) if _RESULT_END.search(line) else None


def _unnamed(log: Log, line_number: int) -> Result:
    log.results.append(Result(f"kernel at line {line_number}"))
    return log.results[-1]


def _add_metric(log: Log, result: Result, match: re.Match[str], table: str, is_summary: bool) -> bool:
    """False for the row of a tensor counter without a value. Advice in prose may start like a row too."""
    label, unit, value = match[1], match[2] or "", match[3]
    if label.startswith("device__attribute") and label.endswith("_name"):
        log.add(result, label, "", match.string[len(label) :].strip())
    elif not value[0].isdigit():
        return "tensor" not in label or " " in value or bool(_NO_VALUE.search(match.string))
    elif is_summary and len(values := value.split()) == 3:
        log.add_summary(result, label, unit, values[1], values[2], table)
    elif not re.search(r" [a-z]", value):
        log.add(result, label, unit, value, table)
    return True

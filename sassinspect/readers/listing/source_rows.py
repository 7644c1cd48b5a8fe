"""Cuts Nsight Compute's source page, as CSV or as text in columns, into rows of cells."""

import re
from collections.abc import Iterable, Iterator, Sequence

from sassinspect.readers.io.source import Request, Source
from sassinspect.readers.ncu.notices import passed_on
from sassinspect.readers.text import delimited, encoding

_RULER = re.compile(r"-{3,}(?: -+)+ *")
_TITLE = re.compile(r"(File Path|Function Name): (.*)")
_SPLIT_ADDRESS = re.compile(r"[0-9a-fA-F]{8} [0-9a-fA-F]{8}")  # as the GUI shows it
_TEXT_HEADER = re.compile(r"^(?:Address +Source|Line ?(?:No)? +Source +Address)\b", re.MULTILINE)


def recognises(text: str) -> bool:
    if "0x" not in text and not _SPLIT_ADDRESS.search(text):
        return False
    return bool(delimited.find_delimiter(text, "address", is_header) or _TEXT_HEADER.search(text))


def is_header(headings: Sequence[str]) -> bool:
    return "address" in headings and "source" in headings


def rows(source: Source, request: Request) -> Iterator[tuple[int, list[str]]]:
    """Each row with its line number."""
    lines = passed_on(encoding.lines(source.data), source, request)
    if delimiter := delimited.find_delimiter(encoding.head(source.data), "address", is_header):
        return delimited.rows(lines, delimiter)
    return _text_rows(lines)


def _text_rows(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """A cell that is wider than its column goes on below, cut at any character."""
    columns: list[slice] = []
    first, cells = 0, list[str]()
    for number, line in enumerate(lines, 1):
        is_ruler = bool(_RULER.fullmatch(line))
        pieces = [line[column].ljust(column.stop - column.start) for column in columns] or [line]
        if title := _TITLE.fullmatch(line):
            pieces = list(title.groups())
        elif line.startswith(("/*", "*/", "==")):
            pieces = []
        starts_row = (
            line[:1] != " "
            or pieces[0].lstrip().startswith(("0x", "..."))  # under its line of source
            or any(piece.startswith("0x") for piece in pieces[2:3])
        )
        if cells and not starts_row:
            cells = [cell + piece for cell, piece in zip(cells, pieces, strict=False)]
            continue
        if any(stripped := [cell.strip() for cell in cells]):
            yield first, stripped
        if is_ruler:
            columns = [slice(*dashes.span()) for dashes in re.finditer("-+", line)]
        first, cells = number, [] if is_ruler else pieces
    if any(stripped := [cell.strip() for cell in cells]):
        yield first, stripped

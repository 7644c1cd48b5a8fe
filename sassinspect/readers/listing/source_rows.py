"""Cuts Nsight Compute's source page, as CSV or as text in columns, into rows of cells."""

import re
from collections.abc import Iterable, Iterator, Sequence

from sassinspect.readers.text import delimited, encoding

_RULER = re.compile(r"-{3,}(?: -+)+ *")
_TEXT_HEADER = re.compile(r"^(?:Address +Source|Line ?(?:No)? +Source +Address)\b", re.MULTILINE)


def recognises(text: str) -> bool:
    if "0x" not in text:
        return False
    return bool(delimited.find_delimiter(text, "address", is_header) or _TEXT_HEADER.search(text))


def is_header(headings: Sequence[str]) -> bool:
    return "address" in headings and "source" in headings


def rows(data: memoryview) -> Iterator[tuple[int, list[str]]]:
    """Each row with its line number."""
    if delimiter := delimited.find_delimiter(encoding.head(data), "address", is_header):
        return delimited.rows(encoding.lines(data), delimiter)
    return _text_rows(encoding.lines(data))


def _text_rows(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """A cell that is wider than its column goes on below, cut at any character."""
    columns: list[slice] = []
    first, cells = 0, list[str]()
    for number, line in enumerate(lines, 1):
        is_ruler = bool(_RULER.fullmatch(line))
        pieces = [line[column].ljust(column.stop - column.start) for column in columns] or [line]
        starts_row = line[:1] != " " or any(piece.startswith("0x") for piece in pieces[2:3])
        if cells and not starts_row:
            cells = [cell + piece for cell, piece in zip(cells, pieces, strict=True)]
            continue
        if any(stripped := [cell.strip() for cell in cells]):
            yield first, stripped
        if is_ruler:
            columns = [slice(*dashes.span()) for dashes in re.finditer("-+", line)]
        first, cells = number, [] if is_ruler else pieces
    if any(stripped := [cell.strip() for cell in cells]):
        yield first, stripped

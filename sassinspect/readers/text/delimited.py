"""Reads CSV as profilers write it and as spreadsheets and forums give it back."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from sassinspect.readers.io.checked import DamageError

_DELIMITERS = ",;\t|"
_CURLY_QUOTES = re.compile("[“”„″]")
_LONGEST_CELL = 1 << 24  # a metric with a value for each instruction fills one cell


def heading(cell: str) -> str:
    """A column's name in the one spelling that readers compare: "Kernel Name" is "kernelname"."""
    return "".join(cell.split()).replace("_", "").lower()


def find_delimiter(text: str, word: str, is_header: Callable[[Sequence[str]], bool]) -> str | None:
    """The delimiter that makes a header of one of the lines with `word`, which is in lower case.

    `is_header` is given the `heading` of each cell.
    """
    for line in text.lower().split("\n"):
        if word in line:
            for delimiter in _DELIMITERS:
                if delimiter in line and is_header([heading(cell) for cell in _cells(line, delimiter)]):
                    return delimiter
    return None


def rows(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the stripped cells of each line that is not empty.

    A row is one line: a stray quote in a program's output must not swallow the table below it.
    """
    for number, line in enumerate(lines, 1):
        cells = [cell.strip() for cell in _cells(line, delimiter)]
        if any(cells):
            yield number, cells


def _cells(line: str, delimiter: str) -> list[str]:
    if not line.isascii():
        line = _CURLY_QUOTES.sub('"', line)
    if len(line) > csv.field_size_limit():
        csv.field_size_limit(max(_LONGEST_CELL, csv.field_size_limit()))
    try:
        cells = next(csv.reader((line,), delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error as error:
        raise DamageError(f"a line is not CSV: {error}") from error
    if cells and line.endswith(cells[-1]) and line.count('"') % 2 and line.startswith('"'):
        cells.pop()  # the line was cut inside this cell, and half of a number is another number
    return cells

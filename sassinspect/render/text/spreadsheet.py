"""CSV that a spreadsheet opens as data."""

import csv
import sys
from collections.abc import Iterable, Sequence

from sassinspect.render.text.terminal import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(rows: Iterable[Sequence[object]]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerows([_cell(value) for value in row] for row in rows)


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text

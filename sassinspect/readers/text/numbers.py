"""Reads numbers in any locale's spelling: 1,024.5 and 1.024,5 and 1 024,5 are one number."""

import math
import re

_SPACERS = str.maketrans({"−": "-", **dict.fromkeys(" \u202f\u2009'’")})
_NUMBER = re.compile(r"[-+]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{2,3}})*[{mark}]\d{{3}}") for mark in ".,"}
_OTHER = {".": ",", ",": "."}


class Numbers:
    """The numbers of one file. Show it every cell with `observe`, then ask for each `value`.

    Most cells tell their own decimal mark. "1,024" and "1.024" do not, and follow the others if those agree.
    """

    def __init__(self) -> None:
        self._votes = {".": 0, ",": 0}
        self.guessed: str | None = None  # a cell whose mark was taken to group digits, for lack of evidence

    def observe(self, cell: str) -> None:
        if not cell.isdigit() and (text := _bare(cell)) and (mark := _decimal_mark(text)):
            self._votes[mark] += 1

    def value(self, cell: str) -> float | None:
        """The number in a cell. None for "n/a", "no data", "nan" and whatever else is not one."""
        text = _bare(cell)
        if not text:
            return None
        mark = _decimal_mark(text)
        if mark is None and ("." in text or "," in text):
            if bool(self._votes["."]) != bool(self._votes[","]):
                mark = max(self._votes, key=self._votes.__getitem__)
            else:
                mark = "." if "," in text else ","
                self.guessed = self.guessed or cell
        if mark:
            whole, found, fraction = text.partition(mark)
            if _OTHER[mark] in whole and not _GROUPED[_OTHER[mark]].fullmatch(whole):
                return None
            text = whole.replace(_OTHER[mark], "") + ("." if found else "") + fraction
        try:
            number = float(text)
        except ValueError:
            return None
        return number if math.isfinite(number) else None


def _bare(cell: str) -> str | None:
    text = cell.translate(_SPACERS).removesuffix("%")
    return text if _NUMBER.fullmatch(text) else None


def _decimal_mark(text: str) -> str | None:
    """The decimal mark that this number proves, if it proves one."""
    last = max(text.rfind("."), text.rfind(","))
    if last < 0:
        return None
    mark = text[last]
    if not _GROUPED[mark].fullmatch(text):
        return mark
    return _OTHER[mark] if text.count(mark) > 1 else None

"""Reads the counts for each opcode that `ncu --print-metric-instances details` puts after a total."""

import re
from collections.abc import Mapping

from sassinspect.model.launch import Detail

_WARPS, _THREADS = "sass__inst_executed_per_opcode", "sass__thread_inst_executed_true_per_opcode"
_FORMS = ("_with_modifier_all", "")  # only the first has the shapes
METRICS = frozenset(stem + form for stem in (_WARPS, _THREADS) for form in _FORMS)

_COUNT = r"\d[\d,.' \u202f]{0,26}"
_LIST = re.compile(rf"({_COUNT}) \((.*)\)")
_ENTRY = re.compile(rf" ?([A-Z][\w.]*): ({_COUNT})")


def detail_of(cells: Mapping[str, str]) -> Detail:
    """The counts by opcode, from the text of each of `METRICS`: "24 (HMMA: 16; EXIT: 8)"."""
    warps, threads = (
        next(filter(None, (_counts(cells.get(stem + form, "")) for form in _FORMS)), None)
        for stem in (_WARPS, _THREADS)
    )
    return Detail({}, warps, threads)


def _counts(cell: str) -> dict[str, int] | None:
    """An opcode that is not listed did not run, so a list counts only if it adds up to its total."""
    if not (whole := _LIST.fullmatch(cell)):
        return None
    entries = map(_ENTRY.fullmatch, whole[2].split(";"))
    counts = {entry[1]: _number(entry[2]) for entry in entries if entry}
    return counts if 0 < sum(counts.values()) == _number(whole[1]) else None


def _number(text: str) -> int:
    return int(re.sub(r"[.,]00(?:0000)?$|\D", "", text))

"""Reads the tensor counters that the details page gives only in its advice on the busiest pipeline."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sassinspect.model.arch import Arch
from sassinspect.readers.ncu.log.labels import pipe_metric

MARK = "utilized pipeline"
_PIPE, _SHARE = r"Tensor(?: \([\w ]+\))?|TC", r"\((?P<share>\d{1,3}(?:[.,]\d+)?) ?%\)"
#: Until 2022 the sentence had no "based on", and was about instructions.
_BUSIEST = re.compile(
    rf"\b(?P<pipe>{_PIPE}|Shared) is the highest-utilized pipeline {_SHARE}"
    r"(?: based on (?P<cycles>active|elapsed) cycles)?"
)
_DOMINANT = re.compile(rf"dominated by its (?P<pipe>{_PIPE}) sub-pipeline")
_MOST_INSTRUCTIONS = re.compile(rf"the highest utilized pipeline {_SHARE} is (?P<pipe>{_PIPE})\.")


class Share(NamedTuple):
    metric: str
    percent: float
    is_exact: bool  # or else it is above zero, and at most this


def shares_in(paragraph: str, arch: Arch | None) -> Iterator[Share]:
    """What one paragraph says of the tensor pipes. Its rule is HighPipeUtilization.py in ncu's `sections`."""
    busiest = _BUSIEST.search(paragraph)
    cycles = busiest["cycles"] if busiest else None
    claims = [(busiest, busiest, bool(cycles))]
    if cycles:
        claims.append((_DOMINANT.search(paragraph), busiest, True))
    claims.append((most := _MOST_INSTRUCTIONS.search(paragraph), most, False))
    over = cycles or ("elapsed" if "based on elapsed cycles" in paragraph else "active")
    for named, measured, of_cycles in claims:
        if named and measured and (metric := pipe_metric(named["pipe"].lower(), of_cycles, over, arch)):
            yield Share(metric, float(measured["share"].replace(",", ".")), named is measured)

"""Where a profile's time went, and which kernels to look at first."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from sassinspect.diagnosis.case import Case
from sassinspect.model.finding import Finding, Stake
from sassinspect.model.kernel import Kernel, Verdict
from sassinspect.model.launch import Launch

MOST_LEADS = 3
#: Less of the profile's time than this is not worth a place among the leads.
LEAST_AT_STAKE = 0.02

# PyTorch's emit_nvtx numbers each call, which would put every launch in a range of its own.
_CALL_NUMBER = re.compile(r", (?:seq|op_id) = \d+")
_SPLIT_SUM = re.compile(r"(?i)split_?k")

Findings = Mapping[Kernel, tuple[Finding, ...]]
#: For each launch that sums the parts of a split product, the kernel that made them.
Splits = Mapping[Launch, Kernel]


class Spent(StrEnum):
    MATRIX = "tensor_products"
    SCALAR = "other_products"
    REST = "no_products"
    UNKNOWN = "unknown"  # the code is missing or was not decoded, or the verdict is open


class Lead(NamedTuple):
    kernel: Kernel
    launches: tuple[int, ...]  # with those that sum its split product
    duration_ns: float  # of all these
    at_stake_ns: float  # the part of it that the finding is about; no promise of a gain
    finding: Finding
    stake: Stake
    split: bool
    ranges: tuple[str, ...]  # the innermost around its launches, the costliest first


class Range(NamedTuple):
    path: tuple[str, ...]  # outermost first; () for the launches in no range
    launches: int
    spent: Mapping[Spent, float]  # nanoseconds

    @property
    def duration_ns(self) -> float:
        return sum(self.spent.values())


class Overview(NamedTuple):
    total_ns: float
    spent: Mapping[Spent, float]  # nanoseconds, all above zero
    leads: tuple[Lead, ...]  # the most at stake first
    ranges: tuple[Range, ...]  # the longest first; empty unless they tell launches apart


def overview_of(cases: Sequence[Case], findings: Findings, splits: Splits) -> Overview | None:
    """The overview. None where there is nothing to compare: no durations, or one kernel in one range."""
    uses = {case.kernel: _use(case) for case in cases}
    spent: dict[tuple[str, ...], dict[Spent, float]] = defaultdict(lambda: defaultdict(float))
    counts: Counter[tuple[str, ...]] = Counter()
    owned: dict[Kernel, list[Launch]] = defaultdict(list)
    for kernel in uses:
        for launch in kernel.launches:
            if launch.duration_ns and launch.duration_ns > 0:
                owner = splits.get(launch, kernel)
                owned[owner].append(launch)
                path = _path(launch.ranges)
                spent[path][uses[owner]] += launch.duration_ns
                counts[path] += 1
    if len(spent) < 2 and len({kernel.name for kernel in owned}) < 2:
        return None
    totals = {use: total for use in Spent if (total := sum(each.get(use, 0) for each in spent.values()))}
    total_ns = sum(totals.values())
    leads = [
        lead
        for case in cases
        if case.kernel in owned and (lead := _lead(case, findings[case.kernel], owned[case.kernel]))
        if lead.at_stake_ns >= LEAST_AT_STAKE * total_ns
    ]
    leads.sort(key=lambda lead: -lead.at_stake_ns)
    ranges = [Range(path, counts[path], dict(each)) for path, each in spent.items()] if len(spent) > 1 else []
    ranges.sort(key=lambda each: -each.duration_ns)
    return Overview(total_ns, totals, tuple(leads[:MOST_LEADS]), tuple(ranges))


@lru_cache(maxsize=1 << 14)
def _path(ranges: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(_CALL_NUMBER.sub("", name) for name in ranges)


def _use(case: Case) -> Spent:
    verdict = case.kernel.verdict
    if verdict is Verdict.USED:
        # A range or a graph holds other kernels too.
        return Spent.MATRIX if case.kernel.kind == "kernel" else Spent.UNKNOWN
    if verdict in (Verdict.PRESENT, Verdict.UNKNOWN):
        return Spent.UNKNOWN
    if case.products or case.emulations:
        return Spent.SCALAR
    certain = case.is_understood if verdict is Verdict.IDLE else case.has_no_product
    return Spent.REST if certain else Spent.UNKNOWN


def _lead(case: Case, findings: Sequence[Finding], launches: Sequence[Launch]) -> Lead | None:
    stakes = [(finding.stake, finding) for finding in findings if finding.stake]
    if not stakes:
        return None
    stake, finding = max(stakes, key=lambda each: each[0].share)
    duration_ns = sum(launch.duration_ns or 0 for launch in launches)
    split = any(launch.name != case.kernel.name for launch in launches)
    ranges: dict[str, float] = defaultdict(float)
    for launch in launches:
        if launch.ranges:
            ranges[_path(launch.ranges)[-1]] += launch.duration_ns or 0
    ids = tuple(sorted(launch.id for launch in launches))
    costliest = tuple(sorted(ranges, key=lambda name: -ranges[name]))
    return Lead(case.kernel, ids, duration_ns, stake.share * duration_ns, finding, stake, split, costliest)


def split_reductions(cases: Sequence[Case]) -> Splits:
    """Such a launch comes right after a product, has none of its own, and is named for the job."""
    summing = [
        case.kernel
        for case in cases
        if case.kernel.launches and case.kernel.verdict is Verdict.NONE and not case.products
        if _SPLIT_SUM.search(case.kernel.name)
    ]
    if not summing:
        return {}
    products = {
        (case.kernel.file, launch.process, launch.id): case.kernel
        for case in cases
        if _use(case) in (Spent.MATRIX, Spent.SCALAR)
        for launch in case.kernel.launches
    }
    return {
        launch: product
        for kernel in summing
        for launch in kernel.launches
        if (product := products.get((kernel.file, launch.process, launch.id - 1)))
    }

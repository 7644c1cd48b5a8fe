"""The share of the matrix units' peak that a kernel reached, over the whole GPU and its whole run."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sassinspect.analysis.flops import tensor
from sassinspect.analysis.flops.totals import sum_of, tensor_flops_of
from sassinspect.analysis.profile.evidence import evidence_in
from sassinspect.model.hardware import Usage
from sassinspect.model.instruction import Form
from sassinspect.model.kernel import Kernel, Verdict
from sassinspect.model.launch import Launch
from sassinspect.model.operations import Operations
from sassinspect.phrases import percent
from sassinspect.profilers import profiler

BY_COUNTER = "the cycle counter"
BY_OPERATIONS = "FLOPs and elapsed cycles"
_WORTH_A_NOTE = 1  # percent


class Peak(NamedTuple):
    percent: float
    method: str  # BY_COUNTER or BY_OPERATIONS
    metric: str | None = None  # the counter
    at_most: bool = False  # something other than matrix work may be in the figure
    note: str | None = None  # a clause, where a full counter would be short of the chip's rate

    @property
    def source(self) -> str:
        return f"{self.method}, {self.note}" if self.note else self.method

    def __str__(self) -> str:
        """As in "51.2%", or "<=3.0%" for an upper bound."""
        if self.percent < 0.1:
            return percent(self.percent / 100)
        return f"{'<=' * self.at_most}{self.percent:.1f}%"


def peak_of(kernel: Kernel) -> Peak | None:
    """The share over all launches, without decoding. None unless it is `used` and the profile can tell."""
    if kernel.verdict is not Verdict.USED:
        return None
    # The entry has the sums already, which saves reading each launch's counts again.
    counted = tensor.from_counts(kernel.evidence, kernel.launches[0])
    return peak_of_launches(
        kernel.launches, counted if kernel.evidence.working_forms and counted.by_type else None
    )


def peak_of_launches(launches: Sequence[Launch], operations: Operations | None = None) -> Peak | None:
    """The share for launches of one code that did matrix work. `operations` is their sum, if known."""
    first = launches[0]
    codes = (first.code,) if first.code else first.members
    whole = bool(codes) and all(code.is_whole for code in codes)
    forms = {form for code in codes for form in code.forms()} if whole else None
    usages = [profiler(first.device.arch).usage(launch) for launch in launches]
    counted = _by_counter(launches, usages, forms)
    if counted and whole and tensor.has_guarded(evidence_in(codes), codes):
        counted = counted._replace(at_most=True)
    if (counted and not counted.at_most) or not all(usage.cycles for usage in usages):
        return counted
    if operations is None:
        operations = sum_of(map(tensor_flops_of, launches))
    worked_out = _by_operations(first, operations, sum(usage.cycles or 0 for usage in usages), forms)
    return counted if counted and (not worked_out or worked_out.at_most) else worked_out


def _by_counter(
    launches: Sequence[Launch], usages: Sequence[Usage], forms: Collection[Form] | None
) -> Peak | None:
    """From a counter that sees all the matrix instructions, and if there is a choice, nothing else."""
    matrix = [form for form in forms or () if form.matrix]
    names = {form.name for form in forms or ()}
    inflatable = {
        reading.metric: bool(reading.also if forms is None else reading.also & names)
        for reading, _ in usages[0].matrix
        if (all(map(reading.covers, matrix)) if matrix else reading.covers_all)
    }
    for metric in sorted(inflatable, key=inflatable.__getitem__):
        shares = [share for usage in usages for reading, share in usage.matrix if reading.metric == metric]
        if len(shares) == len(launches) and any(shares) and max(shares) <= 101:
            weights = _weights(launches, usages)
            mean = sum(share * weight for share, weight in zip(shares, weights, strict=True)) / sum(weights)
            note = _slow_note(launches[0], matrix) if mean >= _WORTH_A_NOTE else None
            return Peak(min(mean, 100), BY_COUNTER, metric, inflatable[metric], note)
    return None


def _slow_note(launch: Launch, matrix: Collection[Form]) -> str | None:
    chip = profiler(launch.device.arch).chip(launch.device)
    return (
        chip.slow_note if chip and matrix and {form.opcode for form in matrix} <= chip.slow_opcodes else None
    )


def _weights(launches: Sequence[Launch], usages: Sequence[Usage]) -> list[float]:
    for lengths in ([usage.cycles for usage in usages], [launch.duration_ns for launch in launches]):
        if all(length and length > 0 for length in lengths):
            return [length or 0 for length in lengths]
    return [1] * len(launches)


def _by_operations(
    launch: Launch, operations: Operations, cycles: float, forms: Collection[Form] | None
) -> Peak | None:
    chip = profiler(launch.device.arch).chip(launch.device)
    by_type, multiprocessors = operations.by_type, launch.device.multiprocessors
    if not (chip and by_type and multiprocessors) or operations.unmeasured:
        return None
    if not by_type.keys() <= chip.rates.keys():
        return None
    busy = sum(total / chip.rates[number_type] for number_type, total in by_type.items())
    # A sparse instruction counts its full K, and takes half the time.
    sparse = {form.matrix.sparse for form in forms or () if form.matrix}
    share = 100 * busy / (cycles * multiprocessors) / (2 if sparse == {True} else 1)
    at_most = bool(operations.at_most) or len(sparse) > 1
    return Peak(share, BY_OPERATIONS, at_most=at_most) if share <= 100 else None

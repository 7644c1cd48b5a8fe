"""Finds instructions by text or class. The census says where to look, and often has the whole answer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from sassinspect.analysis.profile.counts import NO_COUNTS, counts_of
from sassinspect.batches import batches
from sassinspect.isa import instruction_set
from sassinspect.match.patterns import Matcher
from sassinspect.model.code import Function
from sassinspect.model.instruction import Class
from sassinspect.model.kernel import Kernel

if TYPE_CHECKING:
    from sassinspect.analysis.function import FunctionAnalysis

Progress = Callable[[str, int, int], None]

_BATCH_INSTRUCTIONS = 150_000


def search(
    kernels: Sequence[Kernel], matcher: Matcher, executed: bool, progress: Progress
) -> Iterator[tuple[Kernel, FunctionAnalysis, list[int]]]:
    """Each function with a match, and the positions. Functions are decoded a batch at a time, then let go."""
    from sassinspect.analysis.cfg.graph import graphs_of
    from sassinspect.analysis.function import analysis_of

    wanted = {kernel: own for kernel in kernels if (own := _candidates(kernel, matcher))}
    done = 0
    for batch in batches(wanted, lambda kernel: kernel.instructions, _BATCH_INSTRUCTIONS):
        progress("decoding", done, len(wanted))
        done += len(batch)
        graphs = graphs_of(function for kernel in batch for function in wanted[kernel])
        for kernel, function in ((each, function) for each in batch for function in wanted[each]):
            analysis = analysis_of(graphs[function], counts_of(kernel.launches).get(function, NO_COUNTS))
            positions = [at for at, each in enumerate(analysis.graph.instructions) if matcher.matches(each)]
            if executed:
                positions = [
                    at for at in positions if analysis.counts.executed is not None and analysis.ran(at)
                ]
            if positions:
                yield kernel, analysis, positions


def count(kernels: Sequence[Kernel], matcher: Matcher, executed: bool, progress: Progress) -> Counter[Kernel]:
    """The number of matches in each kernel that has any. Without a pattern, nothing is decoded."""
    totals: Counter[Kernel] = Counter()
    if matcher.patterns:
        for kernel, _, positions in search(kernels, matcher, executed, progress):
            totals[kernel] += len(positions)
        return totals
    for kernel, function in ((each, function) for each in kernels for function in _candidates(each, matcher)):
        if not executed:
            totals[kernel] += (
                sum(n for form, n in function.census.items() if matcher.fits(form)) if function.census else 0
            )
        elif (runs := counts_of(kernel.launches).get(function, NO_COUNTS).executed) is not None:
            forms = instruction_set(function.arch).forms(function)
            totals[kernel] += sum(bool(runs[at] and matcher.fits(form)) for at, form in enumerate(forms))
    return +totals


def has_counts(kernel: Kernel) -> bool:
    counts = counts_of(kernel.launches[:1])
    return any(each.executed is not None for each in counts.values())


def _candidates(kernel: Kernel, matcher: Matcher) -> list[Function]:
    """The functions whose census does not rule a match out."""
    if matcher.classes == {Class.TENSOR} and not matcher.invert and not kernel.evidence.in_code:
        return []
    return [
        function
        for function in kernel.functions
        if function.census and any(matcher.fits(form) is not False for form in function.census.forms)
    ]

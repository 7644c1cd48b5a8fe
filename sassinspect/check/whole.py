"""The rules that hold for an input as a whole: `--fail-on` and `--min-tensor-time`."""

import difflib
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from sassinspect.check.evidence import Need
from sassinspect.check.needs import FINDINGS, FIXES
from sassinspect.check.outcomes import Checked, Outcome, Status
from sassinspect.check.tensor_time import tensor_time
from sassinspect.diagnosis.explain import Explanation, explain
from sassinspect.diagnosis.kernel.result import KernelResult
from sassinspect.diagnosis.step.fixes.fix import FixCode, code_of
from sassinspect.diagnosis.step.fixes.remedies import with_remedies
from sassinspect.errors import InputError
from sassinspect.model.kernel import Kernel
from sassinspect.names import display_names, shorten
from sassinspect.phrases import counted, gain, listed, percent


def require_known(codes: Sequence[str]) -> None:
    known = sorted({*FINDINGS, *(each.value for each in FixCode)})
    for code in codes:
        if code not in known:
            near = difflib.get_close_matches(code, known, 1)
            hint = f"did you mean {near[0]}?" if near else f"the codes are {', '.join(known)}"
            raise InputError(f"no finding or fix has the code '{code}'; {hint}")


def with_whole(
    checked: Checked, least_percent: float | None, codes: Sequence[str], *, allow_partial: bool
) -> Checked:
    """Return the result with the outcomes of these rules.

    Every kernel is decoded to look for findings, however many. The share of time needs none decoded.
    """
    explanation = explain(checked.survey, sys.maxsize if codes else 0)
    outcomes = [_absence(explanation, code) for code in dict.fromkeys(codes)]
    if least_percent is not None:
        outcomes.insert(0, tensor_time(explanation, least_percent, allow_partial=allow_partial))
    if checked.unread:
        outcomes = [
            each._replace(status=Status.UNDECIDED, reason=f"in the part that was read, {each.reason}")
            if each.status is Status.PASSED
            else each
            for each in outcomes
        ]
    warnings = (*checked.warnings, *(explanation.warnings if codes else ()))
    return replace(checked, whole=tuple(outcomes), warnings=warnings)


def _absence(explanation: Explanation, code: str) -> Outcome:
    if found := _finding(explanation, code) if code in FINDINGS else _fix(explanation, code):
        return Outcome(f"no {code}", Status.FAILED, found)
    if lacking := _lacking(explanation, code):
        return Outcome(f"no {code}", Status.UNDECIDED, lacking)
    return Outcome(f"no {code}", Status.PASSED, "it was not found")


def _lacking(explanation: Explanation, code: str) -> str | None:
    """Return what the input lacks to rule a code out, and how to record that."""
    for need in FINDINGS[code] if code in FINDINGS else FIXES[code]:
        if not need.of_input(explanation):
            return f"this needs {need.what}. {_advice(need, _results(explanation), explanation)}"
        if blind := [each for each in _results(explanation) if not need.of_kernel(each, explanation)]:
            blind.sort(key=lambda each: not each.is_product)
            kernels = f"{counted(len(blind), 'kernel')} ({_names(each.kernel for each in blind)})"
            advice = _advice(need, blind, explanation)
            return f"the input shows too little of {kernels}. This needs {need.what}. {advice}"
    return None


def _advice(need: Need, blind: Iterable[KernelResult], explanation: Explanation) -> str:
    """Return the advice for the first product among the kernels that lack some evidence."""
    first = max(blind, key=lambda each: each.is_product, default=None)
    return (first and need.advice_for(first, explanation)) or need.advice


def _results(explanation: Explanation) -> Iterator[KernelResult]:
    """Yield those of all kernels but the ones that ran only outside the steady steps."""
    for kernel, result in explanation.results.items():
        if kernel in explanation.counted.launches or not kernel.launches:
            yield result


def _finding(explanation: Explanation, code: str) -> str | None:
    """Return where a finding occurs."""
    if any(each.code == code for each in explanation.findings):
        return "it applies to the whole input"
    if kernels := [own.kernel for own in _results(explanation) for each in own.findings if each.code == code]:
        return f"it applies to {_names(kernels)}"
    rows = () if explanation.survey.is_profile else explanation.rows
    names = [row.name for row in rows if any(each.code == code for _, each in row.findings)]
    return f"it applies to {listed(names, 2)}" if names else None


def _fix(explanation: Explanation, code: str) -> str | None:
    """Return where a fix applies, also if it is too small to be listed or a weightier one hides it."""
    for fixes in (explanation.fixes.listed, explanation.fixes.minor):
        if own := [fix for fix in fixes if fix.code == code]:
            kernels = [target.kernel for fix in own for target in fix.targets]
            where = f"it applies to {_names(kernels) if kernels else 'the whole step'}"
            if fixes is explanation.fixes.listed or not explanation.overview:
                return where
            if gains := [fix.gain.usual for fix in own if fix.gain]:
                return (
                    f"{where}. Its predicted gain is only {gain(max(gains))}, so `explain` does not list it"
                )
            share = sum(fix.at_stake_ns for fix in own) / explanation.overview.total_ns
            return f"{where}. Only {percent(share)} of the time is at stake, so `explain` does not list it"
    hidden = [
        result.kernel
        for result in _results(explanation)
        for finding in with_remedies(result, explanation.findings)[1:]
        if finding.remedy and code_of(finding.remedy.action) == code
    ]
    if hidden:
        return f"it applies to {_names(hidden)}, where another fix comes first"
    actions = () if explanation.overview else (own for each in explanation.findings for own in each.advice)
    is_advised = code != FixCode.TUNE_KERNEL and any(code_of(action) == code for action in actions)
    return "it applies to the whole input" if is_advised else None


def _names(kernels: Iterable[Kernel]) -> str:
    return listed(shorten(display_names(kernel.name for kernel in kernels).values(), 60).values(), 2)

"""Gathers the steps of all findings into fixes: one for each action, over all the launches that it helps."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import chain
from typing import NamedTuple

from sassinspect.model.finding import Fact, Finding, Stake
from sassinspect.model.kernel import Kernel


class FixCode(StrEnum):
    ALLOW_TF32 = "allow-tf32"
    PAD_DIMENSIONS = "pad-dimensions"
    CHANNELS_LAST = "channels-last"
    BATCH_OR_QUANTIZE = "batch-or-quantize"
    SET_PRECISION = "set-precision"
    BUILD_TARGET = "build-target"
    ATTENTION_BACKEND = "attention-backend"
    TUNE_KERNEL = "tune-kernel"


#: The kinds of step under each code. Every other kind is a change inside a kernel.
_KINDS = {
    FixCode.ALLOW_TF32: ("allow-tf32", "write-tf32", "triton-write-tf32"),
    FixCode.PAD_DIMENSIONS: ("pad", "pad-unknown"),
    FixCode.CHANNELS_LAST: ("channels-last",),
    FixCode.BATCH_OR_QUANTIZE: ("batch-vectors", "batch-engine"),
    FixCode.SET_PRECISION: (
        "use-16-bits",
        "quantize-explicitly",
        "leave-loop",
        "narrow-type",
        "triton-narrow-type",
    ),
    FixCode.BUILD_TARGET: ("build-specific", "build-for-gpu"),
    FixCode.ATTENTION_BACKEND: ("cudnn-attention",),
}


class Lead(NamedTuple):
    """A kernel behind a fix."""

    kernel: Kernel
    launches: tuple[int, ...]  # with those that sum its split product
    duration_ns: float  # of all these
    at_stake_ns: float  # the part of it that the finding is about; no promise of a gain
    finding: Finding
    stake: Stake
    split: bool
    ranges: tuple[str, ...]  # the innermost around its launches, the costliest first


class Fix(NamedTuple):
    code: FixCode
    step: Fact
    leads: tuple[Lead, ...]  # the most at stake first

    @property
    def at_stake_ns(self) -> float:
        return sum(lead.at_stake_ns for lead in self.leads)

    @property
    def launches(self) -> list[int]:
        return sorted(chain.from_iterable(lead.launches for lead in self.leads))


def code_of(step: Fact) -> FixCode:
    return next((code for code, kinds in _KINDS.items() if step.kind in kinds), FixCode.TUNE_KERNEL)


def fixes_of(leads: Iterable[Lead]) -> list[Fix]:
    """The fixes, by time at stake."""
    groups: dict[Fact, list[Lead]] = {}
    for lead in sorted(leads, key=lambda lead: -lead.at_stake_ns):
        groups.setdefault(lead.stake.step._replace(details=()), []).append(lead)
    fixes = (
        Fix(code_of(step), _merged([lead.stake.step for lead in own]), tuple(own))
        for step, own in groups.items()
    )
    return sorted(fixes, key=lambda fix: -fix.at_stake_ns)


def _merged(steps: Sequence[Fact]) -> Fact:
    """One step with the items that each of these lists, such as the sizes to pad."""
    lists: dict[str, dict[object, None]] = {}
    for name, items in chain.from_iterable(step.details for step in steps):
        lists.setdefault(name, {}).update(dict.fromkeys(items if isinstance(items, tuple) else ()))
    return steps[0]._replace(details=tuple((name, tuple(items)) for name, items in lists.items()))

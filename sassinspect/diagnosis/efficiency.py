"""What is known about how well one entry uses the matrix units, and whether it is worth a complaint.

docs/efficiency.md gives the reason for each threshold.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

from sassinspect.analysis.feeding import Feeding, feeding_of
from sassinspect.analysis.flops import tensor_flops_of
from sassinspect.analysis.function import Heat
from sassinspect.analysis.heat import scale_of
from sassinspect.analysis.matrix_loop import MatrixLoop, Phase, matrix_loop
from sassinspect.analysis.peak import Peak, peak_of
from sassinspect.analysis.waits import Wait, waits_in
from sassinspect.diagnosis.case import Case, Part
from sassinspect.model.kernel import Verdict
from sassinspect.model.launch import Launch

HEALTHY_PEAK = 60  # percent
HEALTHY_BANDWIDTH = 70  # percent
TOY_OPERATIONS = 1 << 24
SHORTEST_RUN_NS = 10_000
FEWEST_SAMPLES = 200


class Efficiency:
    """For an entry that is `used` or `present`. Each fact is worked out when it is first asked for."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.kernel = case.kernel
        self._waits: dict[Phase, Sequence[Wait]] = {}

    @cached_property
    def peak(self) -> Peak | None:
        return peak_of(self.kernel)

    @cached_property
    def longest(self) -> Launch | None:
        return max(self.kernel.launches, key=lambda launch: launch.duration_ns or 0, default=None)

    @cached_property
    def bandwidth(self) -> float | None:
        """The percentage of the device memory's bandwidth, in the longest launch."""
        return self.case.isa.usage(self.longest).memory if self.longest else None

    @cached_property
    def is_short(self) -> bool:
        return bool(self.longest and 0 < (self.longest.duration_ns or 0) < SHORTEST_RUN_NS)

    @cached_property
    def is_toy(self) -> bool:
        if self.longest is None:
            return False
        operations = tensor_flops_of(self.longest).total
        return operations < TOY_OPERATIONS if operations else self.is_short or self.longest.blocks == 1

    @property
    def is_memory_bound(self) -> bool:
        return (self.bandwidth or 0) >= HEALTHY_BANDWIDTH

    @property
    def is_healthy(self) -> bool:
        return self.is_memory_bound or bool(self.peak and self.peak.percent >= HEALTHY_PEAK)

    @property
    def may_complain(self) -> bool:
        """A profiled kernel that may not have multiplied at all has another question to settle first."""
        undecided = self.kernel.launches and self.kernel.verdict is not Verdict.USED
        if self.kernel.kind != "kernel" or undecided or self.case.self_moves:  # the last is a debug build
            return False
        return not (self.is_healthy or self.is_toy)

    @property
    def samples_tell(self) -> bool:
        """Waits cost time only while the matrix units stand idle, which the share of peak shows."""
        return bool(self.peak and self.shares) and not self.is_short

    @cached_property
    def _found(self) -> tuple[Part, MatrixLoop] | None:
        scale = scale_of(part.counts for part in self.case.parts)
        for part in self.case.parts:
            heat = Heat(part.graph, part.counts, scale)
            if part.matrix_positions and part.graph.loops and (loop := matrix_loop(heat)):
                return part, loop
        return None

    @property
    def part(self) -> Part | None:
        """The function that holds the matrix loop."""
        return self._found[0] if self._found else None

    @property
    def loop(self) -> MatrixLoop | None:
        return self._found[1] if self._found else None

    @cached_property
    def feeding(self) -> Feeding | None:
        return feeding_of(self.loop) if self.loop else None

    @property
    def samples(self) -> int:
        """Of the whole kernel."""
        return (self.loop.heat.scale.samples or 0) if self.loop else 0

    @cached_property
    def shares(self) -> Mapping[Phase, float]:
        """Of the kernel's samples, short of those in other functions. Empty where there are too few."""
        if not self.loop or self.samples < FEWEST_SAMPLES:
            return {}
        return {phase: self.loop.samples.get(phase, 0) / self.samples for phase in Phase}

    def share_of_time(self, samples: float) -> float:
        """Warps that never multiply run beside those that do, so their samples add no time."""
        beside = self.loop.samples.get(Phase.BESIDE, 0) if self.loop else 0
        return samples / max(self.samples - beside, 1)

    def waits(self, phase: Phase) -> Sequence[Wait]:
        if self.loop and self.shares and phase not in self._waits:
            self._waits[phase] = waits_in(self.loop, phase, self.case.tuning)
        return self._waits.get(phase, ())


def efficiency_of(case: Case) -> Efficiency | None:
    return Efficiency(case) if case.kernel.verdict in (Verdict.USED, Verdict.PRESENT) else None

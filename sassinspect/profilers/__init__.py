"""What chips can do, and what their counters mean. Each vendor has one `Profiler`."""

from functools import cache

from sassinspect.isa import is_amd
from sassinspect.profilers.interface import Profiler


@cache
def profiler(arch: str | None) -> Profiler:
    """The profiler of an architecture's vendor. Where none is named, that is Nsight Compute."""
    if is_amd(arch):
        from sassinspect.profilers.rocprof import rocprof

        return rocprof
    from sassinspect.profilers.ncu import ncu

    return ncu


def profilers() -> tuple[Profiler, ...]:
    return profiler("sm_90"), profiler("gfx942")


def profiler_of_metric(name: str) -> Profiler:
    return profilers()[name.lower().startswith(("sq_", "grbm_", "mfma"))]

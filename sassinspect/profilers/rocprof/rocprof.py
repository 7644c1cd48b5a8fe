# ruff: noqa: F401
"""rocprof as a `Profiler`."""

from collections.abc import Collection, Mapping

from sassinspect.isa.amd.targets import generation
from sassinspect.model.hardware import Chip
from sassinspect.model.instruction import Awaited, Form
from sassinspect.model.launch import Device, Launch
from sassinspect.model.operations import Work
from sassinspect.profilers.rocprof.counters import (
    ALL_INSTRUCTIONS,
    explain_metric,
    kinds_of,
    matrix_architectures,
    matrix_counters,
    profile_command,
    readings,
    scalar_counters,
    usage,
)
from sassinspect.profilers.rocprof.operations import scalar_operations, tensor_operations

NAME = "rocprof"
MANGLED_NAMES = "rocprofv3 --mangled-kernels"
COUNTS_INSTRUCTIONS = False
STALLS: Mapping[str, Awaited] = {}  # its tables have no samples


def chip(device: Device) -> Chip | None:
    gpu = generation(device.arch)
    return gpu.chip if gpu else None


def dense_rates(launch: Launch, work: Work) -> set[float]:
    gpu = chip(launch.device)
    return {gpu.rates[work.input_type]} if gpu and work.input_type in gpu.rates else set()


def metrics_for(device: Device, forms: Collection[Form]) -> list[str]:
    return [ALL_INSTRUCTIONS] if kinds_of(device) else []

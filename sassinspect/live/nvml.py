"""All that is asked of NVIDIA's driver, through NVML: which GPUs there are, and their GPM readings."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import pynvml

from sassinspect.errors import ToolError
from sassinspect.model.activity import Process
from sassinspect.model.arch import Arch
from sassinspect.model.launch import Device

#: The fp64 tensor instruction has two metrics. An H200 shows it in the older one, which NVML calls DFMA.
#: Older drivers and older versions of pynvml lack this one.
_DMMA = getattr(pynvml, "NVML_GPM_METRIC_DMMA_TENSOR_UTIL", 8)
_METRICS = {
    "sm": pynvml.NVML_GPM_METRIC_SM_UTIL,
    "tensor": pynvml.NVML_GPM_METRIC_ANY_TENSOR_UTIL,
    "hmma": pynvml.NVML_GPM_METRIC_HMMA_TENSOR_UTIL,
    "imma": pynvml.NVML_GPM_METRIC_IMMA_TENSOR_UTIL,
    "dmma": pynvml.NVML_GPM_METRIC_DFMA_TENSOR_UTIL,
    "fp16": pynvml.NVML_GPM_METRIC_FP16_UTIL,
    "fp32": pynvml.NVML_GPM_METRIC_FP32_UTIL,
    "fp64": pynvml.NVML_GPM_METRIC_FP64_UTIL,
}
_FAULTS_OF_ONE_GPU = (
    pynvml.NVML_ERROR_NO_PERMISSION,
    pynvml.NVML_ERROR_GPU_IS_LOST,
    pynvml.NVML_ERROR_INSUFFICIENT_POWER,
    pynvml.NVML_ERROR_IRQ_ISSUE,
    pynvml.NVML_ERROR_UNKNOWN,
)


class NoDriverError(ToolError):
    """NVML cannot be loaded, or finds no driver to talk to."""


class Gpu(NamedTuple):
    number: int  # as nvidia-smi counts
    device: Device
    has_gpm: bool
    handle: Any


@contextmanager
def open_gpus() -> Iterator[list[Gpu]]:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        raise NoDriverError(f"no NVIDIA driver answers ({error})") from None
    try:
        with _failing_as("cannot list the GPUs"):
            gpus = [_gpu(index) for index in range(pynvml.nvmlDeviceGetCount())]
        yield [gpu for gpu in gpus if gpu]
    finally:
        with suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()


def _gpu(index: int) -> Gpu | None:
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    except pynvml.NVMLError as error:
        if error.value not in _FAULTS_OF_ONE_GPU:
            raise
        return None  # the others are still of use
    major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
    try:
        has_gpm = bool(pynvml.nvmlGpmQueryDeviceSupport(handle).isSupportedDevice)
    except pynvml.NVMLError:  # drivers before 520 lack the call
        has_gpm = False
    return Gpu(index, Device(pynvml.nvmlDeviceGetName(handle), Arch(f"sm_{major}{minor}")), has_gpm, handle)


@contextmanager
def open_meter(gpu: Gpu) -> Iterator[Callable[[], dict[str, float | None]]]:
    """A function that gives the percentages since it was last called, or since the meter was opened."""
    failure = f"cannot read the activity of GPU {gpu.number} ({gpu.device.name})"
    with ExitStack() as stack:
        samples = []
        with _failing_as(failure):
            for _ in range(2):
                samples.append(pynvml.nvmlGpmSampleAlloc())
                stack.callback(pynvml.nvmlGpmSampleFree, samples[-1])
            pynvml.nvmlGpmSampleGet(gpu.handle, samples[0])

        def read() -> dict[str, float | None]:
            with _failing_as(failure):
                pynvml.nvmlGpmSampleGet(gpu.handle, samples[1])
                percent = _between(*samples)
            samples.reverse()
            return percent

        yield read


def _between(earlier: Any, later: Any) -> dict[str, float | None]:
    percent = dict(zip(_METRICS, _values(earlier, later, list(_METRICS.values())), strict=True))
    with suppress(pynvml.NVMLError):  # it is asked for alone, so that a refusal costs no other reading
        both = (percent["dmma"], *_values(earlier, later, [_DMMA]))
        percent["dmma"] = max((each for each in both if each is not None), default=None)
    return percent


def _values(earlier: Any, later: Any, metrics: Sequence[int]) -> list[float | None]:
    request = pynvml.c_nvmlGpmMetricsGet_t()
    request.version = pynvml.NVML_GPM_METRICS_GET_VERSION
    request.numMetrics = len(metrics)
    request.sample1, request.sample2 = earlier, later
    for slot, metric in zip(request.metrics, metrics, strict=False):
        slot.metricId = metric
    pynvml.nvmlGpmMetricsGet(request)
    return [
        slot.value if slot.nvmlReturn == pynvml.NVML_SUCCESS and math.isfinite(slot.value) else None
        for slot in request.metrics[: len(metrics)]
    ]


def processes(gpu: Gpu) -> tuple[Process, ...] | None:
    """The processes that compute on it, those with the most memory first."""
    try:
        running = pynvml.nvmlDeviceGetComputeRunningProcesses(gpu.handle)
    except pynvml.NVMLError:
        return None
    found = [Process(each.pid, _process_name(each.pid), each.usedGpuMemory) for each in running]
    return tuple(sorted(found, key=lambda process: -(process.memory_bytes or 0)))


def _process_name(pid: int) -> str | None:
    try:
        return str(pynvml.nvmlSystemGetProcessName(pid)) or None
    except (pynvml.NVMLError, UnicodeDecodeError):  # it has ended, or lives outside this container
        return None


@contextmanager
def _failing_as(failure: str) -> Iterator[None]:
    try:
        yield
    except pynvml.NVMLError as error:
        raise ToolError(f"{failure}: NVML says {error}") from None

"""What a tracer saw beside the kernels: copies, the host's calls, data loading and marked steps.

The kernels themselves are `Launch`es. All times are in nanoseconds on the clock of `Launch.start_ns`, so a
time before the first kernel is negative.
"""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from sassinspect.model.operator import Operator

SHORTEST_PAUSE_NS = 1_000_000


class CallKind(Enum):
    """What a call of the CUDA or HIP API does."""

    LAUNCH = auto()
    GRAPH_LAUNCH = auto()
    COPY = auto()
    MEMSET = auto()
    WAIT_FOR_STREAM = auto()  # the host blocks until a stream or an event has finished
    WAIT_FOR_DEVICE = auto()  # the host blocks until all streams have finished
    ALLOCATE = auto()  # it allocates or frees memory, which can take milliseconds and wait for the GPU


WAITS = (CallKind.WAIT_FOR_STREAM, CallKind.WAIT_FOR_DEVICE)


@dataclass(frozen=True, slots=True, eq=False)
class HostCall:
    """One call of the CUDA or HIP API that gives the GPU work, or waits for it."""

    name: str  # "cudaLaunchKernel"
    kind: CallKind
    start_ns: float
    end_ns: float
    process: int | None = None
    thread: int | None = None
    #: The ranges and operators around it, outermost first. A launch keeps these itself, so they are only
    #: filled in for the other kinds.
    ranges: tuple[str, ...] = ()
    operators: tuple[Operator, ...] = ()
    source: str | None = None  # the innermost Python frame outside the framework: "train.py(42): step"
    #: How many operators of this process the profiler recorded since the call before this one. Recording
    #: them is most of its overhead.
    recorded: int = 0
    is_lost: bool = False  # it launched a kernel that the trace lacks; it then has its operators too


class TransferKind(StrEnum):
    TO_GPU = "to_gpu"
    TO_HOST = "to_host"
    ON_GPU = "on_gpu"
    BETWEEN_GPUS = "between_gpus"
    MEMSET = "memset"


@dataclass(frozen=True, slots=True, eq=False)
class Transfer:
    """A copy or a memset, as the GPU ran it."""

    kind: TransferKind
    start_ns: float
    duration_ns: float
    bytes: int | None = None
    is_pageable: bool | None = None  # whether the host's memory is; None where that is not known
    process: int | None = None
    gpu: int | None = None  # the device's number, as the tracer counts
    stream: int | None = None
    call: HostCall | None = None  # that asked for it, or that launched its graph


class Span(NamedTuple):
    """A named stretch of time on the host."""

    name: str
    start_ns: float
    end_ns: float
    process: int | None = None


class Tracer(StrEnum):
    """Who recorded a timeline. Each slows the host down by a different amount."""

    TORCH_PROFILER = "torch.profiler"
    NSIGHT_SYSTEMS = "Nsight Systems"
    SASSINSPECT = "sassinspect trace"
    OTHER = "other"


@dataclass(frozen=True, slots=True, eq=False)
class Timeline:
    """Everything is in order of start. None means that the input does not record such things."""

    tracer: Tracer
    calls: tuple[HostCall, ...] | None = None
    transfers: tuple[Transfer, ...] | None = None
    steps: tuple[Span, ...] = ()  # that the program marked, such as "ProfilerStep#3"
    loading: tuple[Span, ...] = ()  # in which the program waited for its data loader
    rank: int | None = None  # in a distributed job
    has_stacks: bool = False  # every call of a Python function was recorded too
    #: What the host was in during its longest pauses between two calls: a function, an operator or a range.
    pauses: tuple[Span, ...] = ()

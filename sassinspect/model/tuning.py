"""What a vendor knows about waiting and about feeding its matrix units, in terms that hold for any."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from sassinspect.model.instruction import Awaited

QUEUES = (Awaited.GLOBAL_QUEUE, Awaited.SHARED_QUEUE)


class Step(StrEnum):
    """A next step, whose wording depends on the vendor and the chip."""

    MORE_BLOCKS = "give it more blocks"
    ALIGN = "align the operands"
    MATRIX_LOADS = "load whole fragments"
    CONVERT_ONCE = "convert before the loop"
    FREE_REGISTERS = "free some registers"
    LARGER_TILE = "use a larger tile"
    PREFETCH = "fetch the next tile early"
    MORE_STAGES = "add pipeline stages"
    OVERLAP = "keep a multiply in flight"
    FEWER_BARRIERS = "do more between barriers"
    SHARED_LAYOUT = "mend the shared-memory layout"
    FASTER_MATRIX = "move to the newer matrix instruction"
    EPILOGUE = "shorten the epilogue"
    PROLOGUE = "give each block more to do"


class Stall(NamedTuple):
    awaited: Awaited  # as far as the profiler's reason tells
    words: str  # the reason, plainly, claiming no more than the profiler knows


class Tuning(NamedTuple):
    """The defaults suit a vendor whose profiles have no samples."""

    #: By the profiler's name. A reason that is left out is the ordinary cost of issuing instructions.
    stalls: Mapping[str, Stall] = {}
    names: Mapping[str, str] = {}  # what programmers call an opcode: "TMA"
    advice: Mapping[Step, str] = {}  # sentences; the step's own words stand in for a missing one
    copies_asynchronously: bool = False
    multiprocessor: str = "multiprocessor"
    split_reduction: str = r"(?i)split_?k"  # in the name of a kernel that sums a split product's parts

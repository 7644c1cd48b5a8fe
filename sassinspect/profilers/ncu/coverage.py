"""Reads from a Nsight Compute metric's name which instructions raise it."""

import re
from functools import cache
from typing import Literal, NamedTuple

from sassinspect.model.instruction import Form
from sassinspect.profilers.ncu.chips import Architecture, architectures, read_table

Unit = Literal["instructions", "cycles", "operations"]

_NAME = re.compile(
    r"(?:\w+\.)*?"  # the section, as in "TriageCompute."
    r"(?P<unit>sm|smsp)__(?P<counter>\w+?)(?:_v2)?(?P<realtime>_realtime)?(?:_v2)?"
    r"(?:\.(?P<rollup>[\w.]+)|_(?P<old_rollup>(?:sum|avg|max|min|per_\w+|(?:sol_)?pct)(?:_\w+)?))?"
)
_PIPE = re.compile(
    r"(?:inst_executed_pipe_(?P<issued>\w+?)|pipe_(?P<busy>\w+?)_cycles_active)(?:_scope_(?P<blocks>[12])cta)?"
)
_OPERATIONS = re.compile(
    r"ops_path_tensor(?:_op_(?P<opcode>[a-z]+))?_src_(?P<inputs>\w+?)"
    r"(?:_dst_(?P<accumulator>fp\d+))?(?:_sparsity_(?P<sparsity>on|off))?"
)

#: The opcodes that multiply each type. Four-bit floats in a byte each take the route of fp6,
#: and fp8 paired with a narrower type counts as fp8.
_OPCODES_OF_TYPE = {
    "fp64": ("DMMA",),
    **dict.fromkeys(("tf32", "bf16", "fp16"), ("HMMA", "HGMMA", "UTCHMMA")),
    **dict.fromkeys(("fp8", "fp6"), ("QMMA", "QGMMA", "UTCQMMA")),
    "fp4": ("OMMA", "UTCOMMA"),
    "int8": ("IMMA", "IGMMA", "UTCIMMA"),
    "int4": ("IMMA",),
    "int1": ("BMMA", "BGMMA"),
}


class MetricName(NamedTuple):
    unit: str  # "sm" or "smsp"
    counter: str  # "inst_executed_pipe_tensor"
    rollup: str  # "avg.pct_of_peak_sustained_active"; empty if there is none
    realtime: bool

    @property
    def is_reading(self) -> bool:
        """A peak is a constant of the chip, and a minimum is zero as soon as one SM had no work."""
        return not (self.rollup.startswith("min") or "peak_sustained" in self.rollup.replace("of_peak", ""))


class Coverage(NamedTuple):
    """The instructions that raise one counter on one GPU."""

    unit: Unit
    opcodes: tuple[str, ...]
    also: tuple[str, ...] = ()
    everything: bool = False  # every instruction that the chip's tensor cores run
    inputs: tuple[str, ...] = ()  # this and the rest narrow `opcodes` down
    accumulator: str | None = None
    sparse: bool | None = None
    two_blocks: bool | None = None

    def covers(self, form: Form) -> bool:
        """Whether the instruction raises it for certain. What only a descriptor says is not certain."""
        matrix = form.matrix
        if matrix is None or form.opcode not in self.opcodes:
            return False
        if self.inputs and matrix.input_type not in self.inputs:
            return False
        if self.accumulator and matrix.accumulator_type != self.accumulator:
            return False
        if self.sparse is not None and (matrix.shape is None or matrix.sparse != self.sparse):
            return False
        return self.two_blocks is None or self.two_blocks == (".2CTA" in form.name)


def parse(metric: str) -> MetricName | None:
    """The parts of an SM counter's name. None for others, such as `pmsampling:` and `breakdown:` names."""
    match = _NAME.fullmatch(metric)
    if not match:
        return None
    rollup = match["rollup"] or match["old_rollup"] or ""
    return MetricName(match["unit"], match["counter"], rollup, bool(match["realtime"]))


def coverage(counter: str, gpu: Architecture | None) -> Coverage | None:
    """The instructions that raise a counter, on any GPU if none is given. None if no matrix one does."""
    if match := _PIPE.fullmatch(counter):
        return _pipe_coverage(match, gpu)
    if match := _OPERATIONS.fullmatch(counter):
        return _operations_coverage(match, gpu)
    return None


@cache
def _pipes() -> dict[str, dict[str, list[str]]]:
    return read_table("pipes")


def _pipe_coverage(match: re.Match[str], gpu: Architecture | None) -> Coverage | None:
    name = match["issued"] or match["busy"]
    if (pipe := _pipes().get(name)) is None:
        return None
    opcodes, also = pipe.get("sees", []), pipe.get("also", [])
    if name == "tensor":
        elsewhere = {opcode for entry in ([gpu] if gpu else architectures()) for opcode in entry.on_fp64}
        opcodes = [opcode for opcode in opcodes if opcode not in elsewhere]
    everything = name == "tensor"
    if gpu:
        opcodes = [opcode for opcode in opcodes if opcode in gpu.opcodes]
        also = [stray for stray in also if stray in gpu.strays]
        everything = everything or (bool(opcodes) and {*opcodes, *gpu.on_fp64} == set(gpu.opcodes))
    return Coverage(
        "instructions" if match["issued"] else "cycles",
        tuple(opcodes),
        tuple(also),
        everything,
        two_blocks=match["blocks"] == "2" if match["blocks"] else None,
    )


def _operations_coverage(match: re.Match[str], gpu: Architecture | None) -> Coverage | None:
    inputs = match["inputs"].split("_")
    if not all(name in _OPCODES_OF_TYPE for name in inputs):
        return None
    routes = [name for name in inputs if name != "fp4"] or inputs
    opcodes = list(dict.fromkeys(opcode for name in routes for opcode in _OPCODES_OF_TYPE[name]))
    if match["opcode"]:
        opcodes = [opcode for opcode in opcodes if opcode == match["opcode"].upper()]
    if gpu:
        opcodes = [opcode for opcode in opcodes if opcode in gpu.opcodes]
        inputs = [name for name in inputs if name in gpu.types] or inputs
    sparse = match["sparsity"] == "on" if match["sparsity"] else None
    return Coverage(
        "operations", tuple(opcodes), inputs=tuple(inputs), accumulator=match["accumulator"], sparse=sparse
    )

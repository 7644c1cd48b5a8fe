"""The seam between the vendors and everything that reasons about code."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from sassinspect.model.code import Code, Function
from sassinspect.model.hardware import Chip, Reading, Route, Usage
from sassinspect.model.instruction import Effect, Form, Instruction
from sassinspect.model.launch import Device, Launch
from sassinspect.model.metric import MatrixCounter, MetricHelp
from sassinspect.model.operations import Operations
from sassinspect.model.tuning import Tuning


class Terms(NamedTuple):
    """A vendor's own words, for messages."""

    unit: str  # "tensor core"
    pipe: str  # "tensor", as in "tensor counter"
    warp: str
    profiler: str
    machine_code: str  # "SASS"
    warp_size: int
    uncaptured_code: str  # why a profile may lack its code, as a clause
    capture_advice: str  # how to profile the kernels that a capture missed
    mangled_names: str  # the profiler's option that prints symbols
    binary: str  # "cubin": one compiled module
    suffixes: tuple[str, str]  # of such a file and of its listing
    matrix_names: str | None = None  # a pattern for the words with which libraries name their matrix kernels
    counts_instructions: bool = True  # its profiler counts each instruction, and `record` can run it
    guards_matrix: bool = True  # a predicate can switch a matrix instruction off, unseen by the counters


class InstructionSet(Protocol):
    terms: Terms

    def forms(self, function: Function) -> Sequence[Form]:
        """The form of each instruction, in listing order, without a disassembler where that is possible."""

    def most_executions(self, function: Function, names: Collection[str]) -> int | None:
        """How often one warp can run instructions of these forms at most. None if there is no bound."""

    def decode(self, functions: Sequence[Function]) -> list[tuple[Instruction, ...]]:
        """The instructions of each function, in as few disassembler runs as possible."""

    def listing(
        self, codes: Sequence[Code], decoded: Mapping[Function, Sequence[Instruction]]
    ) -> Iterator[str]:
        """The lines of a listing of these kernels, in the dialect of the vendor's disassembler."""

    def effects(self, instructions: Sequence[Instruction]) -> list[Effect]: ...

    def form_named(self, mnemonic: str) -> Form:
        """The form behind a key of a profiler's per-opcode counts."""

    def opcodes(self) -> Collection[str]:
        """The opcodes that it knows."""

    def emulated_matrix(self, symbol: str) -> str | None:
        """What a subroutine stands in for, if the compiler put it in place of a matrix instruction."""

    def chip(self, device: Device) -> Chip | None:
        """None for a GPU that is not known."""

    def readings(self, launch: Launch) -> list[Reading]:
        """The launch's metrics that say something about matrix instructions."""

    def usage(self, launch: Launch) -> Usage: ...

    def tuning(self, device: Device) -> Tuning: ...

    def counter_caveat(self, launch: Launch) -> str | None:
        """A sentence on collected counters that look as if they had matrix work in them, and do not."""

    def route_to_matrix(self, device: Device, number_type: str) -> Route:
        """How products of this type get onto this GPU's matrix units."""

    def tensor_operations(self, launch: Launch, forms: frozenset[Form] | None) -> Operations:
        """What counters of operations say. `forms` are those of all the launch's code, if that is known."""

    def scalar_operations(self, launch: Launch, forms: frozenset[Form] | None) -> Operations:
        """The same for the arithmetic off the matrix units."""

    def metrics_for(self, device: Device, forms: Collection[Form]) -> list[str]:
        """The fewest metrics that see these matrix forms on this GPU, or all that it has if none is given."""

    def matrix_architectures(self) -> list[str]:
        """The architectures that have matrix instructions, oldest first."""

    def matrix_counters(self, device: Device) -> list[MatrixCounter]:
        """The GPU's counters that bear on matrix instructions. Empty for a GPU that is not known."""

    def explain_metric(self, name: str, device: Device) -> MetricHelp:
        """What a metric of today's profiler or an older one means. NoMatchError for an unknown name."""

    def profile_command(self, device: Device, metrics: Sequence[str] = ()) -> str:
        """A command line that collects these metrics, or without any, what a certain verdict needs."""

"""What the rules are given about one entry."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from sassinspect.analysis.counts import NO_COUNTS, counts_of
from sassinspect.analysis.graph import Graph
from sassinspect.analysis.loops import Loop
from sassinspect.analysis.values import Values
from sassinspect.analysis.work import Products, Work, work_of
from sassinspect.isa import instruction_set
from sassinspect.model.code import Function
from sassinspect.model.instruction import Action, Class, Form
from sassinspect.model.kernel import Kernel, Location, Verdict
from sassinspect.model.launch import Device, InstructionCounts
from sassinspect.names import display_names
from sassinspect.phrases import listed

_MOST_LOCATIONS = 8
_DEBUG_SHARE, _DEBUG_MOVES = 0.03, 4


class Part:
    """One decoded function of the kernel. Positions index its instructions."""

    def __init__(self, graph: Graph, counts: InstructionCounts, *, is_callee: bool) -> None:
        self.graph = graph
        self.counts = counts
        self._is_callee = is_callee

    @cached_property
    def values(self) -> Values:
        return Values(self.graph)

    @cached_property
    def work(self) -> Work:
        executed = self.counts.executed
        return work_of(self.values, None if executed is None else (executed > 0).tolist())

    @cached_property
    def matrix_positions(self) -> list[int]:
        return [at for at, instruction in enumerate(self.graph.instructions) if instruction.form.matrix]

    def ran(self, position: int) -> bool:
        """True unless the profile shows that it did not."""
        return self.counts.executed is None or bool(self.counts.executed[position])

    def locations(self, positions: Iterable[int]) -> tuple[Location, ...]:
        chosen = list(positions)[:_MOST_LOCATIONS]
        return tuple(Location(self.graph.function.name, self.graph.instructions[at].offset) for at in chosen)

    def at(self, position: int) -> str:
        """An instruction's place in a sentence: "0x1a0", or "0x1a0 of product" in a callee."""
        name = self.graph.function.name
        suffix = f" of {display_names([name])[name]}" if self._is_callee else ""
        return f"{self.graph.instructions[position].offset:#x}{suffix}"

    def header(self, loop: Loop) -> str:
        """A loop's place in a sentence."""
        return self.at(self.graph.position(loop.header))

    def opcodes(self, positions: Iterable[int], most: int = 3) -> str:
        """The commonest forms among some instructions, as words."""
        names = Counter(self.graph.instructions[at].form.name for at in positions)
        return listed(name for name, _ in names.most_common(most))

    def busiest(self, positions: Sequence[int]) -> int:
        """The instruction that ran most, or without counts, the first in the loop that has most of them."""
        if (executed := self.counts.executed) is not None:
            return max(positions, key=lambda at: executed[at])
        loops = {at: self.graph.loop_at(self.graph.instructions[at].offset) for at in positions}
        members = Counter(loops.values())
        return max(positions, key=lambda at: (loop.depth, members[loop]) if (loop := loops[at]) else (0, 0))

    def place(self, positions: Sequence[int]) -> str:
        """Where some instructions mainly are: "in the loop at 0x130" or "at 0x80"."""
        position = self.busiest(positions)
        loop = self.graph.loop_at(self.graph.instructions[position].offset)
        return f"in the loop at {self.header(loop)}" if loop else f"at {self.at(position)}"


class Product(NamedTuple):
    part: Part
    products: Products


class Case:
    """`parts` is empty where the code is missing or was not decoded."""

    def __init__(self, kernel: Kernel, graphs: Mapping[Function, Graph]) -> None:
        self.kernel = kernel
        self.isa = instruction_set(kernel.arch)
        self.terms = self.isa.terms
        #: The GPU that it ran on, or else the one that it was built for.
        self.device = kernel.device if kernel.device.arch else kernel.device._replace(arch=kernel.arch)
        self.chip = self.isa.chip(self.device)
        self.tuning = self.isa.tuning(self.device)
        self._graphs = [graphs[function] for function in kernel.functions if function in graphs]

    @cached_property
    def parts(self) -> list[Part]:
        if not self._graphs or len(self._graphs) < len(self.kernel.functions):
            return []
        counts = counts_of(self.kernel.launches)
        return [
            Part(graph, counts.get(graph.function, NO_COUNTS), is_callee=number > 0)
            for number, graph in enumerate(self._graphs)
        ]

    @cached_property
    def is_understood(self) -> bool:
        """Whether all of its code was decoded, so that what is not found is not there."""
        if any(part.graph.undecoded for part in self.parts):
            return False
        jumps_known = not any(block.unresolved for part in self.parts for block in part.graph.blocks.values())
        return bool(self.parts and self.kernel.code and self.kernel.code.is_whole and jumps_known)

    @cached_property
    def has_no_product(self) -> bool:
        """True only where that is certain: a sum that a callee makes is not followed into its caller."""
        if (
            self.kernel.verdict is not Verdict.NONE
            or not self.is_understood
            or self.products
            or self.emulations
        ):
            return False
        if self.self_moves and any(part.graph.loops or part.graph.calls for part in self.parts):
            return False
        across_threads = (Action.SHUFFLE, Action.ATOMIC_ADD)
        if any(effect.action in across_threads for part in self.parts[1:] for effect in part.values.effects):
            return False
        return not any(part.work.opaque for part in self.parts)

    @cached_property
    def self_moves(self) -> list[int]:
        """The kernel's copies of a register to itself, if there are more than any optimiser would leave."""
        instructions = self.parts[0].graph.instructions if self.parts else ()
        moves = [
            at
            for at, each in enumerate(instructions)
            if each.form.class_ is Class.MOVE and len(set(each.operands)) == 1
        ]
        return moves if len(moves) >= max(_DEBUG_SHARE * len(instructions), _DEBUG_MOVES) else []

    @cached_property
    def matrix(self) -> Counter[Form]:
        return self.kernel.code.matrix() if self.kernel.code else Counter()

    @cached_property
    def products(self) -> list[Product]:
        """The sums of products outside the matrix units, the largest first."""
        found = [Product(part, products) for part in self.parts for products in part.work.products]
        return sorted(found, key=lambda each: -len(each.products.positions))

    @cached_property
    def emulations(self) -> dict[str, Location]:
        """The compiler's stand-ins for a matrix instruction, each with a place that calls it."""
        return {
            helper: Location(part.graph.function.name, call.offset)
            for part in self.parts
            for call in reversed(part.graph.calls)
            if part.ran(part.graph.position(call.offset))
            and (helper := self.isa.emulated_matrix(call.callee or ""))
        }

    @property
    def built_for(self) -> Device:
        return Device(arch=self.kernel.arch)

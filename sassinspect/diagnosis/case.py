"""What the rules are given about one entry."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from sassinspect.analysis.function import Heat, kernel_heat
from sassinspect.analysis.graph import Graph
from sassinspect.analysis.work import Products, Work, work_of
from sassinspect.diagnosis.efficiency import Efficiency, efficiency_of
from sassinspect.isa import instruction_set
from sassinspect.model.code import Function
from sassinspect.model.finding import Fact, Location, commonest_forms, fact
from sassinspect.model.instruction import Action, Class, Form
from sassinspect.model.kernel import Kernel, Verdict
from sassinspect.profilers import profiler

_MOST_LOCATIONS = 8
_DEBUG_SHARE, _DEBUG_MOVES = 0.03, 4


class Product(NamedTuple):
    heat: Heat
    products: Products


class Case:
    """Each fact is worked out when a rule first asks for it."""

    def __init__(self, kernel: Kernel, graphs: Mapping[Function, Graph]) -> None:
        self.kernel = kernel
        self.isa, self.profiler = instruction_set(kernel.arch), profiler(kernel.arch)
        #: The GPU that it ran on, or else the one that it was built for.
        self.device = kernel.device if kernel.device.arch else kernel.device._replace(arch=kernel.arch)
        self.chip = self.profiler.chip(self.device)
        is_decoded = graphs and kernel.has_code and all(function in graphs for function in kernel.functions)
        #: The kernel's own function first. Empty where the code is missing or was not decoded.
        self.heats = kernel_heat(kernel, graphs) if is_decoded else []
        self.sums_split_product = False  # each of its launches sums the parts that the one before it made

    @cached_property
    def works(self) -> Mapping[Heat, Work]:
        return {
            heat: work_of(heat.values, None if runs is None else (runs > 0).tolist())
            for heat in self.heats
            for runs in [heat.counts.executed]
        }

    @cached_property
    def efficiency(self) -> Efficiency | None:
        multiplies = self.kernel.verdict in (Verdict.USED, Verdict.PRESENT)
        return efficiency_of(self.kernel, self.heats) if multiplies else None

    @cached_property
    def is_understood(self) -> bool:
        """Whether all of its code was decoded, so that what is not found is not there."""
        if any(heat.graph.undecoded for heat in self.heats):
            return False
        jumps_known = not any(block.unresolved for heat in self.heats for block in heat.graph.blocks.values())
        return bool(self.heats and self.kernel.code and self.kernel.code.is_whole and jumps_known)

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
        if self.self_moves and any(heat.graph.loops or heat.graph.calls for heat in self.heats):
            return False
        across_threads = (Action.SHUFFLE, Action.ATOMIC_ADD)
        if any(effect.action in across_threads for heat in self.heats[1:] for effect in heat.values.effects):
            return False
        return not any(work.opaque for work in self.works.values())

    @cached_property
    def self_moves(self) -> list[int]:
        """The kernel's copies of a register to itself, if there are more than any optimiser would leave."""
        instructions = self.heats[0].graph.instructions if self.heats else ()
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
        found = [Product(heat, products) for heat, work in self.works.items() for products in work.products]
        return sorted(found, key=lambda each: -len(each.products.positions))

    @cached_property
    def emulations(self) -> dict[str, Location]:
        """The compiler's stand-ins for a matrix instruction, each with a place that calls it."""
        return {
            helper: heat.graph.location(heat.graph.position(call.offset))
            for heat in self.heats
            for call in reversed(heat.graph.calls)
            if heat.ran(heat.graph.position(call.offset))
            and (helper := self.isa.emulated_matrix(call.callee or ""))
        }


def evidence_at(heat: Heat, positions: Iterable[int]) -> tuple[Location, ...]:
    """The first few of some instructions."""
    return heat.graph.locations(islice(positions, _MOST_LOCATIONS))


def forms_at(heat: Heat, positions: Iterable[int], most: int = 3) -> tuple[str, ...]:
    return commonest_forms(heat.graph.locations(positions), most)


def place_of(heat: Heat, positions: Sequence[int], otherwise: Fact | None = None) -> Fact:
    """Where some instructions mainly are: in a loop, or else at one of them."""
    position = heat.busiest(positions)
    if loop := heat.graph.loop_of(position):
        return fact("in-loop", header=heat.graph.header(loop))
    return otherwise or fact("at", location=heat.graph.location(position))

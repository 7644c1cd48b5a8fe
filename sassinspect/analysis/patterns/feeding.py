"""What a matrix loop runs beside its matrix instructions. This needs no profile."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from sassinspect.analysis.dataflow.values import Value, backward_slice
from sassinspect.analysis.patterns.matrix_loop import NEAR_SPACES, MatrixLoop
from sassinspect.analysis.profile.evidence import working_counts
from sassinspect.model.finding import Location
from sassinspect.model.instruction import Action, Class, Instruction, Predicate, bits_of
from sassinspect.model.operations import Multiply

#: Matrix instructions differ 32-fold in size. A step is 16×8×16 of a 16-bit type, or as many bits of another.
_STEP_BIT_OPERATIONS = 2 * 16 * 8 * 16 * 16


class Load(NamedTuple):
    """The loop's loads of one opcode and width."""

    opcode: str
    space: str
    bits: int | None  # for each thread; None for a whole tile
    asynchronous: bool
    from_afar: bool  # global memory
    locations: tuple[Location, ...]
    per_matrix: float
    repeats: bool  # in an inner loop, whose passes only a profile counts


class Feeding(NamedTuple):
    """Ratios are of executions where the profile has them, and else of instructions in the code."""

    matrix: tuple[Location, ...]
    types: frozenset[str | None]  # that they multiply
    steps: float | None  # in one matrix instruction, on average; None where its shape is not known
    per_matrix: Mapping[Class, float]  # the commonest class first
    loads: tuple[Load, ...]  # a producer's too
    fetching: tuple[Location, ...]  # those from global memory, in the order of the code
    conversions: tuple[Location, ...]  # of operands, as against those of results
    conversions_per_matrix: float
    spills: tuple[Location, ...]
    #: Copies and multiplies that one thread should issue, and that ran again for each of several lanes.
    by_each_lane: tuple[Location, ...] = ()

    @property
    def others(self) -> float:
        """The number of other instructions for each matrix instruction."""
        return sum(self.per_matrix.values())

    @property
    def fetches(self) -> list[Load]:
        return [load for load in self.loads if load.from_afar]

    def per_pass(self, per_matrix: float) -> float:
        return per_matrix * len(self.matrix)


def feeding_of(matrix_loop: MatrixLoop) -> Feeding:
    instructions, effects = matrix_loop.graph.instructions, matrix_loop.values.effects
    locations = matrix_loop.graph.locations
    executed = matrix_loop.analysis.counts.executed
    runs = [1] * len(instructions) if executed is None else executed.tolist()
    # Warps may issue a multiply that a predicate leaves to one of them.
    for at, worked in (working_counts(matrix_loop.graph.function, matrix_loop.analysis.counts) or {}).items():
        runs[at] = worked
    body = matrix_loop.body(matrix_loop.loop)
    by_class: dict[Class, list[int]] = defaultdict(list)
    for at in body:
        by_class[instructions[at].form.class_].append(at)
    matrix = by_class.pop(Class.TENSOR)
    multiplies = sum(runs[at] for at in matrix) or 1

    groups: dict[tuple[str, int | None], list[int]] = defaultdict(list)
    fetches = set(matrix_loop.fetches)
    near = [
        at
        for at in body
        if effects[at].action in (Action.LOAD, Action.COPY) and effects[at].space in NEAR_SPACES
    ]
    for at in dict.fromkeys((*matrix_loop.fetches, *near)):
        if not _never_acts(instructions[at]):
            groups[instructions[at].opcode, effects[at].bits].append(at)
    loads = tuple(
        Load(
            opcode,
            effect.space or "global",
            bits,
            effect.action is Action.COPY,
            positions[0] in fetches,
            locations(positions),
            sum(runs[at] for at in positions) / multiplies,
            executed is None
            and any(_depth(matrix_loop, at) > _depth(matrix_loop, matrix[0]) for at in positions),
        )
        for (opcode, bits), positions in groups.items()
        for effect in [effects[positions[0]]]
    )
    totals = Counter({class_: sum(runs[at] for at in positions) for class_, positions in by_class.items()})
    conversions = _operand_conversions(matrix_loop, body) if Class.CONVERSION in by_class else []
    multiplied = [matrix_loop.analysis.matrix(at) for at in matrix]
    sizes = list(map(_steps, multiplied))
    return Feeding(
        locations(matrix),
        frozenset(each and each.input_type for each in multiplied),
        sum(size * runs[at] for size, at in zip(sizes, matrix, strict=True)) / multiplies
        if all(sizes)
        else None,
        {class_: total / multiplies for class_, total in totals.most_common()},
        tuple(sorted(loads, key=lambda load: (not load.from_afar, -(load.bits or inf) * load.per_matrix))),
        locations(matrix_loop.fetches),
        locations(conversions),
        sum(runs[at] for at in conversions) / multiplies,
        locations(by_class.get(Class.LOCAL_MEMORY, ())),
        locations(_by_each_lane(matrix_loop, sorted({*body, *fetches}))),
    )


def _by_each_lane(matrix_loop: MatrixLoop, positions: list[int]) -> list[int]:
    """Those in a wrapper that made two passes or more each time."""
    graph, executed = matrix_loop.graph, matrix_loop.analysis.counts.executed
    return [
        at
        for at in positions
        if matrix_loop.values.effects[at].action in (Action.COPY, Action.MATRIX)
        and (block := graph.block_of(at)).first in graph.wrappers
        and executed is not None
        and executed[at] >= 2 * executed[block.start - 1] > 0
    ]


def _operand_conversions(matrix_loop: MatrixLoop, body: list[int]) -> list[int]:
    """Those on the way to a multiply's A or B, or to a tile in shared memory."""
    values, inside = matrix_loop.values, set(body)
    multiplies = [at for at in body if values.effects[at].action is Action.MATRIX]
    stores = [at for at in body if values.effects[at].action is Action.STORE]
    roots = values.inputs(multiplies + [at for at in stores if values.effects[at].space == "shared"], 2)

    def sources(value: Value) -> list[Value]:
        ends = value.position not in inside or values.action(value) in (Action.LOAD, Action.MATRIX)
        return [] if ends else values.sources(value)

    converted = (value for value in backward_slice(roots, sources) if values.action(value) is Action.CONVERT)
    return sorted(inside.intersection(value.position for value in converted))


def _depth(matrix_loop: MatrixLoop, position: int) -> int:
    loop = matrix_loop.graph.loop_of(position)
    return loop.depth if loop and matrix_loop.graph.holds(matrix_loop.loop, loop.header) else 0


def _never_acts(instruction: Instruction) -> bool:
    """The compiler puts `@!PT LDS RZ, [RZ]` before asynchronous copies, only to order them."""
    return instruction.guard == Predicate("PT", negated=True)


def _steps(matrix: Multiply | None) -> float:
    if not (matrix and matrix.operations and matrix.input_type):
        return 0
    # fp64 runs at a sixteenth of fp16's rate, not at the quarter that its width suggests.
    bits = 256 if matrix.input_type == "fp64" else bits_of(matrix.input_type)
    return matrix.operations * bits / (2 if matrix.sparse else 1) / _STEP_BIT_OPERATIONS

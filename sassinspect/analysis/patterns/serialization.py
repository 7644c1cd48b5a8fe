"""Finds waits between the asynchronous multiplies of one sum, which could have run back to back."""

from itertools import pairwise

from sassinspect.analysis.function import FunctionAnalysis
from sassinspect.model.instruction import Action, Awaited, Class

_CHANGING = (Action.MOVE, Action.ADD, Action.MULTIPLY, Action.MULTIPLY_ADD)


def serializing_waits(analysis: FunctionAnalysis) -> list[int]:
    """The positions of the waits for one multiply that hold back the next one into the same accumulator.

    A barrier or a copy between the two starts a new tile, and so a new group.
    """
    graph, values, waits = analysis.graph, analysis.values, []
    for first, second in pairwise(filter(analysis.ran, analysis.matrix_positions)):
        if values.effects[first].groups is None or graph.block_of(first) != graph.block_of(second):
            continue
        between = range(first + 1, second)
        draining = [at for at in between if _awaits_all(analysis, at)]
        if not draining or any(_starts_tile(analysis, at) for at in between):
            continue
        addend = (value for operand in values.operands(second)[2:] for value in operand)
        if any(value.position == first for value in values.behind(addend, _CHANGING)):
            waits.append(draining[0])
    return waits


def _awaits_all(analysis: FunctionAnalysis, position: int) -> bool:
    effect = analysis.values.effects[position]
    return effect.awaits is Awaited.MATRIX and effect.groups == 0


def _starts_tile(analysis: FunctionAnalysis, position: int) -> bool:
    effect, form = analysis.values.effects[position], analysis.graph.instructions[position].form
    return effect.action in (Action.COPY, Action.STORE) or (
        effect.awaits in (Awaited.BLOCK, Awaited.SIGNAL) or form.class_ is Class.SPECIAL_FUNCTION
    )

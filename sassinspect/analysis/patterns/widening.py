"""Finds narrow data that is converted to a wider type just to be multiplied."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from sassinspect.analysis.dataflow.values import Origin, Value, Values
from sassinspect.model.instruction import Action, bits_of

_PASSING = (Action.MOVE, Action.CONVERT, Action.SELECT)
_IN_BLOCKS = ("fp8", "fp6", "fp4")


class Widening(NamedTuple):
    narrow: str
    wide: str
    positions: tuple[int, ...]  # of the conversions


def widening(values: Values, multiplies: Iterable[int]) -> Widening | None:
    """The widening between a load and these multiplies, also through shared memory."""
    multiplies = list(multiplies)
    wide = values.effects[multiplies[0]].number_type
    if wide is None or not _may_widen(values, wide):
        return None
    factors, last = values.inputs(multiplies, 2), max(multiplies)
    # Data in blocks is scaled between its conversion and a matrix instruction.
    is_matrix = values.effects[multiplies[0]].action is Action.MATRIX
    may_scale = is_matrix and any(effect.source_type in _IN_BLOCKS for effect in values.effects)
    behind = _feeding(values, factors, last, _PASSING)
    scaled = _feeding(values, factors, last, (*_PASSING, Action.MULTIPLY)) if may_scale else ()
    behind.update(value for value in scaled if values.effects[value.position].source_type in _IN_BLOCKS)
    unconverted = _feeding(values, factors, last, (Action.MOVE, Action.SELECT)) if wide == "fp32" else ()
    found: dict[str, set[int]] = {}
    for value in behind:
        effect = values.effects[value.position]
        if wide == "int32" and effect.bits == 8 and _is_load(values, value):
            found.setdefault("int8", set()).add(value.position)  # the load itself extends it
        narrow = effect.source_type if value.origin is Origin.RESULT else None
        if not narrow or narrow == "int32" or bits_of(narrow) >= bits_of(wide):
            continue
        # A shift or a mask widens bf16 only where the result is then read as fp32.
        converts = values.action(value) is Action.CONVERT or value in unconverted
        if converts and any(
            _is_load(values, source) for source in values.behind(values.sources(value), _PASSING)
        ):
            found.setdefault(narrow, set()).add(value.position)
    if not found:
        return None
    narrow = min(sorted(found), key=bits_of)  # fp8 gets to fp32 by way of fp16
    return Widening(narrow, wide, tuple(sorted(found[narrow])))


def _may_widen(values: Values, wide: str) -> bool:
    """A quick look at all instructions, which spares most kernels the following of their values."""
    if wide == "int32" and any(effect.bits == 8 for effect in values.effects):
        return True
    sources = {effect.source_type for effect in values.effects} - {"int32"}
    return any(bits_of(narrow) < bits_of(wide) for narrow in sources if narrow)


def _feeding(values: Values, factors: list[Value], last: int, through: Container[Action]) -> set[Value]:
    """The values behind the factors, and where those come from shared memory, behind what is stored there."""
    behind = set(values.behind(factors, through))
    if any(_is_load(values, value, "shared") for value in behind):
        # Only a store before the last multiply can feed one. Later ones are the epilogue's.
        effects = enumerate(values.effects[:last])
        stores = [at for at, each in effects if each.action is Action.STORE and each.space == "shared"]
        behind.update(values.behind(values.inputs(stores), through))
    return behind


def _is_load(values: Values, value: Value, space: str | None = None) -> bool:
    return values.action(value) is Action.LOAD and space in (None, values.effects[value.position].space)

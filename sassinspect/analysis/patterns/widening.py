"""Finds narrow data that is converted to a wider type just to be multiplied."""

from collections.abc import Iterable
from typing import NamedTuple

from sassinspect.analysis.dataflow.values import Origin, Value, Values
from sassinspect.model.instruction import Action, bits_of

_PASSING = (Action.MOVE, Action.CONVERT, Action.SELECT)


class Widening(NamedTuple):
    narrow: str
    wide: str
    positions: tuple[int, ...]  # of the conversions


def widening(values: Values, multiplies: Iterable[int]) -> Widening | None:
    """The widening between a load and these multiplies, also through shared memory."""
    multiplies = list(multiplies)
    wide = values.effects[multiplies[0]].number_type
    if wide is None:
        return None
    behind = set(values.behind(values.inputs(multiplies, 2), _PASSING))
    if any(_is_load(values, value, "shared") for value in behind):
        stores = [at for at, each in enumerate(values.effects) if each.action is Action.STORE]
        # Only a store before the last multiply can feed one. Later ones are the epilogue's.
        stores = [at for at in stores if values.effects[at].space == "shared" and at < max(multiplies)]
        behind.update(values.behind(values.inputs(stores), _PASSING))
    found: dict[str, set[int]] = {}
    for value in behind:
        effect = values.effects[value.position]
        if wide == "int32" and effect.bits == 8 and _is_load(values, value):
            found.setdefault("int8", set()).add(value.position)  # the load itself extends it
        narrow = effect.source_type if value.origin is Origin.RESULT else None
        if not narrow or narrow == "int32" or bits_of(narrow) >= bits_of(wide):
            continue
        # A shift or a mask widens bf16 only where the result is then read as fp32.
        converts = values.action(value) is Action.CONVERT or wide == "fp32"
        if converts and any(
            _is_load(values, source) for source in values.behind(values.sources(value), _PASSING)
        ):
            found.setdefault(narrow, set()).add(value.position)
    if not found:
        return None
    narrow = min(sorted(found), key=bits_of)  # fp8 gets to fp32 by way of fp16
    return Widening(narrow, wide, tuple(sorted(found[narrow])))


def _is_load(values: Values, value: Value, space: str | None = None) -> bool:
    return values.action(value) is Action.LOAD and space in (None, values.effects[value.position].space)

"""Propagates known bits through the slice behind a value."""

from functools import reduce

from sassinspect.analysis.dataflow.values import Origin, Value, Values
from sassinspect.isa import instruction_set
from sassinspect.model.bits import Bits
from sassinspect.model.instruction import Action

_TRANSPARENT = (Action.MOVE, Action.SELECT, Action.ADD, Action.MULTIPLY_ADD, Action.COMPUTE)


class KnownBits:
    """A value that a loop carries is first taken to be as it enters, until a trip shows otherwise."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self._evaluate = instruction_set(values.graph.function.arch).evaluate
        self._settled: dict[Value, Bits] = {}

    def of(self, root: Value) -> Bits:
        pending = [value for value in self._values.behind([root], _TRANSPARENT) if value not in self._settled]
        changed = True
        while changed:
            changed = False
            for value in reversed(pending):
                if (bits := self._step(value)) is not None:
                    bits = bits.meet(self._settled.get(value, bits))
                    changed |= self._settled.get(value) != bits
                    self._settled[value] = bits
        return self._settled.get(root, Bits())

    def _step(self, value: Value) -> Bits | None:
        """What is known of a value from its sources. None while those have not been reached."""
        values, (origin, position, register) = self._values, value
        sources = values.sources(value) if values.action(value) in _TRANSPARENT else []
        known = {source: self._settled[source] for source in sources if source in self._settled}
        if origin is not Origin.RESULT:
            is_entry = origin is Origin.ENTRY and (not position or not sources)
            return Bits() if is_entry else reduce(Bits.meet, known.values()) if known else None
        if not known.keys() >= set(sources):
            return None
        if values.effects[position].writes[:1] != (register,):
            return Bits()
        return self._evaluate(
            values.graph.instructions[position], lambda name: known.get(values.read(name, position), Bits())
        )

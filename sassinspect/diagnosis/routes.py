"""Whether a GPU can multiply a number type on its matrix units, and what gets it there."""

from typing import NamedTuple

from sassinspect.model.finding import Fact, fact
from sassinspect.model.hardware import Chip


class Route(NamedTuple):
    hardware: Fact
    advice: tuple[Fact, ...] = ()


def route_to_matrix(chip: Chip | None, number_type: str) -> Route:
    if chip is None:
        return Route(fact("types-unknown"), (fact("types-by-generation"),))
    types, opcodes = chip.matrix_types, chip.matrix_opcodes
    if not types:
        return Route(fact("types-none"))
    gpu = {"generation": chip.generation, "type": number_type}
    if number_type in types:
        return Route(fact("type-taken", **gpu), (fact("use-matrix", type=number_type, opcodes=opcodes),))
    if number_type == "fp32" and "tf32" in types:
        return Route(fact("type-as-tf32", **gpu), (fact("allow-tf32"),))
    is_near = number_type == "fp64" and not types.isdisjoint(("fp32", "tf32"))
    instead = "int8" if number_type.startswith("int") and "int8" in types else "fp32" if is_near else "fp16"
    return Route(fact("type-not-taken", **gpu), (fact("narrow-type", type=instead, opcodes=opcodes),))

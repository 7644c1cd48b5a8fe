"""The effect of a load, a store or an atomic. A stack slot is passed on as if it were a register."""

import re
from collections.abc import Sequence

from sassinspect.model.instruction import Action, Class, Effect, Instruction, Operand

_SPACES = {
    Class.GLOBAL_MEMORY: "global",
    Class.SHARED_MEMORY: "shared",
    Class.TENSOR_SUPPORT: "shared",
    Class.LOCAL_MEMORY: "local",
    Class.CONSTANT_MEMORY: "constant",
    Class.GENERIC_MEMORY: "generic",
    Class.TEXTURE: "texture",
}
_LOAD = re.compile(r"_(?:load|read|sample|gather|get|bvh|append|consume)")
_ADDS = re.compile(r"(?:atomic|ds)_(?:pk_)?(?:f?add|sub)")
_TO_SHARED = re.compile(r"_lds(?:_|$)")
_NARROW = re.compile(r"_(?:([su]?byte|[biu]8)|[su]?short|[biu]16)(?:_d16(?:_hi)?)?$")
_WORDS = re.compile(r"dwordx(\d)|_b(\d+)$")
#: Scratch memory at a fixed place. Before CDNA 3 and RDNA 3 it is a buffer.
_SLOT = re.compile(
    r"(?:scratch_store\w+ off, \S+|scratch_load\w+ \S+ off,|buffer_(?:load|store)\w+ \S+ off, s\[\d+:\d+\],)"
    r" (off|0|s\d+)(?: offset:(-?\d{1,9}))?"
)


def stack_slots(instructions: Sequence[Instruction]) -> set[str]:
    """The bases of the fixed addresses that are both stored to and loaded from."""
    bases: dict[bool, set[str]] = {True: set(), False: set()}
    for instruction in instructions:
        if slot := _slot(instruction):
            bases["_load" in instruction.opcode].add(slot[1])
    return bases[True] & bases[False]


def access(instruction: Instruction, values: Sequence[Operand], slots: set[str]) -> Effect:
    opcode = instruction.opcode
    space = _SPACES.get(instruction.form.class_, "global")
    registers = [each.registers for each in values]
    narrow = _NARROW.search(opcode) if "_tr" not in opcode else None
    bits = (8 if narrow[1] else 16) if narrow else None
    if _TO_SHARED.search(opcode) or any(each.text == "lds" for each in instruction.operands):
        width = _WORDS.search(opcode)
        bits = bits or (int(width[2] or 32 * int(width[1])) if width else 32)
        return Effect(Action.COPY, addresses=sum(registers, ()), space=space, bits=bits)

    writes: tuple[str, ...] = ()
    if _LOAD.search(opcode):
        action, writes, addresses = Action.LOAD, registers[0], registers[1:]
        data = [writes] if "d16_hi" in opcode else []  # the other half stays
    else:
        action = Action.ATOMIC_ADD if _ADDS.search(opcode) else Action.STORE
        if opcode.startswith(("buffer_", "tbuffer_", "image_", "s_")):
            data, addresses = registers[:1], registers[1:]
        else:
            if _returns_old_value(opcode, values):
                writes = registers.pop(0)
            last = len(registers) if opcode.startswith("ds_") else 2
            data, addresses = registers[1:last], registers[:1] + registers[last:]
    moved = writes if action is Action.LOAD else sum(data, ())
    effect = Effect(
        action, writes, tuple(data), sum(addresses, ()), space=space, bits=bits or 32 * len(moved)
    )

    slot = _slot(instruction)
    if not slot or slot[1] not in slots:
        return effect
    cells = tuple(f"[stack {slot[1]} {int(slot[2] or 0) + 4 * index}]" for index in range(len(moved)))
    if action is Action.LOAD:
        return effect._replace(inputs=(cells,), space="local")
    return effect._replace(writes=cells, space="local")


def _slot(instruction: Instruction) -> re.Match[str] | None:
    return _SLOT.match(instruction.text) if instruction.form.class_ is Class.LOCAL_MEMORY else None


def _returns_old_value(opcode: str, values: Sequence[Operand]) -> bool:
    if opcode.startswith("ds_"):
        return "_rtn" in opcode
    return "_atomic" in opcode and len(values) == (3 if opcode.startswith("flat_") else 4)

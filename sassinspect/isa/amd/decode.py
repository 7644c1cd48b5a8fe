"""Turns a function's texts into instructions, and says where control goes after each.

Readers leave a branch's target as a label that holds its offset. They put the target of a jump or a call
through a register pair into the body's `jump_tables`, or its name into `relocations`.
"""

import re
from collections.abc import Collection

from sassinspect.errors import ToolError
from sassinspect.isa.amd.forms import opcode_of
from sassinspect.isa.amd.scratch import forms_of
from sassinspect.model.code import Body, Function
from sassinspect.model.instruction import Class, Flow, Instruction, Predicate

CALLS = ("s_swappc_b64", "s_swap_pc_i64", "s_call_b64", "s_call_i64")
JUMPS = ("s_setpc_b64", "s_set_pc_i64")
RETURN_ADDRESS = "s[30:31]"

_LABEL = re.compile(r"\.L_([0-9a-f]+)$")
_CONDITIONS = {
    name + suffix: Predicate(name, negated)
    for name, *suffixes in (("scc", "1", "0"), ("vcc", "nz", "z"), ("exec", "nz", "z"))
    for suffix, negated in zip(suffixes, (False, True), strict=True)
}


def label(offset: int) -> str:
    return f".L_{offset:x}"


def labelled_offset(text: str) -> int | None:
    found = _LABEL.search(text)
    return int(found[1], 16) if found else None


def decode(function: Function) -> tuple[Instruction, ...]:
    from sassinspect.isa.amd.operands import operands  # the readers need this module, but not lark

    body = function.body()
    if body.texts is None:
        raise ToolError(f"{function.name} cannot be decoded: {function.missing or 'it has no code'}")
    links = {RETURN_ADDRESS, *(text.split(" ")[1][:-1] for _, text in body.texts if _is_call(text))}
    instructions = []
    forms = forms_of([text for _, text in body.texts], function.arch)
    for (offset, text), form in zip(body.texts, forms, strict=True):
        opcode, *modifiers = form.name.split(".") if form.matrix else [opcode_of(text.partition(" ")[0])]
        typed = operands(text)
        understood = typed is not None and opcode != Class.UNKNOWN
        instruction = Instruction(
            offset, text, None, opcode, tuple(modifiers), typed or (), form, None, understood
        )
        controls = form.class_ is Class.CONTROL
        instructions.append(_with_flow(instruction, body, links) if controls else instruction)
    return tuple(instructions)


def _is_call(text: str) -> bool:
    return text.startswith(CALLS) and " " in text


def _with_flow(instruction: Instruction, body: Body, links: Collection[str]) -> Instruction:
    """`links` are the register pairs in which calls leave their return address."""
    opcode = instruction.opcode
    target = labelled_offset(instruction.text)
    targets = body.jump_tables.get(instruction.offset, ()) if target is None else (target,)
    callee = body.relocations.get(instruction.offset)
    if opcode in CALLS:
        return instruction._replace(flow=Flow.CALL, targets=targets, callee=callee)
    if opcode.startswith("s_endpgm"):
        return instruction._replace(flow=Flow.EXIT)
    if opcode.startswith("s_cbranch_"):
        test = opcode.removeprefix("s_cbranch_")
        return instruction._replace(
            flow=Flow.JUMP, condition=(_CONDITIONS.get(test, Predicate(test)),), targets=targets
        )
    if (
        opcode in JUMPS
        and not targets
        and (callee or any(each.text in links for each in instruction.operands))
    ):
        return instruction._replace(flow=Flow.RETURN, callee=callee)  # with a callee, a tail call
    if opcode in (*JUMPS, "s_branch", "s_add_pc_i64"):
        return instruction._replace(flow=Flow.JUMP, targets=targets)
    return instruction

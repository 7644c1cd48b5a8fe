"""Where control goes after each instruction."""

from collections.abc import Sequence

from sassinspect.isa.nvidia.branches import OPCODES, PUSHERS, Target, branch_of
from sassinspect.model.code import Body
from sassinspect.model.instruction import Flow, Instruction, OperandKind, Predicate

_DEEPEST_STACK = 256  # of pushes that are remembered: each path holds a copy
_WARP_STATE = {"DIV": Predicate("diverged"), "CONV": Predicate("converged")}
_ALWAYS = (Predicate("PT"), Predicate("UPT"), Predicate("CC.T"))


def with_flow(instructions: Sequence[Instruction], body: Body) -> tuple[Instruction, ...]:
    resolved = [_resolve(each, body) if each.opcode in OPCODES else each for each in instructions]
    for index, instruction in enumerate(instructions):
        if instruction.opcode == "PRET":
            _pair_with_jump(resolved, index, body)
    if any(each.opcode in PUSHERS for each in resolved):
        _follow_stack(resolved, body)
    return tuple(resolved)


def _resolve(instruction: Instruction, body: Body) -> Instruction:
    flow, how, _ = branch_of(instruction.opcode, instruction.modifiers)
    if flow is Flow.NEXT:
        return instruction
    targets: tuple[int, ...] = ()
    callee = body.relocations.get(instruction.offset)
    if how is Target.REGISTER:
        targets = tuple(dict.fromkeys(body.jump_tables.get(instruction.offset, ())))
    elif flow in (Flow.JUMP, Flow.CALL) and not (callee or instruction.form.indirect_call):
        target = _target(instruction, body)
        if isinstance(target, str):
            callee = target
        elif target is not None and (flow, how) != (Flow.CALL, Target.ABSOLUTE):
            targets, callee = (target,), body.subroutines.get(target)
    callee = callee if flow is Flow.CALL else None
    return instruction._replace(flow=flow, condition=_condition(instruction), targets=targets, callee=callee)


def _pair_with_jump(instructions: list[Instruction], push: int, body: Body) -> None:
    """PRET pushes a return address, which makes a call of the BRX or JMX that ends its block."""
    for index in range(push + 1, len(instructions)):
        instruction = instructions[index]
        if branch_of(instruction.opcode).target is Target.REGISTER:
            target = _target(instructions[push], body)
            returns_to = target if isinstance(target, int) else None
            instructions[index] = instruction._replace(flow=Flow.CALL, targets=(), returns_to=returns_to)
        if instruction.flow is not Flow.NEXT or instruction.opcode == "PRET":
            return


def _target(instruction: Instruction, body: Body) -> int | str | None:
    """An offset, or a name that is not in this section."""
    for last in instruction.operands[-1:]:
        if last.kind is OperandKind.IMMEDIATE and isinstance(last.value, int):
            return last.value
        if last.kind is OperandKind.SYMBOL and last.text[0] == "`":
            return body.labels.get(last.text[2:-1], last.text[2:-1])
        return body.labels.get(last.text)
    return None


def _condition(instruction: Instruction) -> tuple[Predicate, ...]:
    """A branch can be conditional without a guard: `BRA P0, …`, `BRA.U !UP0, …`, `BRA.DIV`."""
    terms = [instruction.guard] if instruction.guard else []
    terms += (
        Predicate(".".join((each.text, *each.suffixes)), each.sign == "!")
        for each in instruction.operands
        if each.kind is OperandKind.PREDICATE or each.text == "CC"
    )
    terms += (_WARP_STATE[modifier] for modifier in instruction.modifiers if modifier in _WARP_STATE)
    return tuple(term for term in terms if term not in _ALWAYS)


def _follow_stack(instructions: list[Instruction], body: Body) -> None:
    """Give SYNC, BRK and CONT their targets, by walking each path with the stack that it has pushed."""
    offsets = [instruction.offset for instruction in instructions]
    position = {offset: index for index, offset in enumerate(offsets)}
    # A target may name the control word before an instruction.
    position = {offset - 8: index for offset, index in position.items()} | position
    Stack = tuple[tuple[str, int], ...]
    pending: list[tuple[int, Stack]] = [(0, ())]
    seen: set[int] = set()
    while pending:
        index, stack = pending.pop()
        if index in seen or index >= len(instructions):
            continue
        seen.add(index)
        instruction = instructions[index]
        after_jump = stack
        # Kepler has no SYNC: any instruction may carry its flag.
        pusher = "SSY" if instruction.modifiers[-1:] == ("S",) else branch_of(instruction.opcode).pushed_by
        if instruction.opcode in PUSHERS:
            if isinstance(target := _target(instruction, body), int):
                stack = (*stack[-_DEEPEST_STACK:], (instruction.opcode, target))
        elif pusher:
            depth = max((at for at, (kind, _) in enumerate(stack) if kind == pusher), default=None)
            if depth is not None:
                instruction = instructions[index] = instruction._replace(
                    flow=Flow.JUMP, condition=_condition(instruction), targets=(stack[depth][1],)
                )
                after_jump = stack[:depth]
        if instruction.flow is Flow.CALL:
            after_jump = ()
        pending += ((position[target], after_jump) for target in instruction.targets if target in position)
        if instruction.returns_to is not None and instruction.returns_to in position:
            pending.append((position[instruction.returns_to], stack))
        if instruction.condition or instruction.flow in (Flow.NEXT, Flow.CALL):
            pending.append((index + 1, stack))

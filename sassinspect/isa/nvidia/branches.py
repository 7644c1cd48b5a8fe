"""The one table of the opcodes that branch, or that name an address in the code."""

import re
from enum import Enum, auto
from typing import NamedTuple

from sassinspect.model.instruction import Flow


class Target(Enum):
    """How an instruction gives the address."""

    NONE = auto()
    RELATIVE = auto()  # its last operand, which a disassembler counts from the start of what it was given
    ABSOLUTE = auto()  # its last operand, which reads 0 until the loader fills it in
    REGISTER = auto()
    STACK = auto()  # before Volta: what a partner pushed


class Branch(NamedTuple):
    flow: Flow
    target: Target
    pushed_by: str | None = None


#: OPCODE.MODIFIER overrides OPCODE.
_BRANCHES = {
    name: Branch(flow, target)
    for flow, target, names in (
        (Flow.JUMP, Target.RELATIVE, "BRA"),
        (Flow.JUMP, Target.ABSOLUTE, "JMP"),
        (Flow.JUMP, Target.REGISTER, "BRX BRXU JMX JMXU"),
        (Flow.CALL, Target.RELATIVE, "CALL CAL"),
        (Flow.CALL, Target.ABSOLUTE, "CALL.ABS JCAL"),
        (Flow.RETURN, Target.RELATIVE, "RET.REL"),
        (Flow.RETURN, Target.ABSOLUTE, "RET.ABS"),
        (Flow.RETURN, Target.NONE, "RET RTT"),
        (Flow.EXIT, Target.NONE, "EXIT KILL KIL BPT.TRAP"),
        (Flow.NEXT, Target.RELATIVE, "BSSY LEPC WARPSYNC.COLLECTIVE SSY PBK PCNT PRET PEXIT PLONGJMP"),
    )
    for name in names.split()
} | {
    name: Branch(Flow.JUMP, Target.STACK, pusher)
    for name, pusher in {"SYNC": "SSY", "BRK": "PBK", "CONT": "PCNT", "LONGJMP": "PLONGJMP"}.items()
}
_NO_BRANCH = Branch(Flow.NEXT, Target.NONE)

OPCODES = frozenset(name.partition(".")[0] for name in _BRANCHES)
CALLS = tuple(name for name in sorted(OPCODES) if _BRANCHES.get(name, _NO_BRANCH).flow is Flow.CALL)
PUSHERS = frozenset(filter(None, (branch.pushed_by for branch in _BRANCHES.values())))

_LINE = re.compile(rf"(?:\{{\s*)?(@\S+\s+)?({'|'.join(sorted(OPCODES))})\b([.\w]*)([^;]*)")
_ADDRESS = re.compile(r"(?<=\s)(?:-?0x[0-9a-f]+|`\([^`]+\))(?=\s*(?:\}|$))")


class Line(NamedTuple):
    """A line of text as far as framing it needs."""

    flow: Flow = Flow.NEXT
    target: Target = Target.NONE
    conditional: bool = False
    address: re.Match[str] | None = None  # its last operand, if that is a number or a symbol

    @property
    def offset(self) -> int | None:
        return int(self.address[0], 16) if self.address and self.address[0][0] != "`" else None

    @property
    def symbol(self) -> str | None:
        return self.address[0][2:-1] if self.address and self.address[0][0] == "`" else None


def branch_of(opcode: str, modifiers: tuple[str, ...] = ()) -> Branch:
    names = (*(f"{opcode}.{modifier}" for modifier in modifiers), opcode) if opcode in OPCODES else ()
    return next((_BRANCHES[name] for name in names if name in _BRANCHES), _NO_BRANCH)


def branch_in(text: str) -> Line:
    """What a line that has not been parsed says of control flow."""
    if not (line := _LINE.match(text)):
        return Line()
    flow, target, _ = branch_of(line[2], tuple(line[3].split(".")[1:]))
    named = _ADDRESS.search(text, *line.span(4)) if target in (Target.RELATIVE, Target.ABSOLUTE) else None
    return Line(flow, target, bool(line[1]) or (flow is Flow.JUMP and "," in line[4]), named)


def rebased(text: str, start: int) -> str:
    """The line with its relative address counted from `start`."""
    line = branch_in(text)
    if line.target is not Target.RELATIVE or line.offset is None or not line.address:
        return text
    return f"{text[: line.address.start()]}{line.offset - start:#x}{text[line.address.end() :]}"

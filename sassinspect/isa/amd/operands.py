"""Types an instruction's operands with the lark grammar.

Lark is slow, so it sees each shape of line once: the line with every digit as 0. The shape gives the kind and
the place of each operand.
"""

import re
from functools import cache, lru_cache

from lark import Lark, Tree, UnexpectedInput

from sassinspect import resources
from sassinspect.model.instruction import Operand, OperandKind

_AS_ZEROS = str.maketrans("123456789", "0" * 9)
_REGISTER = re.compile(
    r"\b(?:(v|s|acc|a|ttmp)(?:(\d{1,4})|\[(\d{1,4})(?::(\d{1,4}))?\])(\.[lh])?"
    r"|(vcc_hi|exec_hi|scc|m0)|(vcc|exec)(?:_lo)?)(?!\w)"
)
_NUMBER = re.compile(r"0x[0-9a-fA-F]{1,16}|\d{1,20}(\.\d+)?(e[-+]?\d+)?")
_WIDEST = 64  # registers in one operand; a 32×32 fp32 sum of two blocks takes 32
_KINDS = {
    "register": OperandKind.REGISTER,
    "immediate": OperandKind.IMMEDIATE,
    "symbol": OperandKind.SYMBOL,
    "special": OperandKind.SPECIAL,
    "modifier": OperandKind.SPECIAL,
}


@cache
def parser() -> Lark:
    return Lark(resources.grammar("amdgcn"), start="instruction", parser="lalr", propagate_positions=True)


@lru_cache(maxsize=1 << 16)
def operands(text: str) -> tuple[Operand, ...] | None:
    """The operands of an instruction's text, then its modifiers. None where the grammar fails."""
    spans = _spans(text.translate(_AS_ZEROS))
    return None if spans is None else tuple(_operand(kind, text[start:end]) for kind, start, end in spans)


def _registers_in(text: str) -> tuple[str, ...]:
    """Ranges are spelled out. A mask has one name, whether the wavefront has 32 lanes or 64."""
    found: list[str] = []
    for bank, single, first, last, half, special, mask in _REGISTER.findall(text):
        if bank:
            numbers = range(int(single or first), int(single or last or first) + 1)[:_WIDEST]
            found += (f"{'a' if bank == 'acc' else bank}{number}{half}" for number in numbers)
        else:
            found.append(special or mask)
    return tuple(found)


@lru_cache(maxsize=1 << 14)
def _spans(shape: str) -> tuple[tuple[OperandKind, int, int], ...] | None:
    try:
        tree = parser().parse(shape)
    except UnexpectedInput:
        return None
    return tuple(
        (_KINDS[atom.data], node.meta.start_pos, node.meta.end_pos)
        for node in tree.children
        if isinstance(node, Tree)
        for atom in node.children
        if isinstance(atom, Tree)
    )


@lru_cache(maxsize=1 << 14)
def _operand(kind: OperandKind, text: str) -> Operand:
    if kind is OperandKind.REGISTER and (first := _REGISTER.search(text)):
        return Operand(kind, text, _registers_in(text), sign=text[: first.start()])
    if kind is OperandKind.IMMEDIATE and (number := _NUMBER.search(text.removeprefix("lit64"))):
        value = float(number[0]) if number[1] or number[2] else int(number[0], 16 if "x" in number[0] else 10)
        return Operand(kind, text, (), -value if text.startswith(("-", "neg(")) else value)
    return Operand(kind, text)

"""What integer instructions make of bits that are partly known, and what a tcgen05 descriptor says."""

from collections.abc import Callable, Sequence
from functools import reduce

from sassinspect.model.bits import Bits
from sassinspect.model.instruction import NUMBER_TYPES, Instruction, Matrix, Operand, OperandKind

Read = Callable[[str], Bits]  # what an instruction finds in a register

_ZERO = Bits.of(0)
#: By opcode, the input type and the dense K of each type code. The layout is that of CUTLASS's
#: InstrDescriptor, in mma_sm100_desc.hpp.
_TYPES = {
    "UTCHMMA": {0: ("fp16", 16), 1: ("bf16", 16), 2: ("tf32", 8)},
    "UTCQMMA": {0: ("fp8", 32), 1: ("fp8", 32), 3: ("fp6", 32), 4: ("fp6", 32), 5: ("fp4", 32)},
    "UTCIMMA": {0: ("int8", 32), 1: ("int8", 32)},
}


def evaluate(instruction: Instruction, read: Read) -> Bits:
    """The known bits of the first register that an instruction writes."""
    opcode = instruction.opcode.removeprefix("U")
    mnemonic = ".".join((opcode, *(each for each in instruction.modifiers if each != "U32")))
    inputs = [
        _bits(each, read) for each in instruction.operands[1:] if each.kind is not OperandKind.PREDICATE
    ]
    a, b, c, table, *_ = *inputs, *[Bits()] * 4
    match "MOV" if opcode == "R2UR" else mnemonic:
        case "MOV" | "MOV32I":
            return a
        case "SEL":
            return a.meet(b)
        case "IADD3" | "IADD" | "VIADD" if inputs:
            return reduce(Bits.plus, inputs)
        case "IMAD" | "IMAD.MOV" | "IMAD.SHL" | "IMAD.IADD":
            return _product(a, b).plus(c)
        case "LEA":
            return _shifted(a, c, 1).plus(b)
        case "SHF.L":
            return _shifted(a, b, 1)
        case "SHF.R.HI":
            return _shifted(c, b, -1)
        case "LOP3.LUT":
            return _looked_up(table.ones, [a, b, c])
        case "PRMT":
            return reduce(Bits.either, (_byte(a, c, b.field(4 * at, 4)).shifted(8 * at) for at in range(4)))
    return Bits()


def _bits(operand: Operand, read: Read) -> Bits:
    if operand.kind is OperandKind.IMMEDIATE and isinstance(operand.value, int):
        return Bits.of(operand.value)
    if operand.kind is not OperandKind.REGISTER or operand.sign:
        return Bits()
    return read(operand.registers[0]) if operand.registers else _ZERO


def _shifted(bits: Bits, count: Bits, direction: int) -> Bits:
    return Bits() if (places := count.field()) is None else bits.shifted(direction * min(places, 32))


def _product(a: Bits, b: Bits) -> Bits:
    known, other = (b, a) if a.field() is None else (a, b)
    if (factor := known.field()) is None:
        return Bits()
    return reduce(Bits.plus, (other.shifted(bit) for bit in range(32) if factor >> bit & 1), _ZERO)


def _looked_up(table: int, inputs: Sequence[Bits]) -> Bits:
    """LOP3's truth table has the first input in its highest index bit."""
    if not inputs:
        return Bits.of(-(table & 1))
    first, clear, set_ = (
        inputs[0],
        _looked_up(table, inputs[1:]),
        _looked_up(table >> 2 ** (len(inputs) - 1), inputs[1:]),
    )
    return Bits(*(first.ones & s | first.zeros & c | s & c for s, c in zip(set_, clear, strict=True)))


def _byte(low: Bits, high: Bits, source: int | None) -> Bits:
    """A selector above 7 spreads the byte's sign."""
    chosen = Bits() if source is None or source > 7 else (low, high)[source // 4].shifted(-8 * (source % 4))
    return chosen.both(Bits.of(0xFF))


def described(instruction: Instruction, read: Read) -> Matrix | None:
    """What an instruction multiplies, with what its descriptor register is known to say."""
    matrix = instruction.form.matrix
    names = [
        each.registers for each in instruction.operands if each.text.startswith("idesc") and each.registers
    ]
    if not matrix or not names:
        return matrix
    bits = read(names[0][0])
    sparse, n, m = bits.field(2, 1), bits.field(17, 6), bits.field(24, 5)
    types = _TYPES.get(instruction.opcode, {})
    named = [types.get(code) for first in (7, 10) if (code := bits.field(first, 3)) is not None]
    depths = {k for _, k in filter(None, named or types.values())}
    if instruction.opcode == "UTCOMMA":
        depths = {64 + 32 * longer for longer in [bits.field(31, 1)] if longer is not None}
    if len(named) == 2 and all(named):
        matrix = matrix._replace(
            input_type=min((name for name, _ in filter(None, named)), key=NUMBER_TYPES.index)
        )
    if sparse is None or not (m and n) or len(depths) != 1:
        return matrix
    m, n, k = 16 * m, 8 * n, depths.pop() << sparse
    return matrix._replace(shape=(m, n, k), sparse=bool(sparse), operations=2 * m * n * k)

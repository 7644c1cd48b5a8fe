"""What an instruction reads, writes and does, from its mnemonic and its operands.

A stack slot or a word of `__constant__` memory is passed on as a register whose name is its address in
brackets.
"""

from collections.abc import Sequence

from sassinspect.isa.nvidia.mnemonics import meaning
from sassinspect.isa.nvidia.registers import destinations
from sassinspect.model.instruction import Action, Awaited, Effect, Flow, Instruction, Operand, OperandKind

_BITWISE = frozenset(
    ["LOP", "LOP3", "LOP32I", "ULOP", "ULOP3", "ULOP32I", "SHF", "USHF", "SHL", "SHR", "USHL", "USHR"]
)
_STACK_POINTER = ("R1",)
_USER_BANK = 3
# A function takes its arguments from R4 up and returns its result in R4 and R5.
_CALL = Effect(Action.COMPUTE, ("R4", "R5"), (("R4", "R5", "R6", "R7"),))

Operands = Sequence[Operand]

_MOST_REMEMBERED = 1 << 15
_by_text: dict[str, Effect] = {}


def effects(instructions: Sequence[Instruction]) -> list[Effect]:
    if len(_by_text) > _MOST_REMEMBERED:
        _by_text.clear()
    known, call = _by_text.get, Flow.CALL
    return [
        _CALL if each.flow is call and not each.targets else known(each.text) or _remembered(each)
        for each in instructions
    ]


def _remembered(instruction: Instruction) -> Effect:
    effect = _effect(instruction)
    if instruction.operands:  # a word without a text has none, and its form depends on the architecture
        _by_text[instruction.text] = effect
    return effect


def _effect(instruction: Instruction) -> Effect:
    opcode, modifiers, operands, form = instruction[3:7]
    effect = meaning(opcode, modifiers, form)
    if not operands or effect.action is Action.NONE or effect.awaits is Awaited.MATRIX:
        groups = _last_number(operands) if effect.awaits is Awaited.MATRIX else None
        return effect._replace(action=Action.NONE, addresses=_registers(operands), groups=groups)
    count = destinations(opcode, modifiers, form, tuple([each.kind for each in operands]))
    writes, sources = _registers(operands[:count]), operands[count:]
    if effect.action is Action.MATRIX:
        return _matrix(effect._replace(writes=writes), sources)
    if effect.space:
        return _access(effect._replace(writes=writes), sources)
    return _arithmetic(effect, opcode, writes, sources)


def _registers(operands: Operands) -> tuple[str, ...]:
    names: tuple[str, ...] = ()
    for each in operands:
        names += (f"[c[{_USER_BANK}] {each.value}]",) if each.bank == _USER_BANK else each.registers
    return names


def _last_number(operands: Operands) -> int:
    return value if operands and isinstance(value := operands[-1].value, int) else 0


def _arithmetic(effect: Effect, opcode: str, writes: tuple[str, ...], sources: Operands) -> Effect:
    values = [operand for operand in sources if operand.kind is not OperandKind.PREDICATE]
    conditions = _registers([operand for operand in sources if operand.kind is OperandKind.PREDICATE])
    action, source_type = effect.action, effect.source_type
    if opcode.startswith(("HFMA2", "HMUL2", "HADD2")):
        values = _with_packed_immediates_joined(values)
    elif action is Action.SHUFFLE:
        values, conditions = values[:1], _registers(values[1:])
    elif opcode in _BITWISE or opcode == "PRMT" or (opcode == "IMAD" and _is_shift(values)):
        action = Action.MOVE if _only_moves_bits(opcode, values) else Action.COMPUTE
        source_type = "bf16" if action is Action.MOVE and _takes_a_half(opcode, values) else None
    inputs = tuple([_registers((operand,)) for operand in values])
    effect = Effect(action, writes, inputs, conditions, effect.number_type, source_type, *effect[6:])
    return effect._replace(barrier=inputs[0]) if effect.polls and inputs else effect


def _with_packed_immediates_joined(values: list[Operand]) -> list[Operand]:
    """`HFMA2 R0, R1, 1, 1, R2` has three sources: an immediate is printed as its two halves."""
    first = next((at for at, operand in enumerate(values) if operand.kind is OperandKind.IMMEDIATE), None)
    if first is None or first + 1 == len(values) or values[first + 1].kind is not OperandKind.IMMEDIATE:
        return values
    return values[:first] + values[first + 1 :]


def _is_shift(values: Operands) -> bool:
    """`IMAD.U32 R0, R1, 0x10000, RZ` is how the compiler shifts left on the FMA pipe."""
    factor = values[1].value if len(values) == 3 and values[1].kind is OperandKind.IMMEDIATE else None
    return isinstance(factor, int) and factor in (1 << 8, 1 << 16, 1 << 24) and values[2].text == "RZ"


def _only_moves_bits(opcode: str, values: Operands) -> bool:
    """Packing and unpacking of bytes, as against logic on the data."""
    numbers = [operand.value for operand in values if operand.kind is OperandKind.IMMEDIATE]
    numbers = [number for number in numbers if isinstance(number, int)]
    if opcode in ("PRMT", "IMAD"):
        return True
    if "LOP" not in opcode:
        return bool(numbers) and int(numbers[-1] or 0) % 8 == 0
    masks = numbers[:-1] if opcode.endswith("3") else numbers  # LOP3's last number is its truth table
    return bool(masks) and set((int(masks[0] or 0) & 0xFFFFFFFF).to_bytes(4)) <= {0, 0xFF}


def _takes_a_half(opcode: str, values: Operands) -> bool:
    """bf16 is the upper half of fp32, so shifts, masks and permutes widen it."""
    numbers = {operand.value for operand in values if operand.kind is OperandKind.IMMEDIATE}
    if opcode == "PRMT":
        # The selector's low digits pick the result's low bytes: 0 to 3 from the first source, else the last.
        if len(values) != 3 or not isinstance(selector := values[1].value, int):
            return False
        low, high = (values[2 if selector >> shift & 4 else 0].text for shift in (4, 12))
        return low == "RZ" != high
    return bool(numbers & {16, 1 << 16, 0xFFFF0000})


def _access(effect: Effect, sources: Operands) -> Effect:
    stores = effect.action in (Action.STORE, Action.ATOMIC_ADD)
    inputs = tuple(each.registers for each in sources if stores and each.kind is OperandKind.REGISTER)
    places = [each for each in sources if not stores or each.kind is not OperandKind.REGISTER]
    addresses = tuple(name for each in places for name in each.registers)
    if effect.space == "constant" and not addresses:
        return effect._replace(action=Action.MOVE, inputs=(_registers(sources),))
    if effect.space == "local" and addresses == _STACK_POINTER and (bits := effect.bits or 0) >= 32:
        slots = tuple(f"[stack {int(places[0].value or 0) + 4 * index}]" for index in range(bits // 32))
        effect, inputs = (effect._replace(writes=slots), inputs) if stores else (effect, (slots,))
    signals = effect.action is Action.COPY and not (effect.bits or effect.outward)
    return effect._replace(inputs=inputs, addresses=addresses, barrier=addresses[1:2] if signals else ())


def _matrix(effect: Effect, sources: Operands) -> Effect:
    """Its inputs are A, B and C. What a descriptor stands for is in memory, and is an empty input."""
    if not effect.writes:
        return effect._replace(addresses=_registers(sources))
    ends_group = any(each.text == "gsb0" or "gsb0" in each.suffixes for each in sources)
    inputs = [each.registers if each.kind is OperandKind.REGISTER else () for each in sources]
    count = 2 if sources[0].kind is OperandKind.DESCRIPTOR else 3  # one descriptor stands for A and B
    others = [each for at, each in enumerate(sources) if at >= count or each.kind is OperandKind.DESCRIPTOR]
    return effect._replace(
        inputs=((),) * (3 - count) + tuple(inputs[:count]),
        addresses=_registers(others),
        groups=0 if ends_group else None,
    )

"""Where thread and block indices come from, and which instructions keep only a part of them."""

from sassinspect.model.instruction import Index, IndexStep, Instruction, OperandKind

_LEVELS = {"SR_TID": "thread", "SR_CTAID": "block", "SR_ClusterID": "block"}
_AND = (0xC0, 0xA0, 0x88)  # LOP3's tables for two of its inputs


def index_step(instruction: Instruction) -> Index | IndexStep:
    opcode, modifiers, operands = (
        instruction.opcode.removeprefix("U"),
        instruction.modifiers,
        instruction.operands,
    )
    numbers = [
        each.value for each in operands if each.kind is OperandKind.IMMEDIATE and isinstance(each.value, int)
    ]
    for special in (each for each in operands if each.kind is OperandKind.SPECIAL):
        if special.text == "SR_LANEID":
            return Index("thread", "X")
        if special.text in _LEVELS:
            return Index(_LEVELS[special.text], "".join(special.suffixes))
    if opcode == "SHR" or (opcode == "SHF" and "R" in modifiers):
        return IndexStep.of_right_shift(numbers)
    if (opcode in ("IMAD", "IMUL") and "HI" in modifiers) or opcode == "BFE":
        return IndexStep.HIGH
    if (opcode == "LOP3" and len(numbers) == 2 and numbers[1] in _AND) or (
        opcode in ("LOP", "LOP32I") and "AND" in modifiers and numbers
    ):
        return IndexStep.HIGH if numbers[0] >> 30 else IndexStep.LOW
    is_negative = any(each.sign == "-" for each in operands) or (
        opcode == "IMAD" and any(each < 0 for each in numbers)
    )
    return IndexStep.NEGATE if is_negative else IndexStep.KEEP


def index_at_entry(register: str) -> Index | None:
    return None  # a kernel reads them from special registers

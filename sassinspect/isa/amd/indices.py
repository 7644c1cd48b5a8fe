"""Where work-item and workgroup indices come from, and which instructions keep only a part of them."""

from sassinspect.model.instruction import Index, IndexStep, Instruction


def index_step(instruction: Instruction) -> Index | IndexStep:
    operation = instruction.opcode.replace("v_dual_", "v_")[2:]
    numbers = [each.value for each in instruction.operands if isinstance(each.value, int)]
    if operation.startswith("mbcnt"):
        return Index("thread", "v0")
    if operation.startswith(("lshr", "ashr", "mul_hi")):
        return IndexStep.of_right_shift(numbers)
    if operation.startswith("bfe") and numbers:
        return IndexStep.HIGH if numbers[0] & 31 else IndexStep.LOW
    if operation.startswith("and_b") and numbers:
        return IndexStep.HIGH if numbers[0] >> 30 else IndexStep.LOW
    return IndexStep.NEGATE if operation.startswith("sub") else IndexStep.KEEP


def index_at_entry(register: str) -> Index | None:
    """A kernel starts with the work-item's in v0 to v2, and its workgroup's in scalar registers.

    The other scalar registers point to the parameters, whose loads do not count as reading them.
    """
    if register.startswith(("s", "ttmp")):
        return Index("block", register)
    return Index("thread", register[:2]) if register.partition(".")[0] in ("v0", "v1", "v2") else None

"""Bounds how often a warp can run some instructions, from the words alone.

It serves the counters that HFMA2.MMA inflates, so it reads the branches of sm_80 to sm_90, which have it.
"""

from collections.abc import Collection

from sassinspect.isa.nvidia.arch import FIRST_WIDE, WORD_BYTES, sm_number
from sassinspect.isa.nvidia.branches import Target, branch_of
from sassinspect.isa.nvidia.census import census
from sassinspect.isa.nvidia.forms import UNKNOWN
from sassinspect.model.instruction import Flow

_CALL_REL = 0x944  # with a distance and no register


def most_executions(code: bytes, arch: str, names: Collection[str]) -> int | None:
    """The number of instructions with these form names, if none of them can repeat.

    This is the bound for a warp that stays converged: the parts of a split one issue an instruction apart.
    """
    number = sm_number(arch) or 0
    if number < FIRST_WIDE:
        return None
    forms = census.forms(code, arch)
    wanted = [index * WORD_BYTES for index, form in enumerate(forms) if form.name in names]
    if not wanted:
        return 0
    branches = {index * WORD_BYTES: branch_of(form.opcode) for index, form in enumerate(forms)}
    goes_anywhere = any(
        flow is Flow.JUMP and how is not Target.RELATIVE for flow, how, _ in branches.values()
    )
    if not 80 <= number <= 90 or goes_anywhere or UNKNOWN in forms:
        return None

    def offsets(flow: Flow) -> list[int]:
        return [offset for offset, branch in branches.items() if branch.flow is flow]

    # Every cycle through an instruction has a backward branch that spans it.
    for branch in offsets(Flow.JUMP):
        target = branch_target(code, branch, number)
        if target < branch and any(target <= offset <= branch for offset in wanted):
            return None

    calls = [call for call in offsets(Flow.CALL) if _word(code, call) & 0xFFF == _CALL_REL]
    subroutines = min((branch_target(code, call, number) for call in calls), default=len(code))
    returns = offsets(Flow.RETURN)
    if returns and (returns[0] < subroutines or any(form.indirect_call for form in forms)):
        return None  # some code here may be called from another section, or through a pointer
    return len(wanted) if wanted[-1] < subroutines else None


def branch_target(code: bytes, offset: int, number: int) -> int:
    """Where the BRA or CALL.REL at this offset goes. It holds a distance from the next word, in fours."""
    word = _word(code, offset)
    distance = word >> 34 & (1 << 48) - 1
    if distance >> 47:
        distance -= 1 << 48
    if number >= 90:
        distance = distance << 8 | word >> 16 & 0xFF
    return offset + WORD_BYTES + 4 * distance


def _word(code: bytes, offset: int) -> int:
    return int.from_bytes(code[offset : offset + WORD_BYTES], "little")

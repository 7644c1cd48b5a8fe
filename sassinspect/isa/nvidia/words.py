"""Fields of the machine words that a disassembler does not print.

The control bits have one layout from Maxwell on: the stall count, the yield flag, the two scoreboards that
are set and the mask of those awaited. From Volta on they are bits 105-121 of each instruction. Maxwell and
Pascal put those of three instructions into a word before them, 21 bits apart.
"""

from functools import cache

from sassinspect.isa.nvidia.arch import FIRST_WIDE, WORD_BYTES, sm_number
from sassinspect.model.instruction import Control

_NO_SCOREBOARD = 7
_FIRST_WITH_SCOREBOARDS = 50


@cache
def control(bits: int) -> Control:
    on_write, on_read = (None if each == _NO_SCOREBOARD else each for each in (bits >> 5 & 7, bits >> 8 & 7))
    return Control(
        bits & 15, not bits >> 4 & 1, on_write, on_read, tuple(n for n in range(6) if bits >> 11 + n & 1)
    )


def controls_in(word: int, offset: int, arch: str | None) -> dict[int, Control]:
    """The controls in the 64-bit word at an offset, by the offsets of the instructions that they schedule."""
    number = sm_number(arch) or FIRST_WIDE
    if number >= FIRST_WIDE:
        return {offset - 8: control(word >> 41 & 0x1FFFF)}
    slots = range(3 if number >= _FIRST_WITH_SCOREBOARDS else 0)
    return {offset + 8 + 8 * slot: control(word >> 21 * slot & 0x1FFFF) for slot in slots}


def controls(code: bytes, arch: str | None) -> dict[int, Control]:
    """The control of each instruction of a function, by its offset."""
    is_wide = (sm_number(arch) or 0) >= FIRST_WIDE
    words = memoryview(code[: len(code) // 8 * 8]).cast("Q")
    if is_wide:
        return {at * WORD_BYTES: control(word >> 41 & 0x1FFFF) for at, word in enumerate(words[1::2])}
    return dict(
        each for at in range(0, len(words), 4) for each in controls_in(words[at], 8 * at, arch).items()
    )

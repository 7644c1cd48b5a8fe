"""Which instruction words nvdisasm prints alike, as a whole or up to the end of the mnemonic.

The layouts come from flipping each bit of each opcode's words, from sm_75 to sm_120, and watching the
mnemonic. scripts/check_likeness.py holds them to nvdisasm on any library.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassinspect.isa.nvidia import branches

Words = NDArray[np.uint64]  # a row of two halves for each word

_ALL = (1 << 128) - 1
_SCHEDULING = (1 << 122) - (1 << 105)
_REUSE = (1 << 126) - (1 << 122)
_GUARD, _RESULT, _A, _C = 0xF << 12, 0xFF << 16, 0xFF << 24, 0xFF << 64
_IMMEDIATE = (1 << 32) - 1 << 32

#: The bits that hold nothing but operands. Of an opcode that is not here, all bits are taken to matter.
_OPERAND_BITS = {
    opcode: bits | _GUARD | _RESULT | _A
    for bits, opcodes in {
        _IMMEDIATE | _C: "FFMA FMUL FADD FSEL FSETP DFMA DMUL DADD DSETP HFMA2 HADD2 HMUL2 FFMA2 FMUL2 FADD2 "
        "IMAD IADD IADD3 VIADD IABS IDP IMNMX VIMNMX ISETP LEA LOP3 PLOP3 SHF SEL PRMT MOV P2R R2P R2UR "
        "UIMAD UIADD3 ULEA ULOP3 UPLOP3 USHF USEL UISETP UPRMT UMOV I2F I2FP F2I F2F F2FP MUFU CS2R S2R "
        "LDS STS LDL STL LDSM STSM LDC LDCU ULDC STG ST BSSY CALL RET",
        _IMMEDIATE: "LDG LD LDGSTS FMNMX HMNMX2 HSET2 HSETP2",
        _IMMEDIATE & ~(3 << 32) | _C: "BRA",
    }.items()
    for opcode in opcodes.split()
}
_MIX = np.uint64(0x9E37_79B9_7F4A_7C15)


class Likeness(NamedTuple):
    """What tells words apart. Each array has an item for each leaf of a table, or for each word."""

    low: NDArray[np.uint64]  # the bits that do
    high: NDArray[np.uint64]
    by_place: NDArray[np.bool_]  # its text has an address that depends on where it lies
    by_alias: NDArray[np.bool_]  # RZ and powers of two give it another name: IMAD.MOV, IMAD.SHL

    @classmethod
    def of(cls, opcodes: Sequence[str | None], *, whole_line: bool) -> "Likeness":
        """For leaves with these opcodes, None where only nvdisasm can tell."""
        ignored = [
            _SCHEDULING | (0 if whole_line else _REUSE | _OPERAND_BITS.get(each or "", 0)) for each in opcodes
        ]
        return cls(
            np.array([~bits & _ALL >> 64 for bits in ignored], np.uint64),
            np.array([(~bits & _ALL) >> 64 for bits in ignored], np.uint64),
            np.array([whole_line and (each is None or each in branches.OPCODES) for each in opcodes]),
            np.array([each == "IMAD" and not whole_line for each in opcodes]),
        )

    def take(self, leaves: NDArray[np.int32]) -> "Likeness":
        return Likeness(*(column.take(leaves) for column in self))  # type: ignore[arg-type]


def signatures(words: Words, offsets: NDArray[np.intp], likeness: Likeness) -> NDArray[np.uint64]:
    """A hash that is the same for words that are alike."""
    rest = (offsets * likeness.by_place).astype(np.uint64)
    aliased = likeness.by_alias.nonzero()[0]
    rest[aliased] = _alias_marks(words.take(aliased, axis=0))
    mixed = _mixed(_mixed(words[:, 0] & likeness.low) + (words[:, 1] & likeness.high))
    return mixed + rest


def _alias_marks(words: Words) -> NDArray[np.uint64]:
    raw, immediate = words.view(np.uint8), words.view("<u4")[:, 1]
    marks = np.where(immediate & immediate - np.uint32(1), 3, immediate).astype(np.uint64)
    for byte in (3, 4, 8):
        marks = marks << np.uint64(1) | (raw[:, byte] == 0xFF)
    return marks


def _mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """One to one, and each bit of a value bears on all of the result."""
    for _ in range(2):
        values ^= values >> np.uint64(32)
        values *= _MIX
    return values

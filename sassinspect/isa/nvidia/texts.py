"""The text of each instruction of some functions, at the least cost in nvdisasm's time.

Half of the words in a profile's code repeat another, so each distinct word is disassembled once. What a
function came to is cached under the hash of its code.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

from xxhash import xxh3_128_hexdigest

from sassinspect import cache
from sassinspect.isa.nvidia import nvdisasm
from sassinspect.isa.nvidia.arch import FIRST_WIDE, WORD_BYTES, sm_number
from sassinspect.isa.nvidia.branches import Target, branch_in, rebased

#: The texts of a word that nvdisasm refused, and of a legal one that it passed over.
TEXTLESS = ILLEGAL, UNPRINTED = "", " "
#: Where words that are out of their place lie, so that no branch among them leads below zero.
BASE = 1 << 26

Texts = list[tuple[int, str]]


def texts_of(codes: Sequence[bytes], arch: str) -> list[Texts]:
    """For each function, the offset and the text of each instruction."""
    reader = f"{nvdisasm.target_of(arch)} {nvdisasm.stamp()}"
    keys = [f"{xxh3_128_hexdigest(code)} {reader}" for code in codes]
    known: dict[str, Texts] = {
        key: list(zip(*json.loads(entry), strict=True))
        for key in dict.fromkeys(keys)
        if (entry := cache.load("code", key))
    }
    new = {key: code for key, code in zip(keys, codes, strict=True) if key not in known}
    known.update(zip(new, _disassembled(list(new.values()), arch), strict=True))
    for key in new:
        offsets, lines = list(zip(*known[key], strict=True)) or ((), ())
        if ILLEGAL not in lines:  # how much is lost around such a word depends on its neighbours
            cache.store("code", key, json.dumps([offsets, lines]).encode())
    return [known[key] for key in keys]


def _disassembled(codes: Sequence[bytes], arch: str) -> list[Texts]:
    is_wide = (sm_number(arch) or 0) >= FIRST_WIDE
    step = WORD_BYTES if is_wide else 8
    codes = [code[: len(code) - len(code) % step] for code in codes]
    if not any(codes):
        return [[] for _ in codes]
    if is_wide:
        with suppress(nvdisasm.GaveUpError):
            return _word_by_word(codes, arch)
    starts = list(accumulate(map(len, codes), initial=0))
    found = nvdisasm.disassemble(b"".join(codes), arch, starts)
    results = []
    for start, code in zip(starts, codes, strict=False):
        # A 128-bit word that nvdisasm passed over is still an instruction; a 64-bit one is a control word.
        offsets = [at for at in range(0, len(code), step) if is_wide or start + at in found]
        results.append([(at, rebased(found.get(start + at, UNPRINTED), start)) for at in offsets])
    return results


def _word_by_word(codes: Sequence[bytes], arch: str) -> list[Texts]:
    addresses: dict[bytes, int] = {}
    placed = [
        [
            addresses.setdefault(code[at : at + WORD_BYTES], BASE + len(addresses) * WORD_BYTES)
            for at in range(0, len(code), WORD_BYTES)
        ]
        for code in codes
    ]
    found = nvdisasm.disassemble(b"".join(addresses), arch, base=BASE)
    moving = {address for address, text in found.items() if branch_in(text).target is Target.RELATIVE}
    return [
        [
            (
                at,
                rebased(found[address], address - at) if address in moving else found.get(address, UNPRINTED),
            )
            for at, address in zip(range(0, len(own) * WORD_BYTES, WORD_BYTES), own, strict=True)
        ]
        for own in placed
    ]

"""Holds the groups of words that are taken to share a mnemonic to nvdisasm, on any binary.

    python scripts/check_likeness.py libcublas.so.13 [WORDS]

For each architecture it disassembles up to WORDS distinct words, as evenly from all groups as it can. Then it
does the same with words that differ from those in one bit, which tries what no compiler has written yet.
"""

import sys
from collections import defaultdict

import numpy as np

from sassinspect.isa.nvidia import nvdisasm, text
from sassinspect.isa.nvidia.arch import FIRST_WIDE, WORD_BYTES, sm_number
from sassinspect.isa.nvidia.census.likeness import Likeness, Words, signatures
from sassinspect.isa.nvidia.census.table import ASK, table_for
from sassinspect.isa.nvidia.forms import form_in
from sassinspect.isa.nvidia.texts import BASE
from sassinspect.loading import load

_MOST_READ = 4_000_000  # words of an architecture
_OPERAND_BITS = range(12, 72)
_KIND = np.array([0xFFF, 0xFFF_FF00], np.uint64)  # the opcode, and most modifiers


def signed(words: Words, arch: str) -> Words:
    table = table_for(sm_number(arch))
    opcodes = [None if leaf.startswith(ASK) else form_in(leaf).opcode for leaf in table.leaves]
    likeness = Likeness.of(opcodes, whole_line=False).take(table.leaves_of(words.tobytes()))
    return signatures(words, np.zeros(len(words), np.intp), likeness)


def evenly(words: Words, arch: str, most: int) -> Words:
    """Some of the words that are not alone in their group."""
    words = np.random.default_rng(0).permutation(np.unique(words.view("V16"))).view("<u8").reshape(-1, 2)
    order = (groups := signed(words, arch)).argsort(kind="stable")
    _, firsts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    ranks, is_shared = np.arange(len(order)) - firsts.repeat(sizes), sizes.repeat(sizes) > 1
    return words[order[is_shared][(ranks[is_shared] // 2).argsort(kind="stable")[:most]]]


def flipped(words: Words, arch: str, most: int) -> Words:
    """Some words, and each that differs from one of them in a bit that is taken not to matter."""
    kinds = np.unique((words & _KIND).view("V16"), return_index=True)[1]
    seeds = np.random.default_rng(0).permutation(words[kinds])[: most // len(_OPERAND_BITS)]
    found = [seeds]
    for bit in _OPERAND_BITS:
        changed = seeds.copy()
        changed[:, bit // 64] ^= np.uint64(1 << bit % 64)
        found.append(changed[signed(changed, arch) == signed(seeds, arch)])
    return np.concatenate(found)


def conflicts(words: Words, arch: str) -> list[list[str]]:
    """For each group with several mnemonics, a line with each."""
    groups = signed(words, arch).tolist()
    seen: dict[int, dict[tuple[str, ...], str]] = defaultdict(dict)
    for address, line in nvdisasm.disassemble(words.tobytes(), arch, base=BASE).items():
        if parts := text.split(line):
            seen[groups[(address - BASE) // WORD_BYTES]][parts.opcode, *parts.modifiers] = parts.text
    return [list(lines.values()) for lines in seen.values() if len(lines) > 1]


def main(file: str, most: int = 200_000) -> int:
    by_arch = defaultdict(list)
    for kernel in load([file]).kernels:
        if kernel.has_code and (sm_number(kernel.arch) or 0) >= FIRST_WIDE:
            by_arch[kernel.arch].append(kernel)
    wrong = 0
    for arch, kernels in sorted(by_arch.items()):
        step = sum(kernel.instructions for kernel in kernels) // _MOST_READ + 1
        code = b"".join(kernel.functions[0].body().code for kernel in kernels[::step])
        words = np.frombuffer(code, "<u8").reshape(-1, 2)
        for name, tried in (("real", evenly(words, arch, most)), ("flipped", flipped(words, arch, most))):
            found = conflicts(tried, arch)
            print(f"{arch}: {len(tried):,} {name} words, {len(found)} groups with two mnemonics", flush=True)
            for lines in found[:20]:
                print("   ", " | ".join(lines))
            wrong += len(found)
    return wrong


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(bool(main(sys.argv[1], *map(int, sys.argv[2:3]))))

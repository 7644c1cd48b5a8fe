"""Finds out from nvdisasm which bits of an instruction word decide its form, and how."""

import itertools
import random
import re
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from sassinspect.isa.nvidia import nvdisasm, text
from sassinspect.isa.nvidia.arch import WORD_BYTES
from sassinspect.isa.nvidia.forms import OPERAND_RULES, form_of, opcodes

KEYS = 1 << 13
OTHER = 0x2A  # stands for every value of an operand byte that is not tried by itself

_ALWAYS = 7 << 12 | 0xFC0 << 104  # no guard and no scoreboards
_FREE_BITS = [bit for bit in range(16, 105) if bit != 91]  # neither key, guard nor scheduling
_MODIFIER_BITS = sum(1 << bit for bit in (*range(53, 64), *range(72, 91)))
_GUESSED_BITS = _MODIFIER_BITS >> 63 << 63 | 3 << 70
# Modifiers that chance seldom finds: Turing's matrix layouts, and LDGSTS with a uniform register.
_HINTS = [bits << 64 for bits in (0x0400, 0x5400, 0x1_0400, 0x0390_0D40)]
_NO_CARRIES = 0x078E << 80
# Registers A, B and C are bytes 3, 4 and 8, where 0xFF is RZ. An immediate is bytes 4 to 7.
_OPERAND_VALUES = {3: (0xFF,), 4: (0, 1, 0xFF), 5: (0,), 6: (0,), 7: (0,), 8: (0xFF,)}
_WITNESSES = 10


@dataclass
class Key:
    """What is known so far about the words of one key."""

    seed: int  # a word that nvdisasm prints
    matrix: bool
    mask: int = 0  # the bits that were seen to change the form
    texts: dict[int, str | None] = field(default_factory=dict)  # of every word of `words()`

    def is_operand(self, byte: int) -> bool:
        return not self.matrix and byte in _OPERAND_VALUES and (self.mask >> 8 * byte & 0xFF).bit_count() > 5

    def axes(self) -> dict[int, tuple[int, list[int]]]:
        """For each byte that matters: its mask and the values to try. Modifiers come first."""
        axes = {}
        for byte in (9, 10, 11, 12, 13, 2, 3, 4, 8, 5, 6, 7):
            if self.is_operand(byte):
                axes[byte] = 0xFF, [*_OPERAND_VALUES[byte], OTHER]
            elif mask := self.mask >> 8 * byte & 0xFF:
                axes[byte] = mask, [value for value in range(256) if value & mask == value]
        return axes

    def words(self) -> list[int]:
        """One word for each combination of the axes' values."""
        axes = self.axes()
        rest = self.seed & ~sum(mask << 8 * byte for byte, (mask, _) in axes.items())
        choices = [[value << 8 * byte for value in values] for byte, (_, values) in axes.items()]
        return [rest | sum(choice) for choice in itertools.product(*choices)]


def key_of(word: int) -> int:
    return word & 0xFFF | word >> 79 & 0x1000


def is_matrix(line: str) -> bool:
    return form_of(re.split("[. ]", line)[0], ()).matrix is not None


def is_reserved(line: str) -> bool:
    """nvdisasm prints reserved modifier values as INVALID3 or ???3."""
    return "INVALID" in line


def ask(words: Iterable[int], arch: str) -> dict[int, str | None]:
    """The essence of each legal word; None if nvdisasm accepts it and prints nothing.

    Most words tried are illegal, so they are dropped here and not replaced, as the package's wrapper would.
    """
    program = nvdisasm.find()
    if program is None:
        raise SystemExit("nvdisasm is missing")
    legal = list(dict.fromkeys(words))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "words.bin")
        while legal:
            path.write_bytes(b"".join(word.to_bytes(WORD_BYTES, "little") for word in legal))
            command = [program, "-ndf", "-b", "SM" + arch.removeprefix("sm_"), str(path)]
            done = subprocess.run(command, capture_output=True, encoding="latin-1")
            if done.returncode == 0:
                lines = re.findall(r"/\*([0-9a-f]{4,})\*/ +(.+)", done.stdout)
                printed = {legal[int(at, 16) // WORD_BYTES]: _essence(line) for at, line in lines}
                return {word: printed.get(word) for word in legal}
            illegal = {int(at, 16) // WORD_BYTES for at in re.findall(r"address 0x(\w+)", done.stderr)}
            if not illegal:
                raise SystemExit(f"nvdisasm failed on {arch}: {done.stderr[:500]}")
            legal = [word for index, word in enumerate(legal) if index not in illegal]
    return {}


def essence(opcode: str, modifiers: tuple[str, ...], operand_text: str) -> str:
    """The shortest instruction text that has the same form. The census tables hold these."""
    known = opcodes()
    by_operands = opcode in OPERAND_RULES and OPERAND_RULES[opcode].match(operand_text)
    if by_operands and opcode == "IMAD":
        return form_of(opcode, modifiers, operand_text).name
    if not form_of(opcode, modifiers).matrix:
        modifiers = tuple(modifier for modifier in modifiers if f"{opcode}.{modifier}" in known)
    mnemonic = ".".join((opcode, *modifiers))
    if by_operands:
        return f"{mnemonic} R0" if opcode == "CALL" else f"{mnemonic} R0, RZ, RZ, R0"
    return mnemonic


def _essence(line: str) -> str | None:
    parts = text.split(line.replace("???", "INVALID"))
    return essence(parts.opcode, parts.modifiers, parts.operand_text) if parts else None


def explore(arch: str, expected: set[int]) -> tuple[dict[int, Key], set[int]]:
    """Every key that nvdisasm names, and those that it accepts but never prints.

    The `expected` keys, which other architectures have, are searched for hardest.
    """
    chance = random.Random(0)
    examples, silent = _find_keys(arch, expected, chance)
    keys = {key: Key(next(iter(seen.values())), any(map(is_matrix, seen))) for key, seen in examples.items()}
    witnesses = {key: [*seen.values()][:_WITNESSES] for key, seen in examples.items()}
    for key, seen in examples.items():
        if any(line.startswith(("IMAD", "HFMA2")) for line in seen):
            witnesses[key] += _with_zero_operands(keys[key].seed)

    # A bit may matter only beside others, so flip bits again in each new form until no new bit turns up.
    while witnesses:
        grown = _flip(keys, witnesses, arch)
        texts = ask((word for key in grown for word in keys[key].words()), arch)
        witnesses = {}
        for key in grown:
            keys[key].texts = {word: texts.get(word) for word in keys[key].words()}
            found = [(line, word) for word, line in keys[key].texts.items() if line and not is_reserved(line)]
            chance.shuffle(found)
            if keys[key].mask:
                witnesses[key] = [*dict(found).values()][:_WITNESSES] + [word for _, word in found[:4]]
    return keys, silent


def _find_keys(
    arch: str, expected: set[int], chance: random.Random
) -> tuple[dict[int, dict[str, int]], set[int]]:
    """A word for each text seen under each key. Some keys are legal only with certain modifiers."""

    def plain(key: int) -> int:
        return key & 0xFFF | (key & 0x1000) << 79 | _ALWAYS

    def modifiers(count: int) -> list[int]:
        return [0, *_HINTS, *(chance.getrandbits(91) & _GUESSED_BITS for _ in range(count))]

    texts = ask((plain(key) | bits for key in range(KEYS) for bits in modifiers(15)), arch)
    # Bits 9 to 11 and 91 choose among the operand kinds of one opcode, so a key that is still missing
    # gets more tries if its opcode has turned up, first with the modifiers that were legal there.
    legal: dict[int, list[int]] = {}
    for word in texts:
        legal.setdefault(word & 0x1FF, []).append(word & _GUESSED_BITS)
    named = {key_of(word) for word, line in texts.items() if line and not is_matrix(line)}
    doubtful = [key for key in range(KEYS) if key & 0x1FF in legal and key not in named]
    texts |= ask(
        (plain(key) | bits for key in doubtful for bits in legal[key & 0x1FF][:16] + modifiers(40)), arch
    )

    missing = sorted(expected - {key_of(word) for word, line in texts.items() if line})
    texts |= ask((plain(key) | bits for key in missing for bits in modifiers(100)), arch)

    examples: dict[int, dict[str, int]] = {}
    for word, line in texts.items():
        if line:
            examples.setdefault(key_of(word), {}).setdefault(line, word)
    return examples, {key_of(word) for word in texts} - examples.keys()


def _with_zero_operands(seed: int) -> list[int]:
    """No single flip leads to RZ, so the words that may be moves are built on purpose."""
    seed &= ~(0xFFFF_FFFF_FFFF << 24 | _MODIFIER_BITS)
    combinations = itertools.product((OTHER, 0xFF), (0, 1, OTHER, 0xFF), (OTHER, 0xFF), (0, _NO_CARRIES))
    return [seed | a << 24 | b << 32 | c << 64 | carries for a, b, c, carries in combinations]


def _flip(keys: dict[int, Key], witnesses: dict[int, list[int]], arch: str) -> list[int]:
    """Widens each key's mask by flipping its witnesses' bits. Returns the keys to enumerate again."""
    flips = [0, *(1 << bit for bit in _FREE_BITS)]
    texts = ask((word ^ flip for words in witnesses.values() for word in words for flip in flips), arch)
    grown = []
    for number, words in witnesses.items():
        key = keys[number]
        before = key.mask
        for word in filter(texts.get, words):
            for flip in flips:
                line = texts.get(word ^ flip)
                if line != texts[word] and (line or (key.matrix and flip & _MODIFIER_BITS)):
                    key.mask |= flip
        if key.mask != before or not key.texts:
            grown.append(number)
    return grown

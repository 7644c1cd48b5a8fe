"""Asks nvdisasm about the words that the census tables do not know, and remembers its answers.

Only texts are remembered, never forms, so a change of classification cannot leave a stale answer. There are
no locks: threads or processes that race ask twice and hear the same.
"""

import json

import numpy as np
from numpy.typing import NDArray

from sassinspect import cache
from sassinspect.errors import ToolError
from sassinspect.isa.nvidia import nvdisasm
from sassinspect.isa.nvidia.arch import WORD_BYTES

# Words are alike if they share the key, bits 53-63 and 72-91, and which of their operands are RZ, 0 or 1.
_LOW_MASK = np.uint64(0xFFE0_0000_0000_0FFF)
_HIGH_MASK = np.uint64(0x0FFF_FF00)

# Damaged code has as many groups as words, which must not cost minutes or fill the disk.
_MOST_GROUPS = 50_000

_NOP = bytes.fromhex("1879000000000000 0000000000c00f00")

_answers: dict[str, dict[str, str]] = {}
_refused: set[str] = set()
_failed: set[str] = set()


def has_failed() -> bool:
    """Whether some word has stayed unnamed only because nvdisasm did not answer."""
    return bool(_failed)


def texts_of(words: NDArray[np.uint64], arch: str) -> tuple[list[str], NDArray[np.intp]]:
    """A text for each group of like words, "" where there is none, and each word's group.

    `words` has a row of two halves for each word.
    """
    signatures, first, groups = np.unique(_signatures(words), return_index=True, return_inverse=True)
    examples = {
        signature.tobytes().hex(): words[index].tobytes()
        for signature, index in zip(signatures[:_MOST_GROUPS], first, strict=False)
    }
    answers = _answers_for(examples, arch)
    return [answers.get(group, "") for group in examples] + [""] * (len(first) - len(examples)), groups


def _signatures(words: NDArray[np.uint64]) -> NDArray[np.void]:
    raw = words.view(np.uint8)
    immediate = words.view("<u4")[:, 1]
    operands = [raw[:, 3] == 0xFF, raw[:, 4] == 0xFF, raw[:, 8] == 0xFF, immediate == 0, immediate == 1]
    signatures: NDArray[np.uint64] = words & np.array([_LOW_MASK, _HIGH_MASK])
    signatures.view(np.uint8)[:, 2] = np.packbits(operands, axis=0)[0]
    return signatures.view(f"V{WORD_BYTES}").ravel()


def _answers_for(examples: dict[str, bytes], arch: str) -> dict[str, str]:
    key = f"{arch} {nvdisasm.stamp()}"
    if key in _refused:
        return {}
    if key not in _answers:
        _answers[key] = json.loads(cache.load("words", key) or "{}")
    known = _answers[key]
    # An illegal word says nothing about others in its group, so it is remembered by itself.
    new = {
        group: word for group, word in examples.items() if group not in known and _alone(word) not in known
    }
    if not new:
        return known
    try:
        texts = nvdisasm.disassemble(b"".join(new.values()), arch)
    except ToolError:
        _failed.add(key)
        if not _reads(arch):  # it would say so again for each cubin of a library
            _refused.add(key)
        return known
    for index, (group, word) in enumerate(new.items()):
        if text := texts.get(index * WORD_BYTES):
            known[group] = text
        else:
            known[_alone(word)] = ""
    if len(known) <= _MOST_GROUPS:
        cache.store("words", key, json.dumps(known.copy()).encode())
    return known


def _reads(arch: str) -> bool:
    """Tells an nvdisasm that cannot read this architecture from one that gave up on damaged words."""
    try:
        nvdisasm.disassemble(_NOP, arch)
    except ToolError:
        return False
    return True


def _alone(word: bytes) -> str:
    return f"word {word.hex()}"

"""Turns functions into instructions, from machine code through nvdisasm or from a listing's text."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from sassinspect import processes
from sassinspect.errors import ToolError
from sassinspect.isa.nvidia import nvdisasm, words
from sassinspect.isa.nvidia.arch import FIRST_WIDE, WORD_BYTES, sm_number
from sassinspect.isa.nvidia.branches import rebased
from sassinspect.isa.nvidia.census import census
from sassinspect.isa.nvidia.flow import with_flow
from sassinspect.isa.nvidia.forms import UNKNOWN
from sassinspect.isa.nvidia.parse import parse, parser
from sassinspect.model.code import Body, Function
from sassinspect.model.instruction import Form, Instruction

#: The texts of a word that nvdisasm refused, and of a legal one that it passed over.
_TEXTLESS = _ILLEGAL, _UNPRINTED = "", " "

Texts = list[tuple[int, str]]


def decode(functions: Sequence[Function]) -> list[tuple[Instruction, ...]]:
    bodies = [function.body() for function in functions]
    texts = [list(body.texts or ()) for body in bodies]
    batches = _batches(functions, bodies)
    if batches:
        with processes.pool(min(len(batches), os.cpu_count() or 1)) as pool:
            runs = pool.map(lambda batch: _disassemble(batch[0], [bodies[i] for i in batch[1]]), batches)
            parser()  # builds while nvdisasm starts
            for (_, indices), results in zip(batches, runs, strict=True):
                for index, result in zip(indices, results, strict=True):
                    texts[index] = result
    textless = _textless_forms(functions, bodies, texts)
    return [
        with_flow(list(_instructions(lines, body, function.arch, textless)), body)
        for function, body, lines in zip(functions, bodies, texts, strict=True)
    ]


def _batches(functions: Sequence[Function], bodies: Sequence[Body]) -> list[tuple[str, list[int]]]:
    """Indices of the functions that need nvdisasm, by architecture."""
    by_arch: dict[str, list[int]] = defaultdict(list)
    for index, (function, body) in enumerate(zip(functions, bodies, strict=True)):
        if body.texts is None:
            if body.code is None or function.arch is None:
                raise ToolError(f"{function.name} cannot be decoded: {function.missing or 'it has no code'}")
            by_arch[function.arch].append(index)
    for arch in list(by_arch):
        if f"{arch}a" in by_arch:  # which has all instructions of the plain target
            by_arch[f"{arch}a"] += by_arch.pop(arch)
    return list(by_arch.items())


def _disassemble(arch: str, bodies: Sequence[Body]) -> list[Texts]:
    wide = (sm_number(arch) or 0) >= FIRST_WIDE
    step = WORD_BYTES if wide else 8
    codes = [code[: len(code) - len(code) % step] for body in bodies if (code := body.code) is not None]
    starts = list(accumulate(map(len, codes), initial=0))
    found = nvdisasm.disassemble(b"".join(codes), arch, starts) if any(codes) else {}
    results = []
    for start, code in zip(starts, codes, strict=False):
        # A 128-bit word that nvdisasm passed over is still an instruction; a 64-bit one is a control word.
        offsets = [at for at in range(0, len(code), step) if wide or start + at in found]
        results.append([(at, rebased(found.get(start + at, _UNPRINTED), start)) for at in offsets])
    return results


def _textless_forms(
    functions: Sequence[Function], bodies: Sequence[Body], texts: Sequence[Texts]
) -> dict[tuple[str | None, bytes], Form]:
    """The census's form for each word without a text. It may ask nvdisasm, so all are named at once."""
    unnamed: dict[str, set[bytes]] = defaultdict(set)
    for function, body, lines in zip(functions, bodies, texts, strict=True):
        arch, code = function.arch, body.code
        if body.texts is None and code and arch and (sm_number(arch) or 0) >= FIRST_WIDE:
            unnamed[arch].update(code[at : at + WORD_BYTES] for at, text in lines if text in _TEXTLESS)
    return {
        (arch, word): form
        for arch in unnamed
        if (ordered := sorted(unnamed[arch]))
        for word, form in zip(ordered, census.forms(b"".join(ordered), arch), strict=True)
    }


def _instructions(
    texts: Texts, body: Body, arch: str | None, textless: Mapping[tuple[str | None, bytes], Form]
) -> Iterator[Instruction]:
    scheduled = body.controls if body.code is None else words.controls(body.code, arch)
    for offset, text in texts:
        if text in _TEXTLESS and (
            form := textless.get((arch, word := (body.code or b"")[offset : offset + WORD_BYTES]))
        ):
            # An illegal word keeps the form that it was counted under, but nothing is known of what it does.
            named = UNKNOWN if text == _ILLEGAL else form
            shown = f"{named.name} 0x{int.from_bytes(word, 'little'):032x}"
            yield Instruction(
                offset, shown, None, named.opcode, (), (), form, scheduled[offset], named != UNKNOWN
            )
        else:
            yield parse(text, offset, scheduled.get(offset))

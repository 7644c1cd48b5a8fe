"""Turns functions into instructions, from machine code through nvdisasm or from a listing's text."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from sassinspect import processes, workers
from sassinspect.errors import ToolError
from sassinspect.isa.nvidia import nvdisasm, words
from sassinspect.isa.nvidia.arch import FIRST_WIDE, WORD_BYTES, sm_number
from sassinspect.isa.nvidia.census import census
from sassinspect.isa.nvidia.flow import with_flow
from sassinspect.isa.nvidia.forms import UNKNOWN
from sassinspect.isa.nvidia.texts import ILLEGAL, TEXTLESS, Texts, texts_of
from sassinspect.model.code import Body, Function
from sassinspect.model.instruction import Form, Instruction

_Textless = Mapping[tuple[str | None, bytes], Form]


def decode(functions: Sequence[Function]) -> list[tuple[Instruction, ...]]:
    return [decoder() for decoder in decoders(functions)]


def decoders(
    functions: Sequence[Function], meanwhile: Callable[[], object] = lambda: None
) -> list[Callable[[], tuple[Instruction, ...]]]:
    bodies = [function.body() for function in functions]
    texts = [list(body.texts or ()) for body in bodies]
    batches = _batches(functions, bodies)

    def disassemble(indices: list[int]) -> list[Texts]:
        return texts_of([bodies[index].code or b"" for index in indices], functions[indices[0]].arch or "")

    with processes.pool(workers.cores()) as pool:
        runs = pool.map(disassemble, batches)
        from sassinspect.isa.nvidia.parse import parser

        parser()
        meanwhile()
        for indices, results in zip(batches, runs, strict=True):
            for index, result in zip(indices, results, strict=True):
                texts[index] = result
    textless = _textless_forms(functions, bodies, texts)
    return [
        partial(_decoded, lines, body, function.arch, textless)
        for function, body, lines in zip(functions, bodies, texts, strict=True)
    ]


def _batches(functions: Sequence[Function], bodies: Sequence[Body]) -> list[list[int]]:
    """Indices of the functions that need nvdisasm, by its target."""
    by_target: dict[str, list[int]] = defaultdict(list)
    for index, (function, body) in enumerate(zip(functions, bodies, strict=True)):
        if body.texts is None:
            if body.code is None or function.arch is None:
                raise ToolError(f"{function.name} cannot be decoded: {function.missing or 'it has no code'}")
            by_target[nvdisasm.target_of(function.arch)].append(index)
    return list(by_target.values())


def _textless_forms(
    functions: Sequence[Function], bodies: Sequence[Body], texts: Sequence[Texts]
) -> _Textless:
    """The census's form for each word without a text. It may ask nvdisasm, so all are named at once."""
    unnamed: dict[str, set[bytes]] = defaultdict(set)
    for function, body, lines in zip(functions, bodies, texts, strict=True):
        arch, code = function.arch, body.code
        if body.texts is None and code and arch and (sm_number(arch) or 0) >= FIRST_WIDE:
            unnamed[arch].update(code[at : at + WORD_BYTES] for at, text in lines if text in TEXTLESS)
    return {
        (arch, word): form
        for arch in unnamed
        if (ordered := sorted(unnamed[arch]))
        for word, form in zip(ordered, census.forms(b"".join(ordered), arch), strict=True)
    }


def _decoded(texts: Texts, body: Body, arch: str | None, textless: _Textless) -> tuple[Instruction, ...]:
    return with_flow(list(_instructions(texts, body, arch, textless)), body)


def _instructions(texts: Texts, body: Body, arch: str | None, textless: _Textless) -> Iterator[Instruction]:
    from sassinspect.isa.nvidia.parse import parse

    scheduled = body.controls if body.code is None else words.controls(body.code, arch)
    for offset, text in texts:
        if text in TEXTLESS and (
            form := textless.get((arch, word := (body.code or b"")[offset : offset + WORD_BYTES]))
        ):
            # An illegal word keeps the form that it was counted under, but nothing is known of what it does.
            named = UNKNOWN if text == ILLEGAL else form
            shown = f"{named.name} 0x{int.from_bytes(word, 'little'):032x}"
            yield Instruction(
                offset, shown, None, named.opcode, (), (), form, scheduled[offset], named != UNKNOWN
            )
        else:
            yield parse(text, offset, scheduled.get(offset))

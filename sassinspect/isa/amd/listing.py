"""Writes decoded functions as assembly, with each instruction's offset in a comment."""

import re
from collections.abc import Iterator, Mapping, Sequence

from sassinspect.isa.amd.decode import label
from sassinspect.isa.amd.targets import FAMILY
from sassinspect.model.code import Code, Function
from sassinspect.model.instruction import Instruction

_NOT_IN_SYMBOL = re.compile(r"[^\w.$]", re.ASCII)
_NOT_IN_PATH = re.compile(r'[\x00-\x1f\x7f-\x9f"]')
_TEXT_COLUMNS = 72


def listing(codes: Sequence[Code], decoded: Mapping[Function, Sequence[Instruction]]) -> Iterator[str]:
    """The lines for kernels of one code object, and for what they call."""
    functions = list(dict.fromkeys(function for code in codes for function in code.functions))
    target = "" if functions[0].arch == FAMILY else functions[0].arch
    yield f'\t.amdgcn_target "amdgcn-amd-amdhsa--{target}"'
    if any(code.may_hide_matrix for code in codes):
        yield "; Stands for code that a call may reach, and that may not be listed here."
        yield "\t.type\tunresolved_callee,@function"
    files: dict[str, int] = {}
    for function in functions:
        name = _symbol(function.name)
        yield from ("", "\t.text", f"\t.type\t{name},@function", f"{name}:")
        yield from _lines(function, decoded[function], files)
        yield f"\t.size\t{name}, .-{name}"
        if function.is_kernel:
            yield from (f"\t.amdhsa_kernel {name}", "\t.end_amdhsa_kernel")


def _symbol(name: str) -> str:
    return _NOT_IN_SYMBOL.sub("_", name)


def _lines(function: Function, instructions: Sequence[Instruction], files: dict[str, int]) -> Iterator[str]:
    places = function.body().source_lines()
    targets = {target for instruction in instructions for target in instruction.targets}
    remaining = iter(instructions)
    for instruction in remaining:
        offset, text = instruction.offset, instruction.text
        if text.startswith("v_dual_") and (partner := next(remaining, None)):
            text += f" :: {partner.text}"
        if offset in targets:
            yield f"{label(offset)}:"
        if place := places.get(offset):
            if place.file not in files:
                files[place.file] = len(files) + 1
                yield f'\t.file\t{files[place.file]} "{_NOT_IN_PATH.sub("_", place.file)}"'
            yield f"\t.loc\t{files[place.file]} {place.line}"
        callee = f" calls {_symbol(instruction.callee)}" if instruction.callee else ""
        yield f"\t{text if text.isprintable() else ascii(text):<{_TEXT_COLUMNS}} ; +{offset:#06x}{callee}"

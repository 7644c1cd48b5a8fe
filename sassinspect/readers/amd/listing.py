"""Reads AMD GPU code as text: a compiler's assembly, or what `llvm-objdump -d` prints."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from sassinspect.errors import InputError
from sassinspect.isa.amd.forms import form_of
from sassinspect.isa.amd.targets import TARGET, target_or_family
from sassinspect.model.arch import Arch
from sassinspect.model.code import Code
from sassinspect.model.instruction import Class
from sassinspect.model.program import Program
from sassinspect.readers.amd import disassembly
from sassinspect.readers.amd.assembly import Assembly
from sassinspect.readers.amd.draft import Draft
from sassinspect.readers.amd.functions import Module, codes_of
from sassinspect.readers.io.source import Request, Source
from sassinspect.readers.text import encoding

_OBJDUMP_HEADER = re.compile(r"\sfile format elf64-amdgpu", re.IGNORECASE)
_TARGET_DIRECTIVE = re.compile(r"^[ \t]*\.amdgcn_target\s", re.MULTILINE)
_STATEMENT = re.compile(r"^[ \t]*((?:[sv]|ds|global|buffer|flat)_\w+)[ \t]+[vsa][\d\[].*", re.MULTILINE)
#: Only a triple counts as naming the target. The rest of a file's name is a hint.
_TRIPLE = re.compile(rf"amdgcn-amd-\w+--?({TARGET.pattern})")
_BUNDLE_MARK = re.compile(r"# __CLANG_OFFLOAD_BUNDLE____(START|END)__ (\S+)")
_NAMES_SHOWN = 3


def recognises(data: memoryview) -> bool:
    text = encoding.head(data)
    return bool(_TARGET_DIRECTIVE.search(text) or _OBJDUMP_HEADER.search(text) or _first_statement(text))


def _first_statement(text: str) -> str | None:
    known = (each for each in _STATEMENT.finditer(text) if form_of(each[1]).class_ is not Class.UNKNOWN)
    return next((each[0] for each in known), None)


def read(source: Source, request: Request) -> Program:
    text = encoding.head(source.data)
    statement = _first_statement(text)
    disassembled = disassembly.is_instruction(statement) if statement else not _TARGET_DIRECTIVE.search(text)
    lines = encoding.lines(source.data)
    modules = _disassembled(lines, request) if disassembled else _assembled(lines, source, request)
    codes: list[Code] = []
    skipped: dict[Arch, None] = {}
    for drafts, module in modules:
        if request.wants(module.arch):
            codes += codes_of(drafts, module)
            for draft in [each for each in drafts if each.texts and each.is_cut_short()][:_NAMES_SHOWN]:
                request.warn(source, f"the listing of {draft.name} stops before the function ends")
        elif drafts:
            skipped[module.arch] = None
    if not codes and not skipped:
        hint = (
            "make it with `llvm-objdump -d`"
            if disassembled
            else "it was compiled from a file without kernels"
        )
        raise InputError(f"the listing has no instructions: {hint}")
    return Program(source.name, "listing", tuple(codes), skipped=tuple(skipped))


def _module(drafts: list[Draft], arch: Arch, undefined: Iterable[str] = ()) -> tuple[list[Draft], Module]:
    names = {(draft.section, draft.address): draft.name for draft in drafts}
    return drafts, Module(arch, None, names, undefined=set(undefined).difference(names.values()))


def _disassembled(lines: Iterable[str], request: Request) -> Iterator[tuple[list[Draft], Module]]:
    """llvm-objdump starts each file with a header."""
    current = (0, "")

    def file_of(line: str) -> tuple[int, str]:
        nonlocal current
        if "file format" in line:
            current = (current[0] + 1, line)
        return current

    for (_, header), group in groupby(lines, file_of):
        if not header or _OBJDUMP_HEADER.search(header):
            arch = Arch(found[1]) if (found := _TRIPLE.search(header)) else target_or_family(request.arch)
            yield _module(list(disassembly.drafts(group)), arch)


def _assembled(
    lines: Iterable[str], source: Source, request: Request
) -> Iterator[tuple[list[Draft], Module]]:
    """A build for several targets puts their texts, and the host's, in one file."""
    assemblies = [Assembly(target_or_family(request.arch))]
    for_host = False
    for line in lines:
        if line.startswith("# __") and (mark := _BUNDLE_MARK.match(line)):
            for_host = mark[1] == "START" and "amdgcn" not in mark[2]
        elif ".amdgcn_target" in line and _TARGET_DIRECTIVE.match(line):
            assemblies.append(
                Assembly(Arch(found[0]) if (found := TARGET.search(line)) else assemblies[0].arch)
            )
        elif not for_host:
            assemblies[-1].add(line)
    if directive := next(filter(None, (each.unexpanded for each in assemblies)), None):
        request.warn(
            source, f"{directive} is not expanded, so counts may be off: assemble it and read the result"
        )
    for assembly in assemblies:
        assembly.finish()
        yield _module(assembly.drafts, assembly.arch, assembly.declared)

"""Lists the kernels of a PTX module. They have no machine code until the driver compiles them."""

import re

from sassinspect.model.arch import Arch
from sassinspect.model.code import Body, Code, Function, Gap
from sassinspect.model.program import Program
from sassinspect.readers.io.source import Request, Source

_HEAD_BYTES = 1 << 14
_HEAD = re.compile(rb"(?:\s++|//[^\n]*+|/\*.*?\*/)*+\.version\s+\d+\.\d+", re.DOTALL)
_TARGET = re.compile(rb"\.target\s+(?:sm|compute)_(\d+[af]?)")
_COMMENT = re.compile(rb"//[^\n]*")
_ENTRY = re.compile(rb"\.entry\s+([\w$%]+)")
_FUNC = re.compile(rb"\.func\s")
# Looks behind the literal, so that the search runs at the speed of a search for the literal alone.
_MMA = re.compile(rb"mma(?:(?<=\smma)|(?<=[;{]mma)|(?<=wmma\.mma)|(?<=tcgen05\.mma)|(?<=wgmma\.mma)_async)\.")


def recognises(data: memoryview) -> bool:
    return bool(_HEAD.match(data[:_HEAD_BYTES]))


def target(data: memoryview) -> Arch | None:
    match = _TARGET.search(data)
    return Arch(f"sm_{match[1].decode()}") if match else None


def read(source: Source, request: Request) -> Program:
    arch = target(source.data)
    if arch and not request.wants(arch):
        return Program(source.name, "PTX", skipped=(arch,))
    return Program(source.name, "PTX", tuple(codes(source.data, arch, None)))


def codes(data: memoryview, arch: Arch | None, origin: str | None) -> list[Code]:
    text = _COMMENT.sub(b"", data)
    entries = list(_ENTRY.finditer(text))
    found = {}
    for entry, end in zip(entries, [*(entry.start() for entry in entries[1:]), len(text)], strict=False):
        helper = _FUNC.search(text, entry.end(), end)
        has_mma = _MMA.search(text, entry.end(), helper.start() if helper else end)
        missing = (
            f"it is PTX only{', with mma instructions' if has_mma else ''}, compiled when the program runs"
        )
        name = entry[1].decode()
        found[name] = Code(
            Function(name, arch, None, Body, origin, is_kernel=True, missing=missing),
            known_gaps=frozenset({Gap.PTX_ONLY}),
        )
    return list(found.values())

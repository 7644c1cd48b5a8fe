"""Reads what cuobjdump and nvdisasm print, and what Triton, CUDA.jl and Compiler Explorer make of that."""

import re

from sassinspect.errors import InputError
from sassinspect.isa.nvidia.forms import opcodes
from sassinspect.isa.nvidia.text import split
from sassinspect.model.program import Program
from sassinspect.phrases import counted
from sassinspect.readers.io.source import Request, Source
from sassinspect.readers.listing import lines
from sassinspect.readers.listing.scan import Scan
from sassinspect.readers.text import encoding

_HEADER = re.compile(r"\n[ \t]*(?:code for sm_\d|Fatbin \w+ code:|\.headerflags\s|\.elftype\s)")
_REGISTER = re.compile(r"[A-Z\d] +U?[RP](?:\d+|Z|T),")


def recognises(data: memoryview) -> bool:
    text = encoding.head(data)
    if _HEADER.search("\n" + text):
        return True
    for line in text.split("\n"):
        found = lines.statement(line.strip()) if len(line) < 1000 and _REGISTER.search(line) else None
        if found and (parts := split(found.text)) and parts.opcode in opcodes():
            return True
    return False


def read(source: Source, request: Request) -> Program:
    scan = Scan(encoding.utf8(source.data), request)
    scan.read()
    if not scan.skipped and not any(code.function.census for code in scan.codes):
        if scan.saw_ptx:
            raise InputError(
                "the listing has no SASS: its binary holds PTX only, compiled when the program runs"
            )
        raise InputError("the listing has headers but no instructions; make it with `cuobjdump -sass`")
    scan.leftovers.report(source, request)
    for fault, names in scan.partial.items():
        others = f", like that of {counted(len(names) - 1, 'other function')}" if names[1:] else ""
        request.warn(source, f"the listing of {names[0]} {fault}{others}")
    built = [arch.gpu for arch in (*scan.skipped, *(code.function.arch for code in scan.codes)) if arch]
    newest = max(filter(request.wants, scan.ptx_targets), default=None)
    if newest and built and newest.gpu > max(built):
        request.warn(
            source,
            f"its binary also has PTX for {newest}, which is newer than this code: give the binary itself",
        )
    return Program(source.name, "listing", tuple(scan.codes), skipped=tuple(scan.skipped))

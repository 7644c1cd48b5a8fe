"""Lists the kernels of a PTX module. They have no machine code until the driver compiles them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from sassinspect.model.arch import Arch
from sassinspect.model.code import Body, Code, Function, Gap
from sassinspect.model.program import Program
from sassinspect.readers.io.source import Request, Source

_HEAD_BYTES = 1 << 14
_HEAD = re.compile(rb"(?:\s++|//[^\n]*+|/\*.*?\*/)*+\.version\s+\d+\.\d+", re.DOTALL)
_TARGET = re.compile(rb"\.target\s+(?:sm|compute)_(\d+[af]?)")
_COMMENT = re.compile(rb"//[^\n]*")
_ROUTINE = re.compile(rb"\.(?:(?P<entry>entry)|func(?:\s*+\([^()]*+\))?)\s++(?P<name>[\w$%]+)")
_CALL = re.compile(rb"call(?:\.uni)?\s++(?:\([^()]*+\)\s*+,\s*+)?([\w$%]+)")
_DEEPEST_CALL = 16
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
    return codes_of(kernels(data), arch, origin)


def kernels(data: memoryview) -> dict[str, bool]:
    """Whether each kernel has mma instructions, with the functions that it calls."""
    text = _COMMENT.sub(b"", data)
    heads = list(_ROUTINE.finditer(text))
    ends = [*(head.start() for head in heads[1:]), len(text)]
    bodies = [(head, text[head.end() : end]) for head, end in zip(heads, ends, strict=False)]
    helpers = _helpers_with_mma([(head["name"], body) for head, body in bodies if not head["entry"]])
    return {head["name"].decode(): _reaches_mma(body, helpers) for head, body in bodies if head["entry"]}


def codes_of(found: Mapping[str, bool], arch: Arch | None, origin: str | None) -> list[Code]:
    def code(name: str, has_mma: bool) -> Code:
        missing = f"it is PTX only{', with mma instructions' * has_mma}, compiled when the program runs"
        function = Function(name, arch, None, Body, origin, is_kernel=True, missing=missing)
        return Code(function, known_gaps=frozenset({Gap.PTX_ONLY}), ptx_has_mma=has_mma)

    return [code(*each) for each in found.items()]


def _helpers_with_mma(helpers: list[tuple[bytes, bytes]]) -> set[bytes]:
    names: set[bytes] = set()
    for _ in range(_DEEPEST_CALL):
        more = {name for name, body in helpers if name not in names and _reaches_mma(body, names)}
        if not more:
            break
        names |= more
    return names


def _reaches_mma(body: bytes, helpers: set[bytes]) -> bool:
    """A call through a register may reach any helper."""
    callees = _CALL.findall(body) if helpers else ()
    return bool(_MMA.search(body)) or any(name in helpers or name.startswith(b"%") for name in callees)


def newest_builds(compiled: Iterable[Code], ptx: Iterable[Code]) -> dict[str, Code]:
    """For each kernel of `ptx` that was compiled too, its code for the newest GPU."""
    names = {code.function.name for code in ptx}
    namesakes = [code for code in compiled if code.function.name in names] if names else []
    return {code.function.name: code for code in sorted(namesakes, key=_gpu)}


def unless_compiled(ptx: Iterable[Code], newest: Mapping[str, Code]) -> Iterator[Code]:
    """The kernels that some GPU would run as PTX, since it is newer than any of their cubins."""
    for code in ptx:
        built = newest.get(code.function.name)
        if built is None:
            yield code
        elif _gpu(code) > _gpu(built):
            code = replace(code, older_build=built)
            missing = (
                f"it is PTX for a newer GPU than its {built.function.arch} cubin, compiled when the program "
                f"runs; {'like' if code.agrees_with_older_build else 'unlike'} the cubin, it has "
                f"{'mma instructions' if code.ptx_has_mma else 'no mma instruction'}"
            )
            yield replace(code, function=replace(code.function, missing=missing))


def _gpu(code: Code) -> Arch:
    return (code.function.arch or Arch()).gpu

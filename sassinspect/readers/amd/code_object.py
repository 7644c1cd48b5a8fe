"""Reads a code object (.hsaco, .co): symbols and metadata from its ELF tables, code through llvm-objdump."""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from sassinspect.errors import ToolError
from sassinspect.isa.amd.targets import FAMILY, MACHINE, TARGET, major_version, target_numbered
from sassinspect.model.arch import Arch
from sassinspect.model.code import Body, Code, Function
from sassinspect.model.program import Image, Program
from sassinspect.readers.amd.draft import RESOURCE_KEYS, Draft, Resources, Symbol, Symbols
from sassinspect.readers.binary.payload import Payload
from sassinspect.readers.elf import elf
from sassinspect.readers.io.checked import DamageError, checked_slice, checked_unpack
from sassinspect.readers.io.source import Request, Source

_NOTE = struct.Struct("<III")  # sizes of the owner's name and of the content, and the type
_METADATA_NOTE = 32
_OLD_KERNEL = 10  # a symbol type of code objects before version 3
_EXECUTABLE = 4
_TARGET_BITS = 0xFF
_BYTES_UNASKED = 32 << 20
_MOST_UNUSED_SOURCES = 2
_DESCRIPTOR = ".kd"


def recognises(data: memoryview) -> bool:
    return elf.machine(data) == MACHINE


def read(source: Source, request: Request) -> Program:
    found = CodeObject(source.data)
    if not request.wants(found.arch):
        return Program(source.name, "code object", skipped=(found.arch,))
    codes = found.codes()
    for reason in {code.function.missing for code in codes if code.function.missing}:
        request.warn(source, reason)
    return Program(source.name, "code object", tuple(codes), images=(found.image(lambda: source.data),))


def payload(data: memoryview, origin: str) -> Payload:
    found = CodeObject(data)
    return Payload("code object", origin, found.arch, len(found.data), found.data)


def why_deferred(payloads: Iterable[Payload]) -> str | None:
    """A large library has the same kernels for each of many targets, and each takes a disassembler's time."""
    objects = [each for each in payloads if each.kind == "code object"]
    archs = sorted({each.arch for each in objects}, key=lambda arch: (len(arch), arch))
    if len(archs) < 2 or sum(each.size for each in objects) <= _BYTES_UNASKED:
        return None
    return f"so much code is read for one target at a time: give -k, or --arch with one of {', '.join(archs)}"


class CodeObject:
    """One code object at the start of `data`."""

    def __init__(self, data: memoryview, origin: str | None = None) -> None:
        self._elf = elf.Elf(data)
        self.data = checked_slice(data, 0, self._elf.extent(), "the code object")
        self._origin = origin
        self._metadata = _metadata(self._elf.content_named(".note"))
        stated = TARGET.search(str(self._metadata.get("amdhsa.target")))
        self.arch = target_numbered(self._elf.header.flags & _TARGET_BITS) or (
            Arch(stated[0]) if stated else FAMILY
        )

    def image(self, load: Callable[[], memoryview]) -> Image:
        names = tuple(symbol.name for symbol in self._symbols()[0].values())
        return Image(self._origin, self.arch, names, load)

    def codes(self, unread: str | None = None) -> list[Code]:
        """Where the code cannot be read, or `unread` says why it is not, kernels still have their names."""
        symbols, undefined = self._symbols()
        listed = self._metadata.get("amdhsa.kernels")
        kernels = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
        resources = {str(each.get(".name")): _resources(each) for each in kernels}
        if not symbols:
            return []
        if not unread:
            wave64 = {str(each.get(".wavefront_size")) for each in kernels} == {"64"}
            try:
                return self._disassembled(symbols, undefined, resources, wave64=wave64)
            except ToolError as error:
                unread = str(error)
        return [
            Code(Function(name, self.arch, None, Body, self._origin, None, True, *facts, missing=unread))
            for name, _, is_kernel in symbols.values()
            for facts in [resources.get(name, Resources())]
            if is_kernel
        ]

    def _disassembled(
        self, symbols: Symbols, undefined: list[str], resources: Mapping[str, Resources], *, wave64: bool
    ) -> list[Code]:
        from sassinspect.isa.amd.objdump import disassemble, with_unused_source_cleared
        from sassinspect.readers.amd.disassembly import drafts
        from sassinspect.readers.amd.functions import Module, codes_of

        is_rdna = major_version(self.arch) >= 10
        has_lines = self._elf.find(".debug_line") is not None
        names = {place: symbol.name for place, symbol in symbols.items()}
        module = Module(self.arch, self._origin, names, self._pointers(), undefined)
        undecoded: list[int] = []

        def read(data: memoryview) -> Iterator[Draft]:
            lines = disassemble(data, self.arch, source_lines=has_lines, wave64=wave64 and is_rdna)
            for draft in drafts(lines, symbols):
                draft.resources = resources.get(draft.name, draft.resources)
                if is_rdna and (words := [at for at, text in draft.texts if text.startswith(".long")]):
                    section = self._elf.sections[self._elf.find(draft.section) or 0]
                    start = draft.address - int(section["address"]) + int(section["offset"])
                    undecoded.extend(start + at for at in words)
                yield draft

        data = self.data
        codes = codes_of(read(data), module)
        for _ in range(_MOST_UNUSED_SOURCES):
            if (cleared := with_unused_source_cleared(data, undecoded)) is None:
                break
            undecoded.clear()
            codes = codes_of(read(data := cleared), module)
        return codes

    def _symbols(self) -> tuple[Symbols, list[str]]:
        """The functions that it has, and the symbols that it leaves to the linker."""
        tables = self._elf if len(self._elf.symbols) else elf.Elf(self.data, dynamic=True)
        names = [tables.symbol_name(index) for index in range(len(tables.symbols))]
        sections = tables.symbol_sections.tolist()
        rows = tables.symbols[["info", "value", "size"]].tolist()
        described = {name.removesuffix(_DESCRIPTOR) for name in names if name.endswith(_DESCRIPTOR)}
        symbols = {}
        for name, section, (info, address, size) in zip(names, sections, rows, strict=True):
            is_kernel = name in described or info & 0xF == _OLD_KERNEL
            if section > 0 and (is_kernel or info & 0xF == elf.SYMBOL_FUNCTION):
                place = (tables.name(section), address)
                if int(tables.sections["flags"][section]) & _EXECUTABLE and (
                    is_kernel or place not in symbols
                ):
                    symbols[place] = Symbol(name, size, is_kernel)
        return symbols, [name for name, section in zip(names, sections, strict=True) if name and section == 0]

    def _pointers(self) -> dict[int, str]:
        tables = elf.Elf(self.data, dynamic=True)
        return {each.offset: tables.symbol_name(each.symbol) for each in tables.relocations(0) if each.symbol}


def _resources(kernel: Mapping[str, object]) -> Resources:
    return Resources(*(value if isinstance(value := kernel.get(key), int) else None for key in RESOURCE_KEYS))


def _metadata(notes: memoryview) -> dict[str, Any]:
    """It only adds to what the symbols say, so a damaged note is passed over. A linker may leave several."""
    from msgspec import DecodeError, msgpack

    merged: dict[str, Any] = {}
    try:
        for content in _metadata_notes(notes):
            for key, value in msgpack.decode(content).items():
                merged[key] = merged[key] + value if key == "amdhsa.kernels" and key in merged else value
    except (DamageError, ValueError, TypeError, AttributeError, DecodeError, RecursionError):
        pass
    return merged


def _metadata_notes(notes: memoryview) -> Iterator[memoryview]:
    at = 0
    while at < len(notes):
        name_size, size, kind = checked_unpack(_NOTE, notes, at, "a note")
        at += _NOTE.size + (name_size + 3) // 4 * 4
        if kind == _METADATA_NOTE:
            yield checked_slice(notes, at, size, "a note")
        at += (size + 3) // 4 * 4

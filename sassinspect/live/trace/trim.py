"""Cuts a cubin down to some of its kernels. Their code, attributes and source lines stay as they were.

Sections and symbols keep their numbers, so nothing that refers to one has to be rewritten: those of the
other kernels become empty entries. The result is for disassemblers, and no driver would load it.
"""

import struct
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from sassinspect.readers.elf import elf
from sassinspect.readers.elf.cubin import Cubin
from sassinspect.readers.elf.cubin_tables import CubinTables
from sassinspect.readers.io.checked import DamageError

_SYMTAB, _RELA, _REL = 2, 4, 9
_INFO_IS_SECTION = 0x40
_WITHOUT_CONTENT = (8, 0x70000007, 0x70000009, 0x7000000A, 0x70000015)  # NOBITS, and CUDA's kinds of it
#: They describe every function, and nothing here reads them. Mercury is a second form of the code.
_UNNEEDED = (".debug_frame", ".nv.merc.", ".nv.capmerc.", ".nv.callgraph")
_HEADER_BYTES, _ALIGNMENT = 64, 128


def with_only(kernels: Collection[str], data: bytes) -> bytes:
    """The whole cubin if the smaller one would not give the same code."""
    try:
        tables = CubinTables(memoryview(data))
        others = [at for at, name in tables.names.items() if tables.is_kernel.get(at) and name not in kernels]
        if not others or data[4] != 2:  # 64 bits
            return data
        smaller = _without(tables, others)
        return smaller if _facts(smaller, kernels) == _facts(data, kernels) else data
    except DamageError:
        return data


def _facts(data: bytes, kernels: Collection[str]) -> list[object]:
    cubin = Cubin(memoryview(data))
    facts: list[object] = [cubin.arch]
    for code in filter(None, map(cubin.code, kernels)):
        facts.append(code.gaps)
        for each in code.functions:
            body = each.body()
            facts += (each.name, each.registers, each.stack_bytes, each.shared_bytes, each.constants_hash)
            facts += (body.code, body.subroutines, body.relocations, body.jump_tables)
    return facts


def _without(tables: CubinTables, texts: list[int]) -> bytes:
    file = tables.elf
    sections, symbols = file.sections.copy(), file.symbols.copy()
    names = [file.name(index) for index in range(len(sections))]
    gone = _dropped(file, names, texts, {tables.names[index] for index in texts})
    homes = file.symbol_sections
    lost = (homes > 0) & (homes < len(gone)) & gone[np.clip(homes, 0, len(gone) - 1)]

    table = int(np.argmax(sections["type"] == _SYMTAB))
    names_table = file.header.names_section if file.header.names_section != 0xFFFF else sections["link"][0]
    strings = {int(names_table): bytearray(1), int(sections["link"][table]): bytearray(1)}

    def named(name: str, index: int) -> int:
        strings[index] += name.encode() + b"\0"
        return len(strings[index]) - len(name.encode()) - 1

    for index in np.flatnonzero(~lost)[1:].tolist():
        symbols["name"][index] = named(file.symbol_name(index), int(sections["link"][table]))
    symbols[lost] = 0
    kept = np.flatnonzero(~gone)[1:].tolist()
    for index in kept:
        sections["name"][index] = named(names[index], int(names_table))
    sections[gone] = 0

    result = bytearray(file.data[:_HEADER_BYTES])
    for index in kept:
        result += bytes(-len(result) % _ALIGNMENT)
        sections["offset"][index] = len(result)
        if (kind := sections["type"][index]) not in _WITHOUT_CONTENT:
            content = (
                symbols.tobytes() if index == table else strings.get(index) or bytes(file.content(index))
            )
            if kind in (_REL, _RELA) or names[index] == ".nv.info":
                content = _about_kept(content, kind, lost)
            sections["size"][index] = len(content)
            result += content
    result += bytes(-len(result) % _ALIGNMENT)
    struct.pack_into("<QQ", result, 32, 0, len(result))  # no segments, and the section table
    struct.pack_into("<H", result, 56, 0)
    return bytes(result) + sections.tobytes()


def _dropped(file: elf.Elf, names: list[str], texts: list[int], kernels: set[str]) -> NDArray[np.bool_]:
    """Which sections go: the kernels' own, such as .nv.info.NAME, and the relocations of all those."""
    sections = file.sections
    gone = np.array([name.startswith(_UNNEEDED) or name.rpartition(".")[2] in kernels for name in names])
    gone[texts] = True
    refers = np.isin(sections["type"], (_REL, _RELA)) | (sections["flags"] & _INFO_IS_SECTION != 0)
    refers &= (sections["info"] < len(gone)) & ~np.char.startswith(names, ".text.")
    gone[refers] |= gone[sections["info"][refers]]
    gone[0] = False
    return gone


def _about_kept(content: bytes | bytearray, kind: int, lost: NDArray[np.bool_]) -> bytes:
    """The relocations, or the attributes of `.nv.info`, without those of the lost symbols."""
    size, symbol_at = {_REL: (16, 3), _RELA: (24, 3)}.get(kind, (12, 1))
    if len(content) % size:
        return bytes(content)
    records = np.frombuffer(content, "<u4").reshape(-1, size // 4)
    if size == 12 and not (records[:, 0] & 0xFFFF00FF == 0x00080004).all():  # a symbol and a number each
        return bytes(content)
    return records[~np.isin(records[:, symbol_at], np.flatnonzero(lost))].tobytes()

"""Reads `.debug_line`, in DWARF 2 to 4, into the source line of each code offset."""

import contextlib
import re
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sassinspect.readers.elf.elf import Elf
from sassinspect.readers.io.checked import DamageError, checked_slice, checked_unpack

_UNIT = struct.Struct("<IHI")  # length, version, length of the rest of the header
_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z]:")
_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _CONST_ADD_PC, _FIXED_ADVANCE_PC = (
    0,
    1,
    2,
    3,
    4,
    8,
    9,
)
_END_SEQUENCE, _SET_ADDRESS, _DEFINE_FILE = 1, 2, 3


class _Row(NamedTuple):
    anchor: int  # where in `.debug_line` the last address was set; a relocation there names the function
    address: int  # the value stored there
    advance: int  # bytes of code since
    file: str
    line: int


class _Cursor:
    """Raises IndexError or ValueError past the end."""

    def __init__(self, data: bytes, at: int) -> None:
        self.data = data
        self.at = at

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

    def take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size : self.at]

    def number(self, *, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (1 << shift + 7) if signed and byte & 0x40 else value
        raise ValueError("a number of more than 64 bits")

    def text(self) -> str:
        return self.take(self.data.index(0, self.at) + 1 - self.at)[:-1].decode("utf-8", "replace")

    def file(self, folders: list[str]) -> str | None:
        if not (name := self.text()):
            return None
        folder = folders[self.number()]
        self.number(), self.number()  # time and size
        return name if not folder or _ABSOLUTE.match(name) else f"{folder.rstrip('/')}/{name}"


def rows_by_section(elf: Elf, address_of: Callable[[int], int]) -> dict[int, dict[int, tuple[str, int]]]:
    """File and line by offset, for each code section. `address_of` says where a section was loaded.

    Lines only decorate a listing, so a damaged table gives the rows before the damage.
    """
    found: dict[int, dict[int, tuple[str, int]]] = {}
    with contextlib.suppress(DamageError, IndexError, ValueError, ZeroDivisionError):
        if (index := elf.find(".debug_line")) is None:
            return found
        relocations = {relocation.offset: relocation for relocation in elf.relocations(index)}
        anchor, section, start, size = None, 0, 0, 0
        for row in _rows(elf.content(index)):
            if row.anchor != anchor:
                if (relocation := relocations.get(row.anchor)) is None:
                    continue
                anchor, section = row.anchor, int(elf.symbol_sections[relocation.symbol])
                loaded, size = address_of(section), int(elf.sections["size"][section])
                value = int(elf.symbols["value"][relocation.symbol])
                if relocation.addend is None and 0 < loaded <= row.address:  # the driver has applied it
                    start = row.address
                else:
                    start = value + (row.address if relocation.addend is None else relocation.addend)
                start -= loaded if start >= loaded else 0
            if 0 <= start + row.advance < size:
                found.setdefault(section, {})[start + row.advance] = (row.file, row.line)
    return found


def _rows(data: memoryview) -> Iterator[_Row]:
    at = 0
    while at < len(data):
        length, version, header_length = checked_unpack(_UNIT, data, at, "a line table")
        unit = bytes(checked_slice(data, at, 4 + length, "a line table"))
        if 2 <= version <= 4:
            yield from _unit_rows(_Cursor(unit, _UNIT.size), at, version, _UNIT.size + header_length)
        at += len(unit)


def _unit_rows(cursor: _Cursor, unit_at: int, version: int, program_at: int) -> Iterator[_Row]:
    step = cursor.byte()
    cursor.take(2 if version >= 4 else 1)  # operations for each instruction, and the default of `is_stmt`
    line_base = int.from_bytes(cursor.take(1), signed=True)
    line_range, first_special = cursor.byte(), cursor.byte()
    operand_counts = cursor.take(first_special - 1)
    folders = ["", *iter(cursor.text, "")]
    files = [None, *iter(lambda: cursor.file(folders), None)]
    cursor.at = program_at

    anchor, address, advance, file, line = -1, 0, 0, 1, 1
    while cursor.at < len(cursor.data):
        opcode = cursor.byte()
        if opcode >= first_special:
            steps, lines = divmod(opcode - first_special, line_range)
            advance += steps * step
            line += line_base + lines
        elif opcode == _EXTENDED:
            size = cursor.number()
            extended = _Cursor(cursor.take(size), 0)
            kind = extended.byte()
            if kind == _END_SEQUENCE:
                anchor, address, advance, file, line = -1, 0, 0, 1, 1
            elif kind == _SET_ADDRESS:
                anchor, advance = unit_at + cursor.at - size + 1, 0
                address = int.from_bytes(extended.data[1:], "little")
            elif kind == _DEFINE_FILE:
                files.append(extended.file(folders))
        elif opcode == _ADVANCE_PC:
            advance += cursor.number() * step
        elif opcode == _ADVANCE_LINE:
            line += cursor.number(signed=True)
        elif opcode == _SET_FILE:
            file = cursor.number()
        elif opcode == _CONST_ADD_PC:
            advance += (255 - first_special) // line_range * step
        elif opcode == _FIXED_ADVANCE_PC:
            advance += int.from_bytes(cursor.take(2), "little")
        else:
            for _ in range(operand_counts[opcode - 1]):
                cursor.number()
        if (opcode >= first_special or opcode == _COPY) and file < len(files) and (name := files[file]):
            yield _Row(anchor, address, advance, name, line)

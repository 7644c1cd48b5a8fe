"""The section, symbol and relocation tables of a little-endian ELF file, as checked numpy arrays."""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassinspect.limits import MAX_SECTIONS
from sassinspect.readers.io.checked import DamageError, checked_slice, checked_unpack

MAGIC = b"\x7fELF"
SYMBOL_FUNCTION = 2

_SYMTAB, _RELA, _NOBITS, _REL, _DYNSYM, _SYMTAB_SHNDX = 2, 4, 8, 9, 11, 18
_RESERVED_INDEX, _EXTENDED_INDEX = 0xFF00, 0xFFFF
_MOST_SHARING = 16

Table = NDArray[np.void]


class _Layout(NamedTuple):
    header: struct.Struct
    section: np.dtype[np.void]
    symbol: np.dtype[np.void]
    rel: np.dtype[np.void]
    rela: np.dtype[np.void]
    symbol_shift: int  # of a relocation's `info`


def _record(names: str, formats: str) -> np.dtype[np.void]:
    return np.dtype([(name, "<" + code) for name, code in zip(names.split(), formats.split(), strict=True)])


_SECTION_FIELDS = "name type flags address offset size link info alignment entry_size"
_LAYOUTS = {
    1: _Layout(
        struct.Struct("<7xBB7xHH4x4xIII2xHHHHH"),
        _record(_SECTION_FIELDS, "u4 u4 u4 u4 u4 u4 u4 u4 u4 u4"),
        _record("name value size info other section", "u4 u4 u4 u1 u1 u2"),
        _record("offset info", "u4 u4"),
        _record("offset info addend", "u4 u4 i4"),
        8,
    ),
    2: _Layout(
        struct.Struct("<7xBB7xHH4x8xQQI2xHHHHH"),
        _record(_SECTION_FIELDS, "u4 u4 u8 u8 u8 u8 u4 u4 u8 u8"),
        _record("name info other section value size", "u4 u1 u1 u2 u8 u8"),
        _record("offset info", "u8 u8"),
        _record("offset info addend", "u8 u8 i8"),
        32,
    ),
}


class Header(NamedTuple):
    os_abi: int
    abi_version: int
    type: int
    machine: int
    segments_at: int
    sections_at: int
    flags: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_section: int


class Relocation(NamedTuple):
    offset: int
    symbol: int
    type: int
    addend: int | None  # None where it is stored at `offset`


def machine(data: memoryview) -> int | None:
    """The `e_machine` of a little-endian ELF file; None for anything else."""
    if len(data) < 20 or data[:4] != MAGIC or data[4] not in _LAYOUTS or data[5] != 1:
        return None
    return data[18] | data[19] << 8


def header(data: memoryview) -> Header:
    if machine(data) is None:
        raise DamageError("the ELF header is cut off or damaged")
    return Header(*checked_unpack(_LAYOUTS[data[4]].header, data, 0, "the ELF header"))


class Strings:
    """A table of zero-terminated names."""

    def __init__(self, data: memoryview) -> None:
        self._table = bytes(data)
        self._known: dict[int, str] = {}
        # Names may share their ends, but a table of few bytes must not spell gigabytes.
        self._allowance = _MOST_SHARING * len(data)

    def __getitem__(self, offset: int) -> str:
        name = self._known.get(offset)
        if name is None:
            end = self._table.find(0, offset)
            if end < 0:
                raise DamageError("a name lies outside its ELF string table (damaged)")
            self._allowance -= end - offset
            if self._allowance < 0:
                raise DamageError("the names in an ELF string table overlap (damaged)")
            name = self._known[offset] = self._table[offset:end].decode("utf-8", "replace")
        return name

    def heads(self, offsets: NDArray[np.uint32]) -> NDArray[np.uint64]:
        """The first eight bytes at each offset, as a number."""
        windows = np.ndarray((len(self._table) + 1,), "<u8", self._table + bytes(8), strides=(1,))
        return windows[np.minimum(offsets, len(self._table))]


def _start_with(heads: NDArray[np.uint64], start: bytes) -> NDArray[np.bool_]:
    mask = np.uint64((1 << 8 * len(start)) - 1)
    fits: NDArray[np.bool_] = heads & mask == np.uint64(int.from_bytes(start, "little"))
    return fits


class Elf:
    """One ELF image at the start of `data`, which may go on after it.

    With `dynamic`, its symbols are the loader's, which a stripped file keeps.
    """

    def __init__(self, data: memoryview, *, dynamic: bool = False) -> None:
        self.data = data
        self._symbol_table = _DYNSYM if dynamic else _SYMTAB
        self.header = header(data)
        self._layout = _LAYOUTS[data[4]]
        self.sections = self._section_table()
        self._offsets, self._sizes = self.sections["offset"], self.sections["size"]
        names = self.header.names_section
        if names == _EXTENDED_INDEX and len(self.sections):
            names = int(self.sections["link"][0])
        self._names = Strings(self.content(names) if len(self.sections) else data[:0])

    def _section_table(self) -> Table:
        at, count, record = self.header.sections_at, self.header.section_count, self._layout.section
        if at == 0:
            return np.empty(0, record)
        if self.header.section_size != record.itemsize:
            raise DamageError("the ELF header is damaged")
        what = "the ELF section table"
        if count == 0:  # too many for the header, so the first section holds the count
            count = int(np.frombuffer(checked_slice(self.data, at, record.itemsize, what), record)["size"][0])
        table = checked_slice(self.data, at, count * record.itemsize, what)
        if count > MAX_SECTIONS:
            raise DamageError(f"it has {count:,} ELF sections, above the limit of {MAX_SECTIONS:,}")
        return np.frombuffer(table, record)

    def _check(self, index: int) -> None:
        if not 0 <= index < len(self.sections):
            raise DamageError(f"ELF section {index} is referred to but does not exist (damaged)")

    def name(self, index: int) -> str:
        self._check(index)
        return self._names[int(self.sections["name"][index])]

    @cached_property
    def _name_heads(self) -> NDArray[np.uint64]:
        return self._names.heads(self.sections["name"])

    def _named_like(self, prefix: str) -> Iterator[tuple[int, str]]:
        """Index and name of the sections whose first 16 bytes fit. A cubin may have thousands more."""
        start = prefix.encode()
        (indices,) = _start_with(self._name_heads, start[:8]).nonzero()
        if len(start) > 8 and len(indices):
            indices = indices[_start_with(self._names.heads(self.sections["name"][indices] + 8), start[8:16])]
        names = list(map(self._names.__getitem__, self.sections["name"][indices].tolist()))
        if sum(map(len, names)) > len(self.data):  # many sections under one long name
            raise DamageError("the names of its ELF sections overlap (damaged)")
        return zip(indices.tolist(), names, strict=True)

    def starting_with(self, prefix: str) -> dict[int, str]:
        """The rest of the name of each section whose name starts so, by index."""
        skip = len(prefix)
        return {index: name[skip:] for index, name in self._named_like(prefix) if name.startswith(prefix)}

    def find(self, name: str) -> int | None:
        return next((index for index, other in self._named_like(name) if other == name), None)

    def content(self, index: int) -> memoryview:
        self._check(index)
        return checked_slice(self.data, int(self._offsets[index]), int(self._sizes[index]), "an ELF section")

    def contents(self, indices: list[int]) -> list[memoryview]:
        """The contents of many sections, which together cannot be larger than the file."""
        data, offsets, sizes = self.data, self._offsets[indices].tolist(), self._sizes[indices].tolist()
        views = [data[offset : offset + size] for offset, size in zip(offsets, sizes, strict=True)]
        if not sum(map(len, views)) == sum(sizes) <= len(data) or max(offsets, default=0) > len(data):
            raise DamageError("an ELF section runs past the end of the data (cut off or damaged)")
        return views

    def content_named(self, name: str) -> memoryview:
        """A section's content. Empty if there is no such section."""
        index = self.find(name)
        return self.data[:0] if index is None else self.content(index)

    def stored(self) -> NDArray[np.bool_]:
        """Which sections take room in the file."""
        kinds = self.sections["type"]
        stored: NDArray[np.bool_] = (kinds != _NOBITS) & (kinds != 0)
        return stored

    def extent(self, stored: NDArray[np.bool_] | None = None) -> int:
        """Where the image ends. Its tables may lie before or after its sections."""
        head = self.header
        sections = self.sections[self.stored() if stored is None else stored]
        ends = [
            head.sections_at + self.sections.nbytes,
            head.segments_at + head.segment_count * head.segment_size,
            *map(sum, sections[["offset", "size"]].tolist()),
        ]
        return int(max(self._layout.header.size, *ends))

    def _table(self, index: int, record: np.dtype[np.void]) -> Table:
        content = self.content(index)
        return np.frombuffer(content, record, len(content) // record.itemsize)

    def _first_of_type(self, kind: int) -> int | None:
        found = np.flatnonzero(self.sections["type"] == kind)
        return int(found[0]) if len(found) else None

    @cached_property
    def symbols(self) -> Table:
        index = self._first_of_type(self._symbol_table)
        return np.empty(0, self._layout.symbol) if index is None else self._table(index, self._layout.symbol)

    @cached_property
    def symbol_sections(self) -> NDArray[np.int64]:
        """The section of each symbol: 0 if it is undefined, -1 if it is absolute or common."""
        short = self.symbols["section"].astype(np.int64)
        sections = np.where(short >= _RESERVED_INDEX, -1, short)
        extended = short == _EXTENDED_INDEX
        if extended.any() and (index := self._first_of_type(_SYMTAB_SHNDX)) is not None:
            wide = checked_slice(self.content(index), 0, 4 * len(short), "the ELF symbol index table")
            sections[extended] = np.frombuffer(wide, "<u4")[extended]
        return sections

    @cached_property
    def _symbol_names(self) -> Strings:
        table = self._first_of_type(self._symbol_table) or 0
        return Strings(self.content(int(self.sections["link"][table])))

    def symbol_name(self, index: int) -> str:
        if not 0 <= index < len(self.symbols):
            raise DamageError(f"ELF symbol {index} is referred to but does not exist (damaged)")
        return self._symbol_names[int(self.symbols["name"][index])]

    @cached_property
    def relocation_tables(self) -> dict[int, list[int]]:
        """The tables that are not empty, by the section that they apply to."""
        kinds = self.sections["type"]
        indices = np.flatnonzero(((kinds == _REL) | (kinds == _RELA)) & (self._sizes > 0))
        tables: dict[int, list[int]] = {}
        for index, target in zip(indices.tolist(), self.sections["info"][indices].tolist(), strict=True):
            tables.setdefault(target, []).append(index)
        return tables

    def relocations(self, section: int, naming: NDArray[np.bool_] | None = None) -> list[Relocation]:
        """Those that apply to a section, or only those `naming` some symbols. Each one's symbol exists."""
        found = []
        shift = self._layout.symbol_shift
        for index in self.relocation_tables.get(section, ()):
            record = self._layout.rela if self.sections["type"][index] == _RELA else self._layout.rel
            table = self._table(index, record)
            symbols = (table["info"] >> shift).astype(np.intp)
            if symbols.max(initial=-1) >= len(self.symbols):
                raise DamageError("an ELF relocation names a symbol that does not exist (damaged)")
            for offset, info, *addend in (table if naming is None else table[naming[symbols]]).tolist():
                kind = info & ((1 << shift) - 1)
                found.append(Relocation(offset, info >> shift, kind, addend[0] if addend else None))
        return found

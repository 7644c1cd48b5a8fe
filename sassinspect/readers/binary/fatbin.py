"""The fatbin container: one compilation's cubins, PTX and LTO IR, each of which may be compressed."""

import struct
from collections.abc import Callable, Iterator
from typing import Literal

from sassinspect.model.arch import Arch
from sassinspect.readers.binary.payload import Payload, from_lz4, from_zstd
from sassinspect.readers.io.checked import DamageError, checked_slice, checked_unpack

#: The magic number, version 1 and a header of 16 bytes.
MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)

_HEADER = struct.Struct("<8xQ")
_ENTRY = struct.Struct("<H2xIQI8xI8xQ")  # kind, header size, padded size, compressed size, SM, flags
_FULL_SIZE = struct.Struct("<56xQ")
_KINDS: dict[int, Literal["cubin", "ptx", "lto"]] = {1: "ptx", 2: "cubin", 8: "lto"}
_LZ4, _ZSTD, _SPECIFIC, _FAMILY = 0x2000, 0x8000, 0x100000, 0x200000


def extent(data: memoryview) -> int:
    """The size that the fatbin at the start of `data` claims, if its first entry looks like one; else 0."""
    if len(data) < _HEADER.size + _ENTRY.size:
        return 0
    size: int = _HEADER.unpack_from(data)[0]
    _, header_size, padded_size, *_ = _ENTRY.unpack_from(data, _HEADER.size)
    return _HEADER.size + size if _ENTRY.size <= header_size <= size - padded_size else 0


def payloads(data: memoryview, origin: str, warn: Callable[[str], None]) -> list[Payload]:
    """The entries of a fatbin. Damage is a warning, and leaves the entries before it."""
    found: list[Payload] = []
    try:
        for payload in _entries(data, origin, warn):
            found.append(payload)
    except DamageError as error:
        warn(f"{origin}: {error}")
    built = {payload.arch.gpu for payload in found if payload.kind == "cubin"}
    return [
        payload._replace(compiled=True) if payload.kind != "cubin" and payload.arch.gpu in built else payload
        for payload in found
    ]


def _entries(data: memoryview, origin: str, warn: Callable[[str], None]) -> Iterator[Payload]:
    at, end, number = _HEADER.size, extent(data), 0
    while at < end:
        number += 1
        what = f"entry {number}"
        kind, header_size, padded_size, packed_size, sm, flags = checked_unpack(_ENTRY, data, at, what)
        if header_size < _ENTRY.size:
            raise DamageError(f"the header of {what} is damaged")
        header = checked_slice(data, at, header_size, what)
        stored = checked_slice(data, at + header_size, padded_size, what)
        at += header_size + padded_size
        if kind not in _KINDS:
            warn(f"{origin}: {what} is of a kind that is not known ({kind}), and is left out")
            continue
        arch = Arch(f"sm_{sm}{'a' if flags & _SPECIFIC else 'f' if flags & _FAMILY else ''}")
        if flags & (_LZ4 | _ZSTD):
            (size,) = checked_unpack(_FULL_SIZE, header, 0, what)
            decompress = from_zstd if flags & _ZSTD else from_lz4
            yield Payload(_KINDS[kind], f"{origin}, {what}", arch, size, stored[:packed_size], decompress)
        else:
            yield Payload(_KINDS[kind], f"{origin}, {what}", arch, len(stored), stored)

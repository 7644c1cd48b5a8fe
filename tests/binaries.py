"""Builds containers around the cubins in corpora/, byte by byte from the formats' layouts."""

import io
import struct
import zipfile

import lz4.block
import zstandard

from sassinspect.model.arch import Arch
from sassinspect.readers.binary import binary
from sassinspect.readers.io.source import Request, Source
from tests.paths import CORPORA

PTX, CUBIN = 1, 2
LZ4, ZSTD, SPECIFIC = 0x2000, 0x8000, 0x100000


def cubin(name):
    return (CORPORA / "cubins" / f"{name}.cubin").read_bytes()


def entry(content, sm, *, kind=CUBIN, flags=0, claimed=None):
    stored = content
    if flags & LZ4:
        stored = lz4.block.compress(content, store_size=False)
    elif flags & ZSTD:
        stored = zstandard.compress(content)
    padded = stored + bytes(-len(stored) % 8)
    sizes = (len(stored), claimed or len(content)) if flags & (LZ4 | ZSTD) else (0, 0)
    return (
        struct.pack("<HHIQI8xI8xQ8xQ", kind, 0x101, 64, len(padded), sizes[0], sm, flags, sizes[1]) + padded
    )


def fatbin(*entries):
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, sum(map(len, entries))) + b"".join(entries)


def host(sections, *, bits=64):
    """A shared library with these data sections."""
    header = struct.Struct("<16sHHIQQQIHHHHHH" if bits == 64 else "<16sHHIIIIIHHHHHH")
    row = struct.Struct("<IIQQQQIIQQ" if bits == 64 else "<10I")
    names = b"\0" + b"".join(name.encode() + b"\0" for name in [*sections, ".shstrtab"])
    rows, body = [bytes(row.size)], b""
    for name, content in {**sections, ".shstrtab": names}.items():
        kind = 3 if name == ".shstrtab" else 1
        name_at = names.index(b"\0" + name.encode() + b"\0") + 1
        rows.append(row.pack(name_at, kind, 2, 0, header.size + len(body), len(content), 0, 0, 1, 0))
        body += content
    ident = b"\x7fELF" + bytes([bits // 32, 1, 1])
    table = (row.size, len(rows), len(rows) - 1)
    start = header.pack(ident, 3, 62, 1, 0, 0, header.size + len(body), 0, header.size, 0, 0, *table)
    return start + body + b"".join(rows)


def static_library(members):
    """In GNU's dialect, with every name in the table of long names."""

    def member(name, content):
        return f"{name:<48}{len(content):<10}`\n".encode() + content + b"\n" * (len(content) % 2)

    names = "".join(f"{name}/\n" for name in members)
    parts = [member(f"/{names.index(name)}", content) for name, content in members.items()]
    return b"!<arch>\n" + member("/", bytes(4)) + member("//", names.encode()) + b"".join(parts)


def wheel(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def engine(*parts):
    body = b"\0\0\0".join(parts)
    return struct.pack("<4s4xQQ4B4x", b"ftrt", 2, 32 + len(body), 10, 7, 0, 23) + body


def read(data, arch=None):
    """The program and the warnings."""
    request = Request(Arch.typed(arch))
    assert binary.recognises(memoryview(data))
    return binary.read(Source("input", memoryview(data)), request), request.warnings

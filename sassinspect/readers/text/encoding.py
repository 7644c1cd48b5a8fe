"""Turns text as people save it (a BOM, UTF-16, any line ends, terminal colours) into plain UTF-8 lines."""

import codecs
import re
from collections.abc import Iterator

from sassinspect.limits import MAX_DOCUMENT_BYTES, MAX_LINE_CHARACTERS
from sassinspect.readers.io import pages
from sassinspect.readers.io.checked import DamageError
from sassinspect.readers.io.spool import spooled

_HEAD_BYTES = 1 << 20  # a profiled program may print this much above the table
_CHUNK_BYTES = 1 << 20
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_LINE_END = re.compile(r"(?<!\r)\r*+\n|\r")
_NEEDS_REWRITING = re.compile(rb"\r[^\n]|\x1b\[|\xc2\xa0")


def head(data: memoryview) -> str:
    """The start of a text, for recognising its format. Empty if the data is not text."""
    codec = _codec(data)
    if "\0" in str(data[:1024], codec, "replace"):
        return ""
    return _plain(str(data[:_HEAD_BYTES], codec, "replace"))


def lines(data: memoryview) -> Iterator[str]:
    """Each line without its end, in constant memory."""
    for chunk in _chunks(data):
        yield from chunk.removesuffix("\n").split("\n")


def check_line(characters: int) -> None:
    if characters > MAX_LINE_CHARACTERS:
        raise DamageError(f"it has a line longer than the limit of {MAX_LINE_CHARACTERS:,} characters")


def whole(data: memoryview) -> str:
    """All of the text, for a format that cannot be read line by line."""
    if len(data) > MAX_DOCUMENT_BYTES:
        raise DamageError(f"it is larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB for its format")
    return _plain(str(data, _codec(data), "replace"))


def utf8(data: memoryview) -> memoryview:
    """The text as UTF-8 whose lines end in LF or CRLF: the same bytes, or else a mapped temporary file."""
    if _codec(data) == "utf-8" and not _NEEDS_REWRITING.search(data[:_HEAD_BYTES]):
        return data
    return spooled(chunk.encode() for chunk in _chunks(data))


def _codec(data: memoryview) -> str:
    start = bytes(data[:4096])
    for bom, codec in _BOMS:
        if start.startswith(bom):
            return codec
    for codec, high_bytes in (("utf-16-le", start[1::2]), ("utf-16-be", start[::2])):
        if high_bytes.count(0) > 0.8 * len(high_bytes):
            return codec
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return "cp1252"  # what Windows programs write unless told otherwise
    return "utf-8"


def _chunks(data: memoryview) -> Iterator[str]:
    """Plain text in pieces that end where lines do."""
    decoder = codecs.getincrementaldecoder(_codec(data))("replace")
    pending: list[str] = []
    for start in range(0, len(data), _CHUNK_BYTES):
        end = min(start + _CHUNK_BYTES, len(data))
        text = decoder.decode(bytes(data[start:end]), final=end == len(data))
        pages.release(data)
        cut = (text.rfind("\n") + 1) or (text.rstrip("\r").rfind("\r") + 1)
        check_line(sum(map(len, pending)) + (text.find("\n") if cut else len(text)))
        if cut:
            yield _plain("".join([*pending, text[:cut]]))
            pending.clear()
        pending.append(text[cut:])
    if rest := "".join(pending):
        yield _plain(rest)


def _plain(text: str) -> str:
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    if "\r" in text:
        text = _LINE_END.sub("\n", text)
    return text.replace("\ufeff", "").replace("\xa0", " ")

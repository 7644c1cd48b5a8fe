"""Runs a text reader on a string, on bytes or on a file."""

from pathlib import Path

from sassinspect.model.arch import Arch
from sassinspect.readers.io.source import Request, Source
from tests.paths import CORPORA

LISTINGS = CORPORA / "listings"


def read_text(reader, content, arch=None):
    """The program and the warnings. The reader must also recognise the content."""
    if isinstance(content, Path):
        content = content.read_bytes()
    data = memoryview(content.encode() if isinstance(content, str) else content)
    assert reader.recognises(data)
    request = Request(Arch.typed(arch))
    return reader.read(Source("input", data), request), request.warnings


RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a bom": lambda text: text.encode("utf-16-be"),
    "no last line end": lambda text: text.rstrip().encode(),
    "output above": lambda text: ('Running "test, größe 5\nPASSED\n' + text).encode("cp1252"),
    "no-break spaces": lambda text: text.replace("  ", " \xa0").encode(),
}

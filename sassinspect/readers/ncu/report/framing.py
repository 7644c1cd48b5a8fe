"""Cuts a report into its records.

After the magic number every message follows its u32 length: a file header, then blocks. A block is a header
and, by the header's counts, its sources, kernel results, ranges, command lists and graphs.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Literal, NamedTuple

from sassinspect.readers.io import pages
from sassinspect.readers.io.checked import DamageError
from sassinspect.readers.ncu.report import MAGIC, schema

KNOWN_VERSION = 7
BLOCKS_KEPT_MAPPED = 256
_LENGTH = struct.Struct("<I")

RecordKind = Literal["source", "kernel", "range", "graph"]


class CutOffError(DamageError):
    """The file ends inside a record, as it does when the profiler is killed."""


class Record(NamedTuple):
    kind: RecordKind
    process: int
    data: memoryview
    end: int  # its end in the file


class Frames:
    """Iterates over a report's records. `names` holds the metric names that its blocks declare."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._at = len(MAGIC)
        self.version: int = schema.parse("FileHeader", self._next()).version
        self.names = self._all_names()

    def _all_names(self) -> list[str]:
        """A result may use a name that only a later block declares."""
        first = self._at
        names: list[str] = []
        with suppress(DamageError):  # the records will meet it again, and say what was lost
            for number in count(1):
                header = schema.parse("BlockHeader", self._next())
                names += map(schema.text, header.strings.values)
                self._at += header.payload_size
                if number % BLOCKS_KEPT_MAPPED == 0:
                    pages.release(self._data)
        self._at = first
        return names

    def __iter__(self) -> Iterator[Record]:
        default = 0  # the process of a block that names none
        while self._at < len(self._data):
            header = schema.parse("BlockHeader", self._next())
            default = default or header.process.id
            process = header.process.id or default
            end = self._at + header.payload_size
            counts: tuple[tuple[RecordKind, int], ...] = (
                ("source", header.sources),
                ("kernel", header.kernels),
                ("range", header.ranges),
                ("range", header.command_lists),
                ("graph", header.graphs),
            )
            for kind, records in counts:
                for _ in range(records):
                    record = self._next(limit=end)
                    yield Record(kind, process, record, self._at)
            # A later release may append kinds of records that we do not know.
            if end > len(self._data):
                raise CutOffError("the report is cut off")
            self._at = end

    def _next(self, limit: int | None = None) -> memoryview:
        start = self._at + _LENGTH.size
        if start > len(self._data):
            raise CutOffError("the report is cut off")
        end = start + _LENGTH.unpack_from(self._data, self._at)[0]
        if end == start or (limit is not None and end > limit):
            raise DamageError(f"the report is damaged at byte {self._at:,}")
        if end > len(self._data):
            raise CutOffError("the report is cut off")
        self._at = end
        return self._data[start:end]

"""The tagged values in which TensorRT serializes an engine. NVIDIA does not document them.

A value follows a u16 tag of 0x8000 plus its type, and a u16 version. Type 1 is an array: its items' tag and
version, a u64 count, and the items without tags. Types above 12 open a record, which the complement of the
tag may close. Weights lie between the values, with no tag.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from sassinspect.readers.io import pages

DATA_TYPE, RUNNER = 0x0E, 0x0F  # records that have kept their numbers from TensorRT 8.4 to 10.15

_ARRAY, _CHARACTER = 1, 12
_FORMATS = dict(zip(range(2, 13), "BbhHIiqQ?fc", strict=True))
_SCALARS = {kind: struct.Struct(f"<{letter}") for kind, letter in _FORMATS.items()}
_TAG, _ARRAY_HEAD = struct.Struct("<HH"), struct.Struct("<2xHHQ")
_OPEN, _MOST_TYPES, _MOST_VERSIONS = 0x8000, 0x200, 8
_LONGEST_LIST = 1 << 16
_TEXT_TAG = struct.pack("<HHH", _OPEN | _ARRAY, _OPEN | _CHARACTER, 1)
_RUNNER_TAG = struct.pack("<HHHH", _OPEN | RUNNER, 1, _OPEN | 7, 1)
_END = 0x8B8D8B8F


class Text(NamedTuple):
    content: memoryview

    def __str__(self) -> str:
        return str(self.content, "utf-8", "replace")


class Closed(NamedTuple):
    record: int


class Value(NamedTuple):
    at: int
    record: int | None  # that was opened right before it
    content: int | float | tuple[int, ...] | Text | memoryview | Closed


def values(data: memoryview, at: int) -> Iterator[Value]:
    """The values up to the mark that ends an engine. After what has no tag, it goes on at the next text."""
    record, needles = None, [_TEXT_TAG]
    while at + _ARRAY_HEAD.size <= len(data):
        tag, version = _TAG.unpack_from(data, at)
        kind, start = tag - _OPEN, at
        if kind == _ARRAY and (array := _array(data, at)):
            content, at = array
            if content is not None:
                yield Value(start, record, content)
                needles = [_TEXT_TAG, _RUNNER_TAG]  # the weights are behind us, and each needle costs a pass
        elif kind in _SCALARS and version == 1:
            (number,) = _SCALARS[kind].unpack_from(data, at + _TAG.size)
            if number == _END:
                return
            at += _TAG.size + _SCALARS[kind].size
            yield Value(start, record, number)
        elif _CHARACTER < kind < _MOST_TYPES and 0 < version < _MOST_VERSIONS:
            record, at = kind, at + _TAG.size
            continue
        elif _CHARACTER < ~kind < _MOST_TYPES:
            at += 2
            yield Value(start, None, Closed(~kind))
        else:
            at = pages.find(data, needles, at + 1, len(data)) or len(data)
        record = None


def _array(data: memoryview, at: int) -> tuple[tuple[int, ...] | Text | memoryview | None, int] | None:
    """An array's content and its end. Records follow as values of their own, so theirs has no content."""
    tag, version, count = _ARRAY_HEAD.unpack_from(data, at)
    kind, at = tag - _OPEN, at + _ARRAY_HEAD.size
    if not (0 < kind < _MOST_TYPES and 0 < version < _MOST_VERSIONS):
        return None
    if kind not in _SCALARS:
        return None, at
    end = at + count * _SCALARS[kind].size
    if end > len(data):
        return None
    if _SCALARS[kind].size == 1 or count > _LONGEST_LIST:
        return Text(data[at:end]) if kind == _CHARACTER else data[at:end], end
    return struct.unpack_from(f"<{count}{_FORMATS[kind]}", data, at), end

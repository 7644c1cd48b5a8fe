"""The one way that readers take bytes out of a file: every length and offset is checked first."""

import struct
from typing import Any

from sassinspect.errors import InputError


class DamageError(InputError):
    """Bytes are not what their format promises. The message is the cause; `read` adds the file's name."""


class NotOursError(InputError):
    """A file that may be sound, but holds nothing to read. A search of a folder passes over it."""


class NoDeviceCodeError(NotOursError):
    """A sound binary without GPU code."""


class OpaqueError(InputError):
    """A file whose content is out of reach, such as an archive. Only its name tells whether it matters."""


class UnreadProfileError(InputError):
    """A profile in a format that is not read. Its profiler may have left one beside it that is."""


def checked_slice(data: memoryview, offset: int, size: int, what: str) -> memoryview:
    if offset < 0 or size < 0 or offset + size > len(data):
        raise DamageError(f"{what} runs past the end of the data (cut off or damaged)")
    return data[offset : offset + size]


def checked_unpack(layout: struct.Struct, data: memoryview, offset: int, what: str) -> tuple[Any, ...]:
    return layout.unpack(checked_slice(data, offset, layout.size, what))

"""Turns records into JSON and back, for the cache. Unpacking imports nothing and calls no constructor.

A record is made of numbers, texts, the built-in containers, and this package's named tuples and enums.
"""

import dataclasses
import json
import marshal
import sys
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache
from typing import Any

from xxhash import xxh3_128_hexdigest

_SCALARS = frozenset({str, int, float, bool, type(None)})
_CONTAINERS: dict[str, type] = {kind.__name__: kind for kind in (tuple, list, set, frozenset)}


class NotARecordError(TypeError):
    """A value holds something that is not plain data."""


def packed(record: object) -> bytes:
    return json.dumps(_plain(record, _refuse), separators=(",", ":")).encode()


def unpacked(content: bytes) -> Any:
    return _restored(json.loads(content))


def digest(value: object, called: Callable[[Any], object]) -> str:
    """A hash of all that a value holds, also in dataclasses and arrays. `called` stands in for the rest."""

    def other(part: Any) -> object:
        if isinstance(part, bytes) or hasattr(part, "__array_interface__"):
            return xxh3_128_hexdigest(part if isinstance(part, bytes) else part.tobytes())
        if dataclasses.is_dataclass(part) and not callable(part):
            return _plain([getattr(part, field.name) for field in dataclasses.fields(part)], other)
        return _plain(called(part), other)

    # This version of the format does not depend on which objects are shared. It is never read back.
    plain: Any = _plain(value, other)
    return xxh3_128_hexdigest(marshal.dumps(plain, 2))


def _refuse(value: object) -> object:
    raise NotARecordError(type(value).__qualname__)


def _plain(value: Any, other: Callable[[Any], object]) -> object:
    """A scalar stays. Anything else becomes a list that starts with the name of its type."""
    kind: type = type(value)
    if kind in _SCALARS:
        return value
    if kind is tuple and _SCALARS.issuperset(map(type, value)):
        return ["tuple", *value]
    if isinstance(value, Mapping):
        return ["dict", _plain(tuple(value), other), _plain(tuple(value.values()), other)]
    if (name := _name_of(kind)) is None:
        is_number = kind.__module__ == "numpy" and not value.shape
        return value.item() if is_number else other(value)
    if isinstance(value, Enum):
        return [name, value.name]
    if isinstance(value, str):
        return [name, str(value)]
    items = [each if type(each) in _SCALARS else _plain(each, other) for each in value]
    return [name, *(sorted(items, key=repr) if kind in (set, frozenset) else items)]


@cache
def _name_of(kind: type) -> str | None:
    if kind in _CONTAINERS.values():
        return kind.__name__
    name = f"{kind.__module__}:{kind.__qualname__}"
    return name if _type_named(name) is kind else None


@cache
def _type_named(name: str) -> Any:
    module, _, own = name.partition(":")
    kind = (
        getattr(sys.modules.get(module), "__dict__", {}).get(own)
        if module.startswith("sassinspect.")
        else None
    )
    return kind if isinstance(kind, type) and issubclass(kind, tuple | str | Enum) else None


def _restored(plain: Any) -> Any:
    if type(plain) is not list:
        return plain
    name, *items = [_restored(each) if type(each) is list else each for each in plain]
    if name in _CONTAINERS:
        return _CONTAINERS[name](items)
    if name == "dict":
        return dict(zip(*items, strict=True))
    if (kind := _type_named(name)) is None:
        raise NotARecordError(name)
    if issubclass(kind, Enum):
        return kind[items[0]]
    return str.__new__(kind, items[0]) if issubclass(kind, str) else tuple.__new__(kind, items)

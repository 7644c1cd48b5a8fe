"""What the readers of traces share in making a million launches, each of which must be small."""

import re
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, TypeVar

from sassinspect.model.launch import Launch
from sassinspect.phrases import counted
from sassinspect.readers.io.source import Request, Source

Value = TypeVar("Value")

#: For the `metrics` and `rounded` of all launches, in place of two dicts each.
NOTHING: Mapping[str, Any] = MappingProxyType({})

_RELEASE = re.compile(r"\d{1,6}(?:\.\d{1,6})*", re.ASCII)


class _Seen(dict[Any, Any]):
    def __missing__(self, value: Any) -> Any:
        self[value] = value
        return value


def shared() -> Callable[[Value], Value]:
    """A function that gives one object for all equal values."""
    return _Seen().__getitem__


def warn_of_untimed(launches: Sequence[Launch], source: Source, request: Request) -> None:
    if untimed := sum(launch.duration_ns is None for launch in launches):
        request.warn(source, f"the time is not known for {counted(untimed, 'launch')} of {len(launches):,}")


def release_of(version: str) -> tuple[int, ...]:
    """(2, 11, 0) for "2.11.0+cu130"."""
    found = _RELEASE.match(version)
    return tuple(map(int, found[0].split("."))) if found else ()


def amount(value: object) -> float | None:
    """A number from a file if it is one that a GPU or a launch can have."""
    return value if isinstance(value, int | float) and 0 < value < 1e19 else None


def whole(value: object) -> int | None:
    return int(amount(value) or 0) or None

"""Reads what recorder.c wrote for one process."""

import struct
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sassinspect.readers.autograd import BACKWARD, of_caller
from sassinspect.readers.trace import stored
from sassinspect.readers.trace.launches import shared

_CHUNK_BYTES = 1 << 20
_HEADER = struct.Struct("<II")
#: By kind: the method that takes the record, its count of numbers, and whether a text follows them.
_RECORDS = (
    ("process", 3, False),
    ("device", 8, True),
    ("module", 1, False),
    ("unload", 1, False),
    ("handle", 2, False),
    ("owns", 2, False),
    ("symbol", 1, True),
    ("call", 13, False),
    ("kernel", 16, False),
    ("clone", 2, False),
    ("forget", 1, False),
    ("capture", 1, False),
    ("window", 2, False),
    ("open", 4, True),
    ("close", 2, False),
)


@dataclass(eq=False, slots=True)
class Range:
    text: str
    start: int
    thread: int  # 0 if it has a start and an end, and belongs to the whole process
    domain: str | None
    end: int | None = None


@dataclass(eq=False, slots=True)
class Origin:
    """A module or library that the program loaded, as which all the handles that it got from it count."""

    is_known: bool  # False for a handle that came from a call which the recorder does not follow
    modules: set[int] = field(default_factory=set)


@dataclass(slots=True)
class Module:
    path: Path
    loaded: int  # positions in the log
    unloaded: float = float("inf")
    is_claimed: bool = False  # by some known origin


class _Call(NamedTuple):
    position: int
    symbol: str | None  # None for the launch of a graph
    time: int
    origin: Origin | None
    device: int
    shape: tuple[int, ...]
    ranges: tuple[Range, ...]


class Launch(NamedTuple):
    start: int  # nanoseconds; of the call, if the kernel's own times were lost
    duration: int | None
    symbol: str
    origin: Origin | None
    position: int | None
    device: int
    shape: tuple[int, ...]  # of the grid and the block
    ranges: tuple[Range, ...]
    stream: int | None = None
    registers: int | None = None
    shared_bytes: int | None = None
    graph: int | None = None
    replay: int | None = None


class Log:
    """One process. Each method with the name of a record takes that record's numbers."""

    def __init__(self, path: Path) -> None:
        self.pid = 0
        self.devices: dict[int, stored.Device] = {}
        self.modules: dict[int, Module] = {}
        self.launches: list[Launch] = []
        self._path = path
        self._position = 0
        self._clock_offset = 0
        self._share = shared()
        self._symbols: dict[int, str] = {}
        self._origins: dict[int, Origin] = {}
        self._calls: dict[int, _Call] = {}  # by CUPTI's correlation id
        self._nodes: defaultdict[int, list[_Call]] = defaultdict(list)  # the calls that set each node
        self._clones: dict[int, int] = {}
        self._updates = [0]  # positions at which some graph changed in a way that was not recorded
        self._capture_began = 0
        self._switches: list[int] = []  # the calls at which recording went on, off, on …
        self._open: dict[int, Range] = {}
        for take, values in self._records():
            self._position += 1
            take(*values)
        for call in self._calls.values():
            if call.symbol:
                place = (call.origin, call.position, call.device, call.shape, call.ranges)
                self.launches.append(Launch(call.time, None, call.symbol, *place))
        self._calls.clear()

    def _records(self) -> Iterator[tuple[Callable[..., None], tuple[Any, ...]]]:
        kinds = {
            kind: (getattr(self, f"_on_{name}"), struct.Struct(f"<8x{count}Q"), has_text)
            for kind, (name, count, has_text) in enumerate(_RECORDS, 1)
        }
        with self._path.open("rb") as file:
            while len(chunk := file.read(_CHUNK_BYTES)) == _CHUNK_BYTES:
                at = 0
                while at < _CHUNK_BYTES:
                    kind, size = _HEADER.unpack_from(chunk, at)
                    if kind not in kinds or not kinds[kind][1].size <= size <= _CHUNK_BYTES - at:
                        break
                    take, numbers, has_text = kinds[kind]
                    values = numbers.unpack_from(chunk, at)
                    if has_text:
                        values += (
                            chunk[at + numbers.size : at + size].rstrip(b"\0").decode(errors="replace"),
                        )
                    yield take, values
                    at += size

    def _on_process(self, pid: int, time: int, cupti_time: int) -> None:
        self.pid, self._clock_offset = pid, time - cupti_time

    def _on_device(self, number: int, *facts: Any) -> None:
        major, minor, multiprocessors, kilohertz, memory_kilohertz, bus_bits, cache_bytes, name = facts
        self.devices[number] = stored.Device(
            name,
            f"sm_{major}{minor}" if major else None,
            multiprocessors or None,
            bus_bits / 8 * memory_kilohertz * 1e3 * 2 or None,  # on both edges
            cache_bytes or None,
            kilohertz * 1e3 or None,
        )

    def _on_module(self, number: int) -> None:
        module = Module(Path(f"{self._path}.{number}.cubin"), self._position)
        self.modules.setdefault(number, module).unloaded = module.unloaded

    def _on_unload(self, number: int) -> None:
        if number in self.modules:
            self.modules[number].unloaded = self._position

    def _origin(self, handle: int) -> Origin:
        return self._origins.get(handle) or self._origins.setdefault(handle, Origin(is_known=False))

    def _on_handle(self, handle: int, parent: int) -> None:
        self._origins[handle] = self._origin(parent) if parent else Origin(is_known=True)

    def _on_owns(self, handle: int, number: int) -> None:
        origin = self._origin(handle)
        origin.modules.add(number)
        self.modules[number].is_claimed |= origin.is_known

    def _on_symbol(self, key: int, text: str) -> None:
        self._symbols[key] = self._share(text)

    def _on_call(
        self, call: int, key: int, time: int, thread: int, handle: int, node: int, *rest: int
    ) -> None:
        ranges = self._ranges_of(thread)
        if node:  # nothing ran. Whenever the node does, it is inside the ranges that began during the capture
            ranges = tuple(each for each in ranges if key and each.start >= self._capture_began)
        origin = self._origin(handle) if key or node else None
        facts = _Call(
            self._position, self._symbols.get(key), time, origin, rest[0], self._share(rest[1:]), ranges
        )
        if node:
            self._nodes[node].append(facts)
        else:
            self._calls[call] = facts

    def _ranges_of(self, thread: int) -> tuple[Range, ...]:
        threads: defaultdict[int, list[Range]] = defaultdict(list)
        for _, each in sorted(self._open.items()):
            threads[each.thread].append(each)
        whole, own = threads.pop(0, []), threads.pop(thread, [])
        if own and own[0].text.startswith(BACKWARD):
            whole += of_caller(
                tuple(each) for each in threads.values() if not each[0].text.startswith(BACKWARD)
            )
        return tuple(each for each in whole + own if each.text)

    def _on_kernel(self, number: int, key: int, start: int, end: int, *rest: int) -> None:
        device, stream, graph, node, registers, shared_bytes = rest[:6]
        symbol, call = self._symbols[key], self._calls.get(number)
        if call is None and bisect_left(self._switches, number + 1) % 2 == 0:
            return
        origin, ranges = None, call.ranges if call else ()
        if call and node:
            if setter := self._setter(node, call.position):
                origin, ranges = setter.origin, ranges + setter.ranges
        elif call and call.symbol:
            origin = call.origin if call.symbol == symbol else None
            del self._calls[number]
        is_timed = 0 < start <= end  # not if the kernel was still running at the exit
        if is_timed or call:
            self.launches.append(
                Launch(
                    start + self._clock_offset if is_timed or not call else call.time,
                    end - start if is_timed else None,
                    symbol,
                    origin,
                    call.position if call else None,
                    device,
                    self._share(rest[6:]),
                    ranges,
                    stream,
                    registers,
                    shared_bytes,
                    graph or None,
                    number if node else None,
                )
            )

    def _setter(self, node: int | None, position: int) -> _Call | None:
        """The call that last gave a node, or the node that it is a clone of, its function."""
        calls, seen = [], set()
        while node is not None and node not in seen:
            seen.add(node)
            history = self._nodes.get(node, [])
            if before := bisect_left(history, position, key=lambda call: call.position):
                calls.append(history[before - 1])
            node = self._clones.get(node)
        latest = max(calls, key=lambda call: call.position, default=None)
        trusted_from = self._updates[bisect_left(self._updates, position) - 1]
        return latest if latest and latest.position > trusted_from else None

    def _on_clone(self, node: int, original: int) -> None:
        self._clones[node] = original

    def _on_forget(self, _: int) -> None:
        self._updates.append(self._position)

    def _on_capture(self, time: int) -> None:
        self._capture_began = time

    def _on_window(self, call: int, is_on: int) -> None:
        if len(self._switches) % 2 != is_on:  # two threads may both have seen the change
            self._switches.append(call)

    def _on_open(self, number: int, start: int, thread: int, domain: int, text: str) -> None:
        self._open[number] = Range(text, start, thread, self._symbols.get(domain))

    def _on_close(self, number: int, end: int) -> None:
        if closed := self._open.pop(number, None):
            closed.end = end

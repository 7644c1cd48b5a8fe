"""The index of a binary: the names and counts of its cubins and PTX, as plain data.

It is made on all cores, and cached under the hash of the bytes that it was made from, so it is never stale.
Each architecture has an entry of its own. A cubin in which no kernel was asked for has only its names there,
until a later request counts it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from xxhash import xxh3_128

from sassinspect import cache, workers
from sassinspect.isa.nvidia import nvdisasm
from sassinspect.isa.nvidia.census import fallback
from sassinspect.isa.nvidia.census.census import Tally
from sassinspect.model.arch import Arch
from sassinspect.readers.binary import ptx
from sassinspect.readers.binary.payload import Payload
from sassinspect.readers.elf.counting import needs_disassembler, tallies_of
from sassinspect.readers.elf.cubin_tables import CubinTables
from sassinspect.readers.elf.directory import Directory, directory_of
from sassinspect.readers.io import pages
from sassinspect.readers.io.checked import DamageError
from sassinspect.readers.io.source import Request

_BATCH_BYTES = 4 << 20  # small cubins are counted together
_BYTES_IN_FLIGHT = 256 << 20
_LARGE_BYTES = 32 << 20  # of a batch. Only a few such are unpacked at once
_BYTES_FOR_A_WORKER = 16 << 20
_SMALLEST_CACHED_BYTES = 16 << 20  # less is read in the time that it takes to look it up
_HASHED_AT_ONCE = 32 << 20
#: nvdisasm reads this much of cubins older than sm_70 in about ten seconds. More is read only on request.
_OLD_BYTES_UNASKED = 4 << 20
_OLD_NVDISASM = "nvdisasm from CUDA 12 or older"


class Entry(NamedTuple):
    """What one payload holds."""

    place: int  # among the payloads of its architecture
    arch: str = ""  # of a cubin, with its suffix
    names: list[str] | None = None  # of its functions
    directory: Directory | None = None  # once they are counted
    undefined: list[str] | None = None
    exported: list[str] | None = None  # of a relocatable cubin
    ptx_kernels: dict[str, bool] | None = None  # whether each has mma
    problem: str | None = None  # with `names`, it was met in counting

    def is_wanted(self, request: Request) -> bool:
        """Whether a cubin is to be counted. A relocatable one may hold what the kernels of another call."""
        if not self.names or not request.wants(Arch(self.arch)):
            return False
        wants = request.wants_kernel
        return self.exported is not None or wants is None or any(map(wants, self.names))


class Part(NamedTuple):
    """Payloads that were read together."""

    entries: list[Entry]
    tallies: list[Tally | str]  # of the functions in their directories, in order
    is_lasting: bool = True  # no program failed that may work the next time


def index_of(payloads: Sequence[Payload], request: Request) -> list[tuple[list[int], list[Part]]]:
    """For each architecture, which payloads are its own, and parts of which a later one overrides."""
    places: dict[Arch, list[int]] = defaultdict(list)
    for number, payload in enumerate(payloads):
        places[payload.arch].append(number)
    groups = {arch: [payloads[number] for number in own] for arch, own in places.items()}
    old = sum(each.size for each in payloads if each.kind == "cubin" and needs_disassembler(each.arch))
    reads_old = request.arch is not None or old <= _OLD_BYTES_UNASKED
    is_cached = sum(each.size for each in payloads) >= _SMALLEST_CACHED_BYTES
    keys = {arch: _key(own, reads_old) for arch, own in groups.items() if is_cached}
    parts = {arch: _load(keys[arch]) if is_cached else [] for arch in groups}
    batches = [
        (arch, batch)
        for arch, own in groups.items()
        for batch in _batches(own, _unread(len(own), parts[arch], request))
    ]

    def size(job: tuple[Arch, list[int]]) -> int:
        return sum(groups[job[0]][place].size for place in job[1])

    def read(job: tuple[Arch, list[int]]) -> Part:
        return _read({place: groups[job[0]][place] for place in job[1]}, request, reads_old)

    done, total = 0, sum(map(size, batches))
    for jobs, most in _rounds(batches, size):
        for job, part in zip(jobs, workers.spread(read, jobs, most, or_threads=True), strict=True):
            parts[job[0]].append(part)
            request.progress("reading GPU code", done := done + size(job), total)
    for arch in keys.keys() & {arch for arch, _ in batches}:
        _store(keys[arch], [part for part in parts[arch] if part.is_lasting])
    return [(places[arch], parts[arch]) for arch in groups]


def _key(payloads: Sequence[Payload], reads_old: bool) -> str:
    arch, content, since = payloads[0].arch, xxh3_128(), 0
    for each in payloads:
        codec = each.decompress and each.decompress.__name__
        content.update(f"{each.kind} {each.size} {len(each.stored)} {codec} {each.suffix_unknown}".encode())
        content.update(each.stored)
        if (since := since + len(each.stored)) > _HASHED_AT_ONCE:
            since = 0
            pages.release(each.stored)
    pages.release(payloads[-1].stored)
    return f"{content.hexdigest()} {arch} {reads_old or not needs_disassembler(arch)} {nvdisasm.stamp()}"


def _load(key: str) -> list[Part]:
    import msgspec

    content = cache.load("index", key)
    return msgspec.msgpack.decode(content, type=list[Part]) if content else []


def _store(key: str, parts: list[Part]) -> None:
    import msgspec

    cache.store("index", key, msgspec.msgpack.encode(parts))


def _unread(count: int, parts: Sequence[Part], request: Request) -> Iterator[int]:
    known = {entry.place: entry for part in parts for entry in part.entries}
    for place in range(count):
        entry = known.get(place)
        if entry is None or (not (entry.directory or entry.problem) and entry.is_wanted(request)):
            yield place


def _batches(payloads: Sequence[Payload], places: Iterator[int]) -> Iterator[list[int]]:
    batch: list[int] = []
    size = 0
    for place in places:
        if batch and size + payloads[place].size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(place)
        size += payloads[place].size
    if batch:
        yield batch


_Job = tuple[Arch, list[int]]


def _rounds(jobs: Sequence[_Job], size: Callable[[_Job], int]) -> Iterator[tuple[list[_Job], int]]:
    """Jobs, the largest first, with the number of workers that they are worth and that memory allows."""
    ranked = sorted(jobs, key=size, reverse=True)
    most = max(sum(map(size, jobs)) // _BYTES_FOR_A_WORKER, 1)
    fitting = max(_BYTES_IN_FLIGHT // max([1, *map(size, jobs)]), 2)
    large = sum(size(job) > _LARGE_BYTES for job in jobs) if fitting < workers.cores() else 0
    yield ranked[:large], fitting
    yield ranked[large:], most


def _read(batch: dict[int, Payload], request: Request, reads_old: bool) -> Part:
    entries = []
    contents: list[memoryview] = []
    for place, payload in batch.items():
        try:
            if payload.kind == "ptx":
                entries.append(Entry(place, ptx_kernels=ptx.kernels(payload.load())))
            else:
                entry, own = _cubin(place, payload, request)
                entries.append(entry)
                contents += own
        except DamageError as error:
            entries.append(Entry(place, problem=str(error)))
    arch = max([payload.arch, *(Arch(entry.arch) for entry in entries if entry.directory)])
    if needs_disassembler(arch) and not reads_old:
        why = f"so much {arch} code is read only with `--arch {arch}`, which needs {_OLD_NVDISASM}"
        part = Part(entries, [why] * len(contents))
    else:
        tallies = tallies_of(contents, arch)
        has_failed = fallback.has_failed() or (needs_disassembler(arch) and str in map(type, tallies))
        part = Part(entries, tallies, not has_failed)
    pages.release(payload.stored)
    return part


def _cubin(place: int, payload: Payload, request: Request) -> tuple[Entry, list[memoryview]]:
    """Its entry, and the code that is to be counted."""
    tables = CubinTables(payload.load())
    arch = str(tables.arch if payload.suffix_unknown else payload.arch)
    names = list(tables.names.values())
    exported = tables.exported_functions() if names and tables.is_relocatable else None
    entry = Entry(place, arch, names, exported=exported)
    if not entry.is_wanted(request):
        return entry, []
    try:
        contents = tables.codes(sections := list(tables.names))
        directory = directory_of(tables, sections, contents)
        return entry._replace(directory=directory, undefined=tables.undefined_functions()), contents
    except DamageError as error:
        return entry._replace(problem=str(error)), []

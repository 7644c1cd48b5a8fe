"""Makes kernels of a binary's payloads, and keeps of each function only its census."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from sassinspect import processes, workers
from sassinspect.model.arch import Arch
from sassinspect.model.code import Code, Function
from sassinspect.model.program import Image, Program
from sassinspect.phrases import counted, listed
from sassinspect.readers.amd import code_object
from sassinspect.readers.binary import ptx
from sassinspect.readers.binary.index import Part, index_of
from sassinspect.readers.binary.payload import Payload
from sassinspect.readers.binary.scan import Search
from sassinspect.readers.elf.counting import counts_in
from sassinspect.readers.elf.cubin import bodies_in
from sassinspect.readers.elf.directory import functions_in
from sassinspect.readers.elf.relocatable import Unit, link_units
from sassinspect.readers.io import pages
from sassinspect.readers.io.checked import DamageError
from sassinspect.readers.io.source import Request
from sassinspect.readers.linking import link_module, linked

_BYTES_IN_FLIGHT = 256 << 20
#: Below this, all cubins of a binary are counted, whichever kernels and GPUs are asked about.
_SMALL_BYTES = 16 << 20


class _Read(NamedTuple):
    """What became of one payload."""

    codes: Sequence[Code] = ()
    image: Image | None = None
    problem: str | None = None
    skipped: Arch | None = None  # its architecture, if that turned out not to be wanted
    unread: str | None = None  # why its kernels have only their names
    unit: Unit | None = None


def gather(file: str, kind: str, payloads: list[Payload], request: Request, search: Search) -> Program:
    # Superseded code is read only to tell which kernels the linker dropped from the architectures it built.
    built = {each.arch for each in payloads if each.kind == "cubin" and not each.unlinked}
    payloads = [
        each for each in payloads if not each.superseded or (each.kind == "cubin" and each.arch in built)
    ]
    size = sum(each.size for each in payloads if each.kind != "code object")
    if search.engines or 0 < size < _SMALL_BYTES:  # an engine's layers are matched with all of its kernels
        request = replace(request, wants_kernel=None, runs=None)
    wanted = [payload for payload in payloads if payload.kind != "lto" and _may_be_wanted(payload, request)]
    skipped = {payload.arch for payload in payloads if not _may_be_wanted(payload, request)}
    wanted = [payload for payload in wanted if not payload.compiled]
    search.spend(sum(payload.size for payload in wanted if not payload.excess))
    results = _linked(_without_superseded(wanted, _read_all(wanted, request), search))
    for payload, result in zip(wanted, results, strict=True):
        if result.problem:
            search.warn(f"{payload.origin}: {result.problem}")
        if result.skipped:
            skipped.add(result.skipped)
    for reason in dict.fromkeys(result.unread for result in results if result.unread):
        search.warn(reason)
    codes = _without_stand_ins(wanted, results)
    if codes and (
        lto := sum(each.kind == "lto" and not (each.compiled or each.unlinked) for each in payloads)
    ):
        search.warn(f"{lto:,} of its modules are LTO IR, which has no machine code yet; they are left out")
    images = tuple(result.image for result in results if result.image)
    in_order = sorted(skipped)
    return Program(file, kind, tuple(codes), images=images, skipped=tuple(in_order))


def _may_be_wanted(payload: Payload, request: Request) -> bool:
    archs = (payload.arch, Arch(payload.arch + "a")) if payload.suffix_unknown else (payload.arch,)
    if (
        request.runs
        and payload.kind != "code object"
        and not (payload.kind == "cubin" and any(map(request.runs, archs)))
    ):
        return False
    return any(map(request.wants, archs))


def _without_superseded(payloads: list[Payload], results: list[_Read], search: Search) -> list[_Read]:
    """A linked program keeps the device linker's input, but runs its output."""
    inputs = [result for payload, result in zip(payloads, results, strict=True) if payload.superseded]
    if not inputs:
        return results
    kept = [_Read() if each.superseded else result for each, result in zip(payloads, results, strict=True)]
    names = {name for result in kept if result.image for name in result.image.names}
    kernels = (code.function for result in inputs for code in result.codes if code.function.is_kernel)
    if dropped := sorted({kernel.name for kernel in kernels} - names):
        count = counted(len(dropped), "kernel")
        search.warn(f"left out {count} that device linking dropped: {listed(dropped, 4)}")
    return kept


def _linked(results: list[_Read]) -> list[_Read]:
    units: dict[str, dict[int, Unit]] = defaultdict(dict)
    for index, result in enumerate(results):
        if result.unit and result.image:
            units[result.image.arch][index] = result.unit
    joined = list(results)
    for group in units.values():
        for index, codes in zip(group, link_units(list(group.values())), strict=True):
            joined[index] = results[index]._replace(codes=codes)
    return joined


def _without_stand_ins(payloads: list[Payload], results: list[_Read]) -> list[Code]:
    """PTX and unlinked code are listed only where the file has the kernel in no more finished form."""
    built = [
        (payload, result.image) for payload, result in zip(payloads, results, strict=True) if result.image
    ]
    newest = ptx.newest_builds(
        (code for result in results if result.image for code in result.codes),
        (code for result in results if not result.image for code in result.codes),
    )
    finished: set[tuple[str, str | None]] = set()
    if any(payload.unlinked for payload in payloads):
        finished = {
            (name, image.arch) for payload, image in built if not payload.unlinked for name in image.names
        }
    codes: list[Code] = []
    for payload, result in zip(payloads, results, strict=True):
        if payload.kind == "ptx":
            codes += ptx.unless_compiled(result.codes, newest)
        elif payload.unlinked and finished:
            kernels = (code for code in result.codes if code.function.is_kernel)
            codes += [code for code in kernels if (code.function.name, code.function.arch) not in finished]
        else:
            codes += result.codes
    return codes


def _read_all(payloads: list[Payload], request: Request) -> list[_Read]:
    results = [_Read()] * len(payloads)
    objects = [number for number, each in enumerate(payloads) if each.kind == "code object"]
    others = [number for number, each in enumerate(payloads) if each.kind != "code object"]
    for places, parts in index_of([payloads[number] for number in others], request):
        own = [payloads[others[place]] for place in places]
        for part in parts:
            for place, result in _results(part, own, request):
                results[others[places[place]]] = result
    deferred = None if request.arch or request.wants_kernel else code_object.why_deferred(payloads)
    largest = max((payloads[number].size for number in objects), default=0)
    with processes.pool(min(workers.cores(), max(2, _BYTES_IN_FLIGHT // max(largest, 1)))) as pool:
        reads = pool.map(lambda number: _read_code_object(payloads[number], request, deferred), objects)
        for done, (number, result) in enumerate(zip(objects, reads, strict=True), 1):
            results[number] = result
            request.progress("reading GPU code", done, len(objects))
    return results


def _read_code_object(payload: Payload, request: Request, deferred: str | None) -> _Read:
    try:
        found = code_object.CodeObject(payload.load(), payload.origin)
        image = found.image(payload.load)
        if request.wants_kernel and not any(map(request.wants_kernel, image.names)):
            return _Read(found.codes("it was not asked for"), image)
        codes = found.codes(deferred)
        return _Read(codes, image, unread=codes[0].function.missing if codes else None)
    except DamageError as error:
        return _Read(problem=str(error))
    finally:
        pages.release(payload.stored)


def _results(part: Part, payloads: Sequence[Payload], request: Request) -> Iterator[tuple[int, _Read]]:
    """The same whether the index has more than was asked for or not."""
    counts, start = cache(lambda: counts_in(part.tallies)), 0
    for entry in part.entries:
        payload, names = payloads[entry.place], entry.names or []
        arch = payload.arch if entry.arch == payload.arch else Arch(entry.arch)
        own = slice(start, start := start + (len(names) if entry.directory else 0))
        result = _Read(image=Image(payload.origin, arch, tuple(names), payload.load))
        if entry.names is None:
            result = _Read(
                ptx.codes_of(entry.ptx_kernels or {}, payload.arch, payload.origin), problem=entry.problem
            )
        elif not request.wants(arch):
            result = _Read(skipped=arch)
        elif entry.problem and entry.is_wanted(request):
            result = _Read(problem=entry.problem)
        elif entry.directory and entry.is_wanted(request):
            bodies, undefined = bodies_in(payload.load), entry.undefined or []
            calls = functions_in(names, entry.directory, counts()[own], arch, payload.origin, bodies)
            result = result._replace(codes=_codes(calls, undefined, payload))
            if entry.exported is not None:
                by_name = dict(zip(names, calls, strict=True))
                result = result._replace(unit=Unit(by_name, calls, entry.exported, undefined, result.codes))
        yield entry.place, result


def _codes(
    calls: Mapping[Function, Sequence[str | None]], undefined: list[str], payload: Payload
) -> list[Code]:
    if any(calls.values()):
        codes = link_module(calls, [*(each.name for each in calls if not each.is_kernel), *undefined], ())
    else:
        codes = linked(calls, Code)
    if layers := payload.layers:
        return [replace(code, layers=layers.get(code.function.name, ())) for code in codes]
    return codes

"""Reads the payloads of a binary on all cores, and keeps of each only its functions' census."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import NamedTuple

from sassinspect import processes
from sassinspect.model.arch import Arch
from sassinspect.model.code import Census, Code
from sassinspect.model.program import Image, Program
from sassinspect.phrases import counted, listed
from sassinspect.readers.amd import code_object
from sassinspect.readers.binary import ptx
from sassinspect.readers.binary.payload import Payload
from sassinspect.readers.binary.scan import Search
from sassinspect.readers.elf.counting import count, needs_disassembler
from sassinspect.readers.elf.cubin import Cubin
from sassinspect.readers.elf.relocatable import Unit, link_units
from sassinspect.readers.io import pages
from sassinspect.readers.io.checked import DamageError
from sassinspect.readers.io.source import Request

_BATCH_BYTES = 4 << 20  # small cubins are counted together
_BYTES_IN_FLIGHT = 256 << 20
#: nvdisasm reads this much of cubins older than sm_70 in about ten seconds. More is read only on request.
_OLD_BYTES_UNASKED = 4 << 20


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
    return request.wants(payload.arch) or (payload.suffix_unknown and request.wants(Arch(payload.arch + "a")))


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
    linked = list(results)
    for group in units.values():
        for index, codes in zip(group, link_units(list(group.values())), strict=True):
            linked[index] = results[index]._replace(codes=codes)
    return linked


def _without_stand_ins(payloads: list[Payload], results: list[_Read]) -> list[Code]:
    """PTX and unlinked code are listed only where the file has the kernel in no more finished form."""
    built = [
        (payload, result.image) for payload, result in zip(payloads, results, strict=True) if result.image
    ]
    newest = ptx.newest_builds(
        (code for result in results if result.image for code in result.codes),
        (code for result in results if not result.image for code in result.codes),
    )
    linked: set[tuple[str, str | None]] = set()
    if any(payload.unlinked for payload in payloads):
        linked = {
            (name, image.arch) for payload, image in built if not payload.unlinked for name in image.names
        }
    codes: list[Code] = []
    for payload, result in zip(payloads, results, strict=True):
        if payload.kind == "ptx":
            codes += ptx.unless_compiled(result.codes, newest)
        elif payload.unlinked and linked:
            kernels = (code for code in result.codes if code.function.is_kernel)
            codes += [code for code in kernels if (code.function.name, code.function.arch) not in linked]
        else:
            codes += result.codes
    return codes


def _batches(payloads: list[Payload]) -> Iterator[list[int]]:
    """Indices of payloads of one kind and architecture."""

    def key(index: int) -> tuple[str, str]:
        return payloads[index].kind, payloads[index].arch

    for _, indices in groupby(sorted(range(len(payloads)), key=key), key):
        batch: list[int] = []
        size = 0
        for index in indices:
            if batch and size + payloads[index].size > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
            batch.append(index)
            size += payloads[index].size
        yield batch


def _read_all(payloads: list[Payload], request: Request) -> list[_Read]:
    old = sum(each.size for each in payloads if each.kind == "cubin" and needs_disassembler(each.arch))
    read_old = request.arch is not None or old <= _OLD_BYTES_UNASKED
    batches = list(_batches(payloads))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    largest = max((payload.size for payload in payloads), default=0)
    workers = max(1, min(cores, max(2, _BYTES_IN_FLIGHT // max(largest, 1))))
    results = [_Read()] * len(payloads)
    done = 0
    deferred = None if request.arch or request.wants_kernel else code_object.why_deferred(payloads)

    def read_batch(batch: list[Payload]) -> list[_Read]:
        if batch[0].kind == "code object":
            return [_read_code_object(payload, request, deferred) for payload in batch]
        return _read(batch, request, read_old)

    with processes.pool(workers) as pool:
        reads = pool.map(read_batch, ([payloads[index] for index in batch] for batch in batches))
        for batch, read in zip(batches, reads, strict=True):
            for index, result in zip(batch, read, strict=True):
                results[index] = result
            done += len(batch)
            request.progress("reading GPU code", done, len(payloads))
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


def _read(batch: list[Payload], request: Request, read_old: bool) -> list[_Read]:
    results = [_Read()] * len(batch)
    cubins: dict[int, Cubin] = {}
    contents: list[memoryview] = []
    for index, payload in enumerate(batch):
        try:
            if payload.kind == "ptx":
                results[index] = _Read(ptx.codes(payload.load(), payload.arch, payload.origin))
                continue
            arch = None if payload.suffix_unknown else payload.arch
            cubin = Cubin(payload.load(), payload.origin, reload=payload.load, arch=arch)
            if request.wants(cubin.arch):
                if sections := list(cubin.tables.names):  # many cubins hold only data
                    contents += cubin.tables.codes(sections)
                    cubins[index] = cubin
                else:
                    results[index] = _Read(image=cubin.image)
            else:
                results[index] = _Read(skipped=cubin.arch)
        except DamageError as error:
            results[index] = _Read(problem=str(error))
    counts = iter(_count(contents, max([batch[0].arch, *(each.arch for each in cubins.values())]), read_old))
    for index, cubin in cubins.items():
        try:
            codes = cubin.codes(list(islice(counts, len(cubin.tables.names))))
            unit = cubin.unit(codes)
        except DamageError as error:
            results[index] = _Read(problem=str(error))
            continue
        if layers := batch[index].layers:
            codes = [replace(code, layers=layers.get(code.function.name, ())) for code in codes]
        results[index] = _Read(codes, cubin.image, unit=unit and unit._replace(codes=codes))
    pages.release(batch[-1].stored)
    return results


def _count(contents: list[memoryview], arch: Arch, read_old: bool) -> Sequence[Census | str]:
    if read_old or not needs_disassembler(arch):
        return count(contents, arch)
    reason = (
        f"so much {arch} code is read only with `--arch {arch}`, which needs nvdisasm from CUDA 12 or older"
    )
    return [reason] * len(contents)

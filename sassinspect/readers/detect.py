"""Picks a reader by an input's content."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module

from sassinspect.errors import InputError
from sassinspect.model.program import Program
from sassinspect.readers.io.checked import NotOursError
from sassinspect.readers.io.inputs import open_source, unpacked
from sassinspect.readers.io.source import Request, Source

#: Modules with `recognises(data)` and `read(source, request)`, imported in turn until one recognises.
_READERS = (
    "ncu.report",
    "trace.detect",
    "elf.cubin",
    "amd.code_object",
    "binary.binary",
    "binary.ptx",
    "listing.emitted_json",
    "listing.source_page",
    "amd.rocprof",
    "ncu.log.csv_pages",
    "listing.plain",
    "ncu.log.text_pages",
    "amd.listing",
)

_NSYS = "it is an Nsight Systems report, which only `nsys` reads. Export it: nsys export --type sqlite {}"
#: Files that people bring by mistake, by their first bytes.
_MISTAKES = {
    b"version https://git-lfs": "it is a Git LFS pointer, not the file itself: run `git lfs pull`",
    b"NVIDIA Tegra Profiler Report": _NSYS,
    b"NVIDIA Nsight Systems": _NSYS,
    b"digraph": "it is a DOT graph: give it to `sassinspect annotate`",
}


def read_path(path: str, request: Request) -> list[Program]:
    """A file, "-" for standard input, or every readable file under a folder."""
    if not os.path.isdir(path):
        return [read_source(open_source(path), request)]
    programs = []
    for file in _files_under(path):
        try:
            programs.append(read_source(open_source(file), request))
        except NotOursError:
            pass
        except InputError as error:
            request.warnings.append(str(error))
    if not programs:
        raise InputError(f"{path}: the folder holds no readable report, GPU code or counter log")
    return _without_compiled_ptx(programs)


def read_source(source: Source, request: Request) -> Program:
    """Readers raise errors with the cause alone. Here they get the input's name."""
    try:
        source = unpacked(source, request)
        if not source.data:
            raise NotOursError("the file is empty")
        for start, cause in _MISTAKES.items():
            if source.data[: len(start)] == start:
                raise NotOursError(cause.format(shlex.quote(source.name)))
        for name in _READERS:
            reader = import_module(f"sassinspect.readers.{name}")
            if reader.recognises(source.data):
                program: Program = reader.read(source, request)
                return program
        if source.name.endswith(".qdstrm"):
            raise NotOursError("it is an unfinished Nsight Systems report: convert it with QdstrmImporter")
        if source.name.endswith((".nsys-rep", ".qdrep")):
            raise NotOursError(_NSYS.format(shlex.quote(source.name)))
        raise NotOursError("not a profiler report, GPU binary, TensorRT engine, listing or counter log")
    except InputError as error:
        kind = NotOursError if isinstance(error, NotOursError) else InputError
        raise kind(f"{source.name}: {error}") from None


def _files_under(folder: str) -> Iterator[str]:
    """Hidden folders are left out, and a file with several names, as libraries have, comes once."""
    seen = set()
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = [os.path.join(parent, name) for name in sorted(files)]
        for path in sorted(paths, key=os.path.islink):
            if os.path.isfile(path) and (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                yield path


def _without_compiled_ptx(programs: list[Program]) -> list[Program]:
    """A compiler's cache keeps each kernel's PTX beside its cubin, which does not make it PTX only."""
    compiled = {
        (os.path.dirname(program.file), code.function.name)
        for program in programs
        for code in program.codes
        if code.function.census
    }
    return [
        replace(program, codes=tuple(c for c in program.codes if (folder, c.function.name) not in compiled))
        if program.kind == "PTX"
        else program
        for program in programs
        for folder in [os.path.dirname(program.file)]
    ]

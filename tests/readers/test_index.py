"""A library's index gives what reading it gives, and is never stale."""

import os
import re

import pytest

from sassinspect.isa.nvidia.census import fallback
from sassinspect.loading import load
from sassinspect.match.selection import Selection
from sassinspect.readers.binary import gather, index
from tests.binaries import ZSTD, cubin, entry, fatbin

MATRIX, CONTROL = (entry(cubin(f"{name}.sm_80"), 80, flags=ZSTD) for name in ("matrix", "control"))


@pytest.fixture
def counted(empty_cache, monkeypatch):
    """Treats a small file as a library. Gives the number of functions in each batch that is counted."""
    monkeypatch.setattr(index, "_SMALLEST_CACHED_BYTES", 0)
    monkeypatch.setattr(gather, "_SMALL_BYTES", 0)
    monkeypatch.setattr(fallback, "_failed", set())  # by another test's nvdisasm
    sizes, tallies_of = [], index.tallies_of
    monkeypatch.setattr(
        index, "tallies_of", lambda codes, arch: sizes.append(len(codes)) or tallies_of(codes, arch)
    )
    return sizes


@pytest.fixture
def library(tmp_path):
    (path := tmp_path / "library.fatbin").write_bytes(fatbin(MATRIX, CONTROL))
    return path


def contents(path, pattern=None):
    survey = load([str(path)], selection=Selection(pattern and re.compile(pattern)))
    return [
        (each.name, each.census, each.code_hash, each.registers, each.body().code)
        for kernel in survey.kernels
        for each in kernel.functions
    ]


def test_a_library_is_counted_once(library, counted):
    first = contents(library)
    assert sum(counted) >= len({name for name, *_ in first})
    counted.clear()
    assert contents(library) == first
    assert counted == []


def test_new_bytes_under_the_same_name_size_and_time_are_read(library, counted):
    first, status = contents(library), library.stat()
    library.write_bytes(fatbin(CONTROL, MATRIX))
    os.utime(library, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert library.stat().st_size == status.st_size
    assert contents(library) != first
    assert sorted(contents(library), key=str) == sorted(first, key=str)


def test_cubins_without_a_chosen_kernel_are_counted_only_when_one_is_chosen(library, counted, empty_cache):
    whole = contents(library)
    everything = sum(counted)
    empty_cache.rename(empty_cache.with_name("old"))
    counted.clear()
    name = whole[0][0]
    assert contents(library, f"^{name}$") == whole[:1]
    assert 0 < sum(counted) < everything
    assert contents(library) == whole
    assert sum(counted) == everything

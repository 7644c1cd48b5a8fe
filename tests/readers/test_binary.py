"""Finding and reading the device code in fatbins, host binaries and archives."""

import contextlib
import gc
import mmap
import random
import struct
import tracemalloc

import pytest
import zstandard

from sassinspect.errors import InputError
from sassinspect.isa.nvidia import nvdisasm
from sassinspect.readers.binary import binary, index, ptx, scan
from sassinspect.readers.io import pages
from sassinspect.readers.io.source import Request, Source
from tests.binaries import (
    LZ4,
    PTX,
    SPECIFIC,
    ZSTD,
    cubin,
    entry,
    fatbin,
    host,
    read,
    static_library,
    wheel,
)
from tests.paths import CORPORA

SMALL = cubin("undefined_callee.sm_80")
NEWER = cubin("undefined_callee.sm_120a")
KERNELS = {"calls_undefined", "calls_nothing"}
MODULE = b"""// .entry in_a_comment(
.version 8.0
.target sm_80
.visible .entry calls_nothing() { ret; }
.visible .entry gamma() { ld.global.f32 %f1, [gamma.x]; wmma.load.a.sync.aligned {%r1}, [%rd1]; ret; }
.func unused() { mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%f1}; }
.visible .entry product() { wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f1}; }
"""


def built(name):
    return (CORPORA / "binaries" / name).read_bytes()


def origins(program):
    return [image.origin for image in program.images]


def names(program):
    return {code.function.name for code in program.codes}


@pytest.mark.parametrize(("file", "kind"), [("lz4.fatbin", "fatbin"), ("zstd.o", "object file")])
def test_what_nvcc_compressed(file, kind):
    program, warnings = read(built(file))
    assert (program.kind, len(program.codes), warnings) == (kind, 6, [])
    found = {(code.function.arch, form.name) for code in program.codes for form in code.matrix()}
    assert found == {("sm_80", "HMMA.1688.F32"), ("sm_120f", "HMMA.1688.F32")}
    for code in program.codes:
        assert len(code.function.body().code) == 16 * code.function.census.instructions


def test_a_kernel_is_listed_once_though_it_is_there_before_and_after_linking():
    program, _ = read(built("linked.so"))
    assert {origin.partition(",")[0] for origin in origins(program)} == {".nv_fatbin"}
    assert len(program.codes) == len(names(program)) == 5
    assert all(code.function.origin.startswith(".nv_fatbin") for code in program.codes)


def test_code_that_cuobjdump_misses_is_found_and_placed():
    unsized = zstandard.ZstdCompressor(write_content_size=False, write_checksum=True).compress(NEWER)
    sections = {
        ".cask_resource": b"x" + fatbin(entry(SMALL, 80, flags=LZ4)),
        ".ldata": zstandard.compress(SMALL) + unsized,
        ".rodata": b"odd" + NEWER + SMALL,
        ".data": zstandard.compress(fatbin(entry(SMALL, 80))),
    }
    data = host(sections)
    program, warnings = read(data)
    at = {name: data.index(content) for name, content in sections.items()}
    assert origins(program) == [
        f".cask_resource, fatbin at {at['.cask_resource'] + 1:#x}, entry 1",
        f".ldata, zstd frame at {at['.ldata']:#x}",
        f".ldata, zstd frame at {data.index(unsized):#x}",
        f".rodata, cubin at {at['.rodata'] + 3:#x}",
        f".rodata, cubin at {at['.rodata'] + 3 + len(NEWER):#x}",
        f".data, zstd frame at {at['.data']:#x}, fatbin at 0x0, entry 1",
    ]
    assert [bytes(image.load()) for image in program.images] == [SMALL, SMALL, NEWER, NEWER, SMALL, SMALL]
    assert not warnings
    assert [image.arch for image in read(data, "sm_120a")[0].images] == ["sm_120a"] * 2


def test_magic_numbers_in_other_data_are_passed_over_in_silence():
    noise = (b"\x7fELF" + b"\x28\xb5\x2f\xfd" + fatbin()[:8]).join([b"\xff" * 100] * 3)
    program, warnings = read(host({".rodata": noise + zstandard.compress(b"text" * 99) + SMALL}))
    assert (len(program.images), warnings) == (1, [])


@pytest.mark.parametrize("gap", [*range(250, 258), 1278, (1 << 20) + 1])
def test_a_magic_number_is_found_across_the_edge_of_a_window(gap):
    assert pages.find(memoryview(bytes(gap) + b"magic" + bytes(9)), [b"no", b"magic"], 0, gap + 1) == gap


@pytest.mark.parametrize("filler", [b"\0", b"mag\0", b"agm", random.Random(0).randbytes(1 << 16)], ids=len)
@pytest.mark.parametrize("needle", [b"magic", b"\x01\x02\x03"])
def test_a_magic_number_is_found_at_any_alignment_among_parts_of_it(filler, needle):
    edge = sum(256 << shift for shift in range(0, 11, 2))  # where the first of the largest windows ends
    noise = filler * (2 * edge // len(filler))
    for gap in (*range(edge - 6, edge + 3), edge + 1000, edge + 1001):
        for data in (noise[:gap] + needle, noise[:gap] + needle + noise[:edge]):
            assert pages.find(memoryview(data), [b"absent", needle], 0, len(data)) == data.find(needle) == gap


def test_origins_inside_archives_name_each_member():
    library = static_library({"a_long_object_name.cu.o": host({".nv_fatbin": fatbin(entry(SMALL, 80))})})
    large = host({".rodata": bytes(5 << 20) + NEWER})
    members = {
        "p/lib.a": library,
        "p/README": b"text",
        "p/k.cubin": SMALL,
        "p/big.so": large,
        "p/k.ptx": MODULE,
    }
    program, warnings = read(wheel(members))
    assert origins(program) == [
        "p/lib.a, a_long_object_name.cu.o, .nv_fatbin, fatbin at 0x40, entry 1",
        "p/k.cubin",
        "p/big.so, .rodata, cubin at 0x500040",
    ]
    assert (names(program), warnings) == (KERNELS | {"gamma", "product"}, [])
    assert program.images[2].load() == NEWER


def test_a_windows_library():
    start = b"MZ".ljust(60, b"\0") + struct.pack("<I", 64) + b"PE\0\0"
    program, _ = read(start + fatbin(entry(SMALL, 80, flags=LZ4)))
    assert (program.kind, origins(program)) == ("Windows binary", ["fatbin at 0x44, entry 1"])


def test_a_library_that_was_cut_off_gives_what_is_left():
    data = host({".nv_fatbin": fatbin(entry(SMALL, 80), entry(NEWER, 120, flags=SPECIFIC))})
    program, warnings = read(data[:-1000])
    assert [image.arch for image in program.images] == ["sm_80"]
    assert "entry 2 runs past the end" in warnings[-1]


@pytest.mark.parametrize("flags", [0, LZ4, ZSTD])
def test_one_damaged_cubin_is_a_warning(flags):
    bad = bytearray(entry(SMALL, 80, flags=flags))
    bad[64:128] = b"\xff" * 64
    program, warnings = read(fatbin(bytes(bad), entry(NEWER, 120, flags=SPECIFIC)))
    assert {code.function.arch for code in program.codes} == {"sm_120a"}
    (warning,) = warnings
    assert warning.startswith("input: fatbin at 0x0, entry 1: ")
    with pytest.raises(InputError, match=r"entry 1: .*damaged"):
        read(fatbin(bytes(bad)))


def test_other_architectures_are_not_even_decompressed():
    data = fatbin(entry(SMALL, 80, flags=ZSTD, claimed=1), entry(NEWER, 120, flags=ZSTD | SPECIFIC))
    program, warnings = read(data, "sm_120")
    assert (origins(program), program.skipped, warnings) == (["fatbin at 0x0, entry 2"], ("sm_80",), [])
    assert read(data, "sm_75")[0].skipped == ("sm_80", "sm_120a")


def test_ptx_is_listed_only_for_kernels_without_machine_code():
    program, _ = read(fatbin(entry(SMALL, 80), entry(MODULE + b"\0", 75, kind=PTX, flags=LZ4)))
    assert {code.function.name: code.function.missing for code in program.codes} == {
        "calls_undefined": None,
        "calls_nothing": None,
        "gamma": "it is PTX only, compiled when the program runs",
        "product": "it is PTX only, with mma instructions, compiled when the program runs",
    }
    assert len(program.codes) == 4


def test_ptx_from_nvcc_as_a_file_and_as_a_string():
    functions = [code.function for code in read(built("ptx_only.fatbin"))[0].codes]
    assert [each.name for each in functions if "mma" in each.missing] == ["_Z9tile_loopPKjS0_P6float4i"]
    assert [each.census for each in functions] == [None] * 3
    assert ptx.recognises(memoryview(MODULE))
    assert not ptx.recognises(memoryview(b"// a listing\n/*0000*/ MOV R1, R2;"))
    alone = ptx.read(Source("k.ptx", memoryview(MODULE)), Request())
    embedded, _ = read(host({".rodata": b"\0" + MODULE + b"\0"}))
    assert names(alone) == names(embedded) == {"calls_nothing", "gamma", "product"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (host({".rodata": b"hello"}), "this library holds no GPU code"),
        (wheel({"a.py": b"pass"}), "this archive holds no GPU code"),
        (built("lto_only.fatbin"), "only LTO IR"),
        (b"!<thin>\n", "thin archive"),
        (wheel({"k.cubin": SMALL})[:-30], "cut off"),
        (fatbin(entry(SMALL, 80))[:40], "cut off"),
        (fatbin(entry(SMALL, 80, flags=ZSTD, claimed=1 << 40)), "limit of 1 GiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_input_without_readable_code_has_its_own_message(data, message):
    with pytest.raises(InputError, match=message):
        read(data)


def test_limits_on_nesting_and_total_size(monkeypatch):
    data = SMALL
    for _ in range(8):
        data = wheel({"inner": data})
    with pytest.raises(InputError, match="deeper than the limit of 6"):
        read(data)
    monkeypatch.setattr(scan, "MAX_BINARY_BYTES", len(SMALL))
    with pytest.raises(InputError, match="decompresses to more than the limit"):
        read(fatbin(*[entry(SMALL, 80, flags=ZSTD)] * 2))


def test_old_code_is_disassembled_in_one_batch_and_in_bulk_only_on_request(monkeypatch):
    starts = []
    monkeypatch.setattr(nvdisasm, "disassemble", lambda code, arch, _: starts.append(arch) or {8: "EXIT;"})
    data = fatbin(*[entry(cubin("control.sm_61"), 61)] * 5)
    read(data)
    assert starts == ["sm_61"]
    monkeypatch.setattr(index, "_OLD_BYTES_UNASKED", 1000)
    assert all("only with `--arch sm_61`" in code.function.missing for code in read(data)[0].codes)
    assert starts == ["sm_61"]
    assert read(data, "sm_61")[0].codes[0].function.census.opcodes() == {"EXIT": 1}


def test_decompressed_cubins_are_not_kept():
    data = fatbin(*[entry(SMALL + bytes(1 << 20), 80, flags=ZSTD)] * 20)
    read(data)
    tracemalloc.start()
    gc.disable()
    try:
        program, _ = read(data)
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        gc.enable()
        tracemalloc.stop()
    assert len(program.images) == 20
    assert kept < 1 << 20


def test_a_writable_mapping_is_never_released():
    with mmap.mmap(-1, 4096, access=mmap.ACCESS_COPY) as mapping, memoryview(mapping) as view:
        view[:4] = b"kept"
        pages.release(view)
        assert view[:4] == b"kept"


def test_progress_reaches_its_total():
    seen = []
    data = memoryview(fatbin(entry(SMALL, 80), entry(NEWER, 120)))
    binary.read(Source("input", data), Request(progress=lambda *state: seen.append(state[1:])))
    assert seen == [(len(NEWER), total := len(SMALL) + len(NEWER)), (total, total)]


def test_damage_gives_an_input_error_and_nothing_else(monkeypatch):
    monkeypatch.setattr(index, "tallies_of", lambda codes, arch: ["not counted"] * len(codes))
    library = host({".nv_fatbin": fatbin(entry(SMALL, 80, flags=LZ4)), ".data": zstandard.compress(SMALL)})
    chance = random.Random(2)
    for whole in (library, static_library({"a.o": library}), wheel({"a.so": library}), built("lz4.fatbin")):
        assert read(whole)[0].codes
        for _ in range(300):
            data = bytearray(whole)
            for _ in range(6):
                near_an_end = chance.randrange(-300, 300)
                data[chance.choice((near_an_end, chance.randrange(len(data))))] = chance.choice((0, 1, 0xFF))
            with contextlib.suppress(InputError):
                binary.read(Source("input", memoryview(data)), Request())

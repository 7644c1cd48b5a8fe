"""AMD's assembly, disassembly, code objects and offload bundles."""

import re
import shutil
import struct
import subprocess
import sys
import zlib

import pytest
import zstandard

from sassinspect.errors import InputError
from sassinspect.isa.amd import objdump
from sassinspect.loading import load
from sassinspect.match.selection import Selection
from sassinspect.model.instruction import Flow
from sassinspect.readers.amd import code_object
from sassinspect.readers.elf import elf
from tests.amd import AMD, BUILDS, assembly, graphs, kernels, read, require_objdump, survey_of, text_of
from tests.commands import document, run

MFMA = "v_mfma_f32_16x16x4_f32 v[0:3], v4, v5, v[0:3]"
LIBRARY = {"gfx1030": ["none", "none"], "gfx90a": ["none", "present"], "gfx942": ["none", "present"]}
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="it stands a shell script in for a program")


def outline(survey):
    functions = {
        name: (graph.function.census, graph.function.is_kernel, graph.blocks, graph.calls)
        for name, graph in graphs(survey).items()
    }
    return functions, {
        name: (each.verdict, each.code.unresolved_calls) for name, each in kernels(survey).items()
    }


def verdicts(survey):
    found = {}
    for kernel in survey.kernels:
        found.setdefault(kernel.arch, []).append(kernel.verdict)
    return {arch: sorted(each) for arch, each in found.items()}


@pytest.mark.parametrize("build", BUILDS)
def test_assembly_and_disassembly_give_the_same_counts_and_graph(build):
    assembled, disassembled = survey_of(f"{build}.s.gz"), survey_of(f"{build}.objdump.gz")
    assert outline(assembled) == outline(disassembled)
    assert {kernel.arch for kernel in assembled.kernels} == {build.split(".")[1]}
    assert {kernel.arch for kernel in disassembled.kernels} == {"amdgcn"}
    assert assembled.warnings == disassembled.warnings == []


@pytest.mark.parametrize("build", BUILDS)
def test_the_code_object_gives_them_too(build):
    require_objdump(build.split(".")[1])
    assembled, binary = survey_of(f"{build}.s.gz"), survey_of(f"{build}.hsaco")
    assert outline(assembled) == outline(binary)
    stated = re.findall(r"\.vgpr_count: +(\d+)", text_of(f"{build}.s"))
    for survey in (assembled, binary):
        assert sorted(kernel.registers for kernel in survey.kernels) == sorted(map(int, stated))


@pytest.mark.parametrize("build", BUILDS)
def test_branches_go_where_llvm_objdump_says(build):
    expected = re.findall(r"\ts_c?branch.*<(\S+)\+0x(\w+)>", text_of(f"{build}.objdump"))
    found = [
        (name, f"{each.targets[0]:x}")
        for name, graph in graphs(survey_of(f"{build}.s.gz")).items()
        for each in graph.instructions
        if "branch" in each.opcode
    ]
    assert sorted(found) == sorted(expected)


@pytest.mark.parametrize("build", [build for build in BUILDS if build.startswith(("matrix", "long"))])
def test_loops_and_calls(build):
    survey = survey_of(f"{build}.s.gz")
    gemm = graphs(survey)["gemm"]
    (multiply,) = (each for each in gemm.instructions if each.form.matrix)
    assert gemm.loop_at(multiply.offset).depth == 2
    assert not any(block.unresolved or block.unreachable for block in gemm.blocks.values())
    assert any(each.opcode == "s_setpc_b64" for each in gemm.instructions) == build.startswith("long")
    found = {name: (k.verdict, [each.name for each in k.code.callees]) for name, k in kernels(survey).items()}
    assert found["calls_product"] == ("present", ["product"])
    assert found["calls_twice"] == ("none", ["twice"])
    assert found["calls_pointer"] == ("unknown", [])


def address_of(symbol, pair="s[4:5]", kind="rel32"):
    low = pair[2]
    return f"s_getpc_b64 {pair}", f"s_add_u32 s{low}, s{low}, {symbol}@{kind}@lo+4"


FUNCTIONS = (
    *(".type f,@function", "f:", MFMA, "s_setpc_b64 s[30:31]"),
    *(".type g,@function", "g:", "s_setpc_b64 s[30:31]"),
)
CALL = ("s_swappc_b64 s[30:31], s[4:5]", "s_endpgm")


@pytest.mark.parametrize(
    ("lines", "verdict"),
    [
        ((*address_of("f", kind="gotpcrel32"), "s_load_dwordx2 s[4:5], s[4:5], 0x0"), "present"),
        ((*address_of("g", "s[6:7]"), ".L1:", "s_cbranch_scc1 .L1", "s_mov_b64 s[4:5], s[6:7]"), "none"),
        ((*address_of("f"), "s_cbranch_scc1 .L1", *address_of("g"), ".L1:"), "unknown"),
        ((*address_of("g"), "s_load_dwordx4 s[4:7], s[0:1], 0x0"), "unknown"),
        (address_of("elsewhere"), "unknown"),
    ],
)
def test_a_call_is_resolved_only_if_every_path_agrees(lines, verdict):
    assert kernels(read(assembly(*lines, *CALL, *FUNCTIONS)))["k"].verdict == verdict


def test_a_tail_call_is_followed():
    tail = (".type t,@function", "t:", *address_of("f"), "s_setpc_b64 s[4:5]")
    assert kernels(read(assembly(*address_of("t"), *CALL, *tail, *FUNCTIONS)))["k"].verdict == "present"


def test_a_long_branch_as_tensile_writes_it():
    jump = ("s_getpc_b64 s[0:1]", "s_add_i32 s2, label_far, 4", "s_add_u32 s0, s0, s2", "s_setpc_b64 s[0:1]")
    graph = graphs(read(assembly(*jump, "s_endpgm", "label_far:", MFMA, "s_endpgm")))["k"]
    assert list(graph.cfg[0]) == [24]


def test_a_short_branch_back_is_no_padding():
    lines = ("s_cbranch_scc1 .L2", ".L1:", "s_endpgm", ".L2:", "s_mov_b32 s0, 0", "s_branch .L1")
    assert [tuple(targets) for _, targets in graphs(read(assembly(*lines)))["k"].cfg.adjacency()] == [
        (4, 8),
        (),
        (4,),
    ]


def test_an_aligned_loop_gets_the_assemblers_nops():
    lines = ("s_mov_b32 s0, 0", ".p2align 6", ".L1:", MFMA, "s_cbranch_scc1 .L1", "s_endpgm", ".p2align 8")
    graph = graphs(read(assembly(*lines)))["k"]
    assert (graph.loops[0].header, graph.function.census.opcodes()["s_nop"]) == (64, 15)
    assert graph.instructions[-1].flow is Flow.EXIT


def test_labels_in_a_disassembly_are_not_functions():
    text = """
0000000000001000 <k>:
	s_cbranch_scc0 skip // 000000001000: BF840001
	s_endpgm // 000000001004: BF810000
0000000000001008 <skip>:
	s_mov_b32 s0, 0 // 000000001008: BE800080
000000000000100c <again>:
	s_cbranch_scc1 again // 00000000100C: BF85FFFF
	s_endpgm // 000000001010: BF810000
	s_code_end // 000000001014: BF9F0000
0000000000001100 <other>:
	s_endpgm // 000000001100: BF810000
"""
    survey = read(text)
    assert {name: kernel.instructions for name, kernel in kernels(survey).items()} == {"k": 5, "other": 1}
    assert [loop.header for loop in graphs(survey)["k"].loops] == [12]


def test_compiler_explorer_leaves_out_the_directives():
    text = f"copy(float*):  ; @copy(float*)\n  s_endpgm\ntile(float*):\n  {MFMA}\n  s_endpgm\n"
    found = {name: kernel.verdict for name, kernel in kernels(read(text)).items()}
    assert found == {"copy(float*)": "none", "tile(float*)": "present"}


def test_a_file_with_the_texts_of_several_targets_and_of_the_host():
    parts = {"hip-amdgcn-amd-amdhsa--gfx90a": text_of("matrix.gfx90a.s"), "host-x86_64": "main:\n\tretq\n"}
    parts["hip-amdgcn-amd-amdhsa--gfx1100"] = text_of("matrix.gfx1100.s")
    mark = "# __CLANG_OFFLOAD_BUNDLE____{}__ {}\n".format
    text = "".join(mark("START", name) + part + mark("END", name) for name, part in parts.items())
    assert verdicts(read(text)) == verdicts(survey_of("matrix.gfx90a.s.gz")) | verdicts(
        survey_of("matrix.gfx1100.s.gz")
    )


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        (("v_mov_b32_e32 v0, 0",), "stops before the function ends"),
        ((".macro STEP", MFMA, ".endm", "STEP", "s_endpgm"), ".macro is not expanded"),
        ((".long 0xd3c50000", "s_endpgm"), None),
        (("v_outer_product_f32 v0, v1, v2", "s_endpgm"), None),
    ],
)
def test_what_is_not_understood_is_never_none(lines, warning):
    survey = read(assembly(*lines))
    assert survey.kernels[0].verdict == "unknown"
    assert [warning in each for each in survey.warnings] == [True] * bool(warning)


@pytest.mark.parametrize("suffix", ["s.gz", "hsaco"])
def test_source_lines(suffix):
    if suffix == "hsaco":
        require_objdump("gfx942")
    graph = graphs(survey_of(f"lines.gfx942.{suffix}"))["_Z7vecCopyPdS_S_ii"]
    store = next(each.offset for each in graph.instructions if "store" in each.opcode)
    lines = graph.function.body().source_lines()
    place = lines[max(at for at in lines if at <= store)]
    assert place.file.endswith("library.hip")
    assert "out[thread()] =" in (AMD / "src/library.hip").read_text().splitlines()[place.line - 1]


@pytest.mark.parametrize("name", ["library.so", "compressed.o", "bundle.co"])
def test_bundles(name):
    require_objdump("gfx942")
    assert verdicts(survey_of(name)) == LIBRARY
    assert [each["arch"] for each in document("kernels", AMD / name, "--arch", "gfx90a")["kernels"]] == [
        "gfx90a"
    ] * 2


def compressed(version, method):
    plain = (AMD / "bundle.co").read_bytes()
    packed = (zlib.compress, zstandard.compress)[method](plain)
    sizes = {
        1: struct.pack("<I", len(plain)),
        2: struct.pack("<II", 24 + len(packed), len(plain)),
        3: struct.pack("<QQ", 32 + len(packed), len(plain)),
    }
    return b"CCOB" + struct.pack("<HH", version, method) + sizes[version] + bytes(8) + packed


@pytest.mark.parametrize(("version", "method"), [(1, 0), (1, 1), (2, 0), (3, 1)])
def test_each_version_of_compressed_bundle(version, method):
    require_objdump("gfx942")
    assert verdicts(read(compressed(version, method) + bytes(100))) == LIBRARY


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ((AMD / "bundle.co").read_bytes()[:5000], "runs past the end"),
        ((AMD / "matrix.gfx90a.hsaco").read_bytes()[:5000], "runs past the end"),
        (compressed(2, 0)[:30] + bytes(9000), "damaged"),
        (b"CCOB" + struct.pack("<HHQQ", 3, 1, 64, 1 << 50) + bytes(64), "above the limit"),
        (b"CCOB\x09\0" + bytes(64), "newer than this release"),
    ],
    ids=["bundle", "code object", "zlib", "size", "version"],
)
def test_damage_gets_one_line(content, cause):
    with pytest.raises(InputError, match=f"^input: .*{cause}"):
        read(content)


def test_much_code_waits_for_a_target(monkeypatch):
    monkeypatch.setattr(code_object, "_BYTES_UNASKED", 1000)
    survey = read((AMD / "bundle.co").read_bytes())
    assert {kernel.verdict for kernel in survey.kernels} == {"unknown"}
    (warning,) = survey.warnings
    assert "--arch with one of gfx90a, gfx942, gfx1030" in warning


def test_only_the_code_objects_of_selected_kernels_are_disassembled():
    selection = Selection(re.compile("no_such_kernel"))
    survey = load([str(AMD / "bundle.co")], selection)
    assert [code.function.census for code in survey.programs[0].codes] == [None] * 6
    assert survey.warnings == []
    require_objdump("gfx942")
    found = document("kernels", AMD / "bundle.co", "-k", "tile<4>")["kernels"]
    assert sorted(kernel["verdict"] for kernel in found) == ["none", "present", "present"]


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """No llvm-objdump anywhere but in the folder that this gives."""
    for name in ("ROCM_PATH", "HIP_PATH", "SASSINSPECT_LLVM_OBJDUMP"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(objdump, "_ROCM", str(tmp_path / "absent"))
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


def knowing(path, *targets):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho {' '.join(targets)} >&2\n")
    path.chmod(0o755)
    return str(path)


@needs_posix
@pytest.mark.parametrize(
    ("known", "cause"), [(None, "install LLVM or ROCm"), ("gfx90a", "too old for gfx950")]
)
def test_without_a_disassembler_for_the_target(bare_machine, known, cause):
    if known:
        knowing(bare_machine / "llvm-objdump", known)
    survey = read((AMD / "matrix.gfx950.hsaco").read_bytes())
    assert {name: kernel.verdict for name, kernel in kernels(survey).items()} == dict.fromkeys(
        kernels(survey_of("matrix.gfx950.s.gz")), "unknown"
    )
    (warning,) = survey.warnings
    assert cause in warning


@needs_posix
def test_the_newest_disassembler_is_found(bare_machine, monkeypatch):
    knowing(bare_machine / "llvm-objdump", "gfx90a")
    numbered = knowing(bare_machine / "llvm-objdump-19", "gfx90a", "gfx942")
    assert objdump.program_for("gfx90a") == numbered
    in_rocm = knowing(bare_machine / "rocm/llvm/bin/llvm-objdump", "gfx90a", "gfx942", "gfx950")
    monkeypatch.setenv("ROCM_PATH", str(bare_machine / "rocm"))
    assert objdump.program_for("gfx950") == in_rocm


def test_a_newer_compilers_unused_source_fields():
    require_objdump("gfx1100")
    content = bytearray((AMD / "arithmetic.gfx1100.hsaco").read_bytes())
    head, sources = re.search(
        r"v_lshlrev_b64 .*: (\w{8}) (\w{8})", text_of("arithmetic.gfx1100.objdump")
    ).groups()
    old, new = (struct.pack("<II", int(head, 16), int(sources, 16) | third << 18) for third in (0, 0x80))
    assert old in content
    assert outline(read(content.replace(old, new))) == outline(survey_of("arithmetic.gfx1100.s.gz"))


def test_a_stripped_code_object_keeps_its_callees():
    require_objdump("gfx90a")
    content = bytearray((AMD / "matrix.gfx90a.hsaco").read_bytes())
    tables = elf.Elf(memoryview(bytes(content)))
    struct.pack_into("<I", content, tables.header.sections_at + 64 * tables.find(".symtab") + 4, 0)
    found = kernels(read(content))
    assert found["calls_pointer"].verdict == "unknown"
    assert found["calls_product"].verdict != "none"
    assert found["gemm"].instructions == kernels(survey_of("matrix.gfx90a.s.gz"))["gemm"].instructions


@pytest.mark.skipif(not shutil.which("clang-19"), reason="it needs clang-19")
@pytest.mark.parametrize("flags", [["-ffunction-sections"], ["-O0"]])
def test_an_unlinked_object_names_its_callees(flags, tmp_path):
    require_objdump("gfx90a")
    command = [
        "clang-19",
        "-x",
        "hip",
        "-nogpulib",
        "-nogpuinc",
        "-O2",
        "--offload-arch=gfx90a",
        "-S",
        *flags,
    ]
    subprocess.run(
        [*command, "--offload-device-only", AMD / "src/matrix.hip", "-o", tmp_path / "k.s"], check=True
    )
    assembler = ["clang-19", "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-c", "k.s"]
    subprocess.run(assembler, check=True, cwd=tmp_path)
    assert outline(read((tmp_path / "k.o").read_bytes())) == outline(read((tmp_path / "k.s").read_bytes()))


@pytest.mark.parametrize(
    "name", ["matrix.gfx1201.s.gz", "arithmetic.gfx1100.s.gz", "long_branches.gfx90a.objdump.gz"]
)
def test_an_extracted_listing_reads_back(name, tmp_path):
    assert run("extract", AMD / name, "--sass", "-o", tmp_path).exit_code == 0
    (written,) = tmp_path.glob("*.s")
    assert outline(read(written.read_bytes())) == outline(survey_of(name))


def test_extracted_code_objects_read_back(tmp_path):
    require_objdump("gfx942")
    assert run("extract", AMD / "compressed.o", "-o", tmp_path).exit_code == 0
    found = [verdicts(read(path.read_bytes())) for path in tmp_path.glob("*.hsaco")]
    assert {arch: each for one in found for arch, each in one.items()} == LIBRARY


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        (("--require", "tensor"), 0),
        (("--require", "v_mfma_f32_16x16x16"), 0),
        (("--forbid", "v_mfma_f32_16x16x16f16"), 1),
        (("--forbid", "v_dot"), 0),
        (("--forbid", "v_mfmaa"), 2),
        (("--forbid", "v_mov_b32_e32"), 2),
    ],
)
def test_check(rule, status):
    assert run("check", AMD / "matrix.gfx90a.s.gz", "-k", "gemm", *rule).exit_code == status


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("kernels",), "v_mfma_f32_16x16x16f16"),
        (("explain",), "Matrix-core instructions"),
        (("grep", "--tensor"), "v_mfma_f32_4x4x4f16"),
        (("show",), "s_cbranch_scc"),
        (("cfg",), "loop"),
        (("flops",), "8,192 a wavefront"),
        (("counters",), "rocprofv3"),
        (("diff", AMD / "matrix.gfx908.s.gz"), "v_mfma_f64_4x4x4f64"),
    ],
)
def test_commands_speak_amds_language(arguments, expected):
    result = run(*arguments, AMD / "matrix.gfx90a.s.gz")
    assert result.exit_code == 0
    assert expected in result.output
    assert not re.search(
        r"(?i)tensor.core|\bwarps\b|\bncu\b|nsight|\bsass\b|cubin|sassinspect record", result.output
    )

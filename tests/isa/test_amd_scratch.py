"""Before CDNA 3 and RDNA 3, only its descriptor tells a spill from an access to global memory."""

import pytest

from tests.amd import assembly, graphs, read
from tests.commands import run

MOVED = ("s_mov_b64 s[10:11], s[2:3]", "s_mov_b64 s[8:9], s[0:1]", "s_load_dwordx4 s[0:3], s[4:5], 0x0")
OFFSET = ("s_add_u32 s0, s0, s9", "s_addc_u32 s1, s1, 0")
BUILT = ("s_load_dwordx2 s[0:1], s[4:5], 0x0", "s_mov_b32 s2, -1", "s_mov_b32 s3, 0x20000")


def kernel(arch, prologue, descriptor):
    accesses = (f"buffer_{verb}_dword v1, off, {descriptor}, 0 offset:4" for verb in ("store", "load"))
    return assembly(*prologue, *accesses, "s_endpgm", arch=arch)


@pytest.mark.parametrize(
    ("arch", "prologue", "descriptor", "class_"),
    [
        ("gfx90a", (), "s[0:3]", "local-memory"),
        ("gfx908", OFFSET, "s[0:3]", "local-memory"),
        ("gfx1030", OFFSET, "s[0:3]", "local-memory"),
        ("gfx90a", MOVED, "s[8:11]", "local-memory"),
        ("gfx90a", MOVED, "s[0:3]", "global-memory"),
        ("gfx90a", BUILT, "s[0:3]", "global-memory"),
        ("gfx942", (), "s[0:3]", "global-memory"),
    ],
)
def test_the_descriptor_decides(arch, prologue, descriptor, class_):
    text = kernel(arch, prologue, descriptor)
    survey = read(text)
    assert survey.kernels[0].code.function.census.classes()[class_] == 2
    assert [each.form.class_ for each in graphs(survey)["k"].instructions[-3:-1]] == [class_] * 2
    for rule in (["--no-spills"], ["--forbid", "local-memory"]):
        assert run("check", "-", *rule, input=text).exit_code == (class_ == "local-memory")


def test_a_last_function_with_a_branch_is_whole():
    text = (
        "0000000000000000 <k>:\n"
        "\ts_cbranch_scc1 0      // 000000000000: BF850000 <k+0x4>\n"
        "\ts_endpgm              // 000000000004: BF810000\n"
    )
    survey = read(f"k.o:\tfile format elf64-amdgpu\n\nDisassembly of section .text:\n\n{text}")
    assert (survey.kernels[0].verdict, list(survey.warnings)) == ("none", [])

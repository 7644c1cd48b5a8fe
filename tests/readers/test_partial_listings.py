"""Listings that lack instructions, and listings that lack the places of subroutines."""

import json
import re
import shutil
import subprocess

import pytest

from sassinspect.analysis.cfg.graph import graphs_of
from sassinspect.model.instruction import Flow
from sassinspect.readers.elf import cubin
from sassinspect.readers.listing import emitted_json, plain
from tests.listings import FFMA, HMMA, listing
from tests.texts import LISTINGS, read_text

SM_61 = LISTINGS / "control.sm_61.nvdisasm.sass"
WHOLE = listing(scalar=f"{FFMA}; {FFMA}", tile=f"{FFMA}; {HMMA}; {FFMA}", copy="MOV R0, R1")


def kept(text, pattern):
    return "".join(line for line in text.splitlines(keepends=True) if re.search(pattern, line))


def whole(text):
    program, warnings = read_text(plain, text)
    return {code.function.name: code.is_whole for code in program.codes}, warnings


def graphs(program):
    found = graphs_of(function for code in program.codes for function in code.functions)
    return {function.name: graph for function, graph in found.items()}


@pytest.mark.parametrize("lead", ["", "\t\t"], ids=["in runs", "line by line"])
def test_one_missing_line_is_a_gap(lead):
    text = kept(WHOLE, "^(?!.*HMMA)").replace("        /*", lead + "/*")
    assert whole(text) == (
        {"scalar": True, "tile": False, "copy": True},
        ["input: the listing of tile has gaps in its offsets"],
    )


@pytest.mark.parametrize("lead", ["", "\t\t"], ids=["in runs", "line by line"])
@pytest.mark.parametrize("start", ["LDG.E R0,", "CALL.REL 0x0", "IMAD.MOV R0, RZ, RZ", "IMAD R0, RZ, RZ, R1"])
def test_a_matrix_instruction_is_not_lost_in_the_line_before_it(lead, start):
    text = listing(tile=f"{FFMA}; {start} {HMMA}; {FFMA}").replace("        /*", lead + "/*")
    program, warnings = read_text(plain, text)
    assert program.codes[0].function.census.opcodes()["unknown"] == 1
    assert "1 line was not understood" in warnings[0]


def test_every_function_of_a_filtered_listing_is_listed_and_none_is_whole():
    assert whole(kept(WHOLE, "Function|FFMA")) == (
        {"scalar": False, "tile": False, "copy": False},
        [
            "input: the listing of scalar stops before the function ends",
            "input: the listing of tile has gaps in its offsets",
            "input: the listing of copy has no instructions",
        ],
    )
    assert whole("code for sm_80\n" + kept(WHOLE, "Function|EXIT"))[1] == [
        "input: the listing of scalar starts after the function does, like that of 2 other functions"
    ]


def test_a_listing_that_ends_on_an_early_exit_is_cut():
    text = listing(k=f"MOV R0, R1; @P0 BRA 0x30; EXIT; {HMMA}")
    assert whole(text[: text.index("/*0030*/")])[0] == {"k": False}


def test_a_fragment_needs_only_to_be_contiguous():
    assert whole(f"/*0100*/ {FFMA} ;\n/*0110*/ {FFMA} ;\n") == ({"fragment at line 1": True}, [])
    assert whole(f"/*0100*/ {FFMA} ;\n/*0120*/ {FFMA} ;\n")[0] == {"fragment at line 1": False}


def test_control_words_are_no_gaps():
    text = SM_61.read_text()
    assert all(whole(text)[0].values())
    assert all(whole(kept(text, r"^\s+/\*0... *\*/\s+[@A-Z{]"))[0].values())
    assert not any(whole(kept(text, r"^(?!\s+/\*0010\*/)"))[0].values())


def test_pret_makes_a_call_of_an_indirect_jump():
    program, _ = read_text(plain, SM_61)
    found = graphs(program)
    for name in ("function_pointer", "prints", "asserts"):
        graph = found[name]
        (call,) = graph.calls
        jump = graph.instructions[graph.position(call.offset)]
        assert (jump.opcode in ("BRX", "JMX"), jump.flow) == (True, Flow.CALL)
        assert not any(block.unresolved or block.unreachable for block in graph.blocks.values())
    assert found["function_pointer"].successors(found["function_pointer"].block_at(0x98)) == [0xA8]
    assert not found["jump_table"].calls
    assert {code.function.name: code.unresolved_calls for code in program.codes}["function_pointer"] == 1


def test_the_call_returns_where_pret_says():
    text = "code for sm_61\n/*0008*/ PRET 0x28 ;\n/*0010*/ JMX R2 ;\n/*0018*/ EXIT ;\n/*0028*/ EXIT ;\n"
    (graph,) = graphs(read_text(plain, text)[0]).values()
    assert list(graph.cfg[8]) == [0x28]


def emitted(*texts, length=None):
    rows = [re.fullmatch(r"(?:(@\S+) )?(\S+) ?(.*)", text).groups() for text in texts]
    function = {
        "function-name": "k",
        "length": length or 16 * len(texts),
        "sass-instructions": [
            dict(zip(("predicate", "opcode", "operands"), row, strict=True)) for row in rows
        ],
    }
    return json.dumps([{"SM": {"version": {"major": 9, "minor": 0}}, "SchemaVersion": {}}, [function]])


CALLS = ("CALL.REL.NOINC $k$second", "CALL.REL.NOINC $__internal_0_$first", "EXIT")
TWO_RETURNS = ("@P0 BRA 0x50", "RET.REL.NODEC R2,k", "RET.REL.NODEC R2,k")
LOOP = ("MOV R0,R1", "@P0 BRA 0x60", "RET.REL.NODEC R2,k")


def test_subroutines_of_the_json_are_placed():
    program, warnings = read_text(emitted_json, emitted(*CALLS, *TWO_RETURNS, *LOOP, "BRA 0x90", "NOP"))
    graph = graphs(program)["k"]
    assert ([call.target for call in graph.calls], warnings) == ([0x60, 0x30], [])
    assert [loop.header for loop in graph.loops] == [0x60]


def test_subroutines_that_cannot_be_placed_keep_their_edges():
    program, warnings = read_text(emitted_json, emitted(*CALLS, *TWO_RETURNS, *LOOP, "RET.REL.NODEC R2,k"))
    assert "does not show where the subroutines of k start" in warnings[0]
    assert [loop.header for loop in graphs(program)["k"].loops] == [0x60]


def test_json_with_fewer_instructions_than_its_length():
    program, warnings = read_text(emitted_json, emitted("MOV R0,R1", "EXIT", length=64))
    assert (program.codes[0].is_whole, warnings) == (False, ["input: the JSON lacks some instructions of k"])


@pytest.mark.skipif(not (shutil.which("nvcc") and shutil.which("nvdisasm")), reason="nvcc is absent")
def test_the_json_gives_the_graph_of_a_cubin_with_many_subroutines(tmp_path):
    (tmp_path / "k.cu").write_text(
        """
        extern "C" __device__ __noinline__ float zeta(float a) { while (a > 1) a *= .3f; return a; }
        extern "C" __device__ __noinline__ float Alpha(float a) { return a > 1 ? zeta(a) + 1 : a; }
        __global__ void k(float* f, double* d, long* n) {
          f[0] = zeta(f[1]) / Alpha(f[2]); d[0] = pow(d[1], d[2]); n[0] = n[1] / n[2];
        }
        """
    )
    subprocess.run(["nvcc", "-cubin", "-arch=sm_90", "k.cu"], cwd=tmp_path, check=True)
    text = subprocess.check_output(["nvdisasm", "-json", "k.cubin"], cwd=tmp_path)
    (expected,) = graphs(read_text(cubin, tmp_path / "k.cubin")[0]).values()
    (graph,) = graphs(read_text(emitted_json, text)[0]).values()
    assert len(expected.routines) > 4
    assert (graph.routines, graph.blocks, graph.calls) == (expected.routines, expected.blocks, expected.calls)

"""Blocks, edges and loops, on small listings and on random graphs."""

import networkx as nx
from hypothesis import given, settings
from hypothesis import strategies as st

from sassinspect.analysis.cfg.graph import graphs_of
from sassinspect.analysis.cfg.loops import find_loops
from sassinspect.loading import load
from sassinspect.readers.io.source import Source
from tests.commands import document
from tests.paths import CORPORA


def graph(*lines):
    """Targets are written as instruction numbers in braces."""
    offsets = [hex(16 * number) for number in range(len(lines))]
    body = "".join(f"/*{16 * n:04x}*/ {line.format(*offsets)} ;\n" for n, line in enumerate(lines))
    text = f"code for sm_90\nFunction : f\n{body}..........\n"
    function = load([Source("test", memoryview(text.encode()))]).kernels[0].code.function
    return graphs_of([function])[function]


def edges(found):
    return {
        block.start: [target // 16 for target in found.successors(block)] for block in found.blocks.values()
    }


def test_conditions_without_a_guard_and_padding():
    found = graph("BRA P0, {3}", "BRA.DIV UR4, {3}", "@P1 EXIT", "EXIT", "BRA {4}", "NOP")
    assert edges(found) == {0: [1, 3], 1: [2, 3], 2: [3], 3: [], 4: []}
    assert found.blocks[64].padding and not found.loops
    assert found.cfg.edges[0, 48]["condition"] == "P0"


def test_a_call_that_never_returns_is_a_jump():
    found = graph("@P0 CALL.REL.NOINC {2}", "CALL.REL.NOINC {3}", "EXIT", "RET.REL.NODEC R2 0x0")
    assert edges(found) == {0: [1, 2], 1: [2], 2: [], 3: []}
    assert [(call.offset, call.target) for call in found.calls] == [(16, 48)]


def test_dead_code_has_no_edges_unless_an_unknown_jump_may_reach_it():
    assert edges(graph("BRA {2}", "@P0 BRA {0}", "EXIT"))[1] == []
    found = graph("BRX R2 -0x10", "@P0 BRA {0}", "EXIT")
    assert found.blocks[0].unresolved and edges(found)[1] == [2, 0]


def test_nested_and_irreducible_loops():
    nest = graph("NOP", "MOV R0, R1", "@P0 BRA {1}", "@P1 BRA {0}", "EXIT").loops
    assert [(loop.header, loop.blocks, loop.depth) for loop in nest] == [(0, [0, 16, 48], 1), (16, [16], 2)]
    (loop,) = graph("@P0 BRA {2}", "MOV R0, R1", "@P1 BRA {1}", "EXIT").loops
    assert loop.irreducible and loop.blocks == [16, 32]


def test_blocks_carry_their_execution_counts():
    (function,) = document("cfg", CORPORA / "reports" / "zoo_full.ncu-rep", "--launch", "0")["functions"]
    executed = {block["first"]: block["executed"] for block in function["blocks"]}
    assert (executed[0], executed[function["loops"][0]["header"]]) == (8, 8 * 13)


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.lists(st.integers(0, 9), max_size=3), min_size=10, max_size=10))
def test_outermost_loops_are_the_cycles(targets):
    successors = dict(enumerate(targets))
    digraph = nx.DiGraph(successors)
    cycles = [part for part in nx.strongly_connected_components(digraph) if digraph.subgraph(part).size()]
    outermost = [loop.blocks for loop in find_loops(successors, successors) if loop.depth == 1]
    assert sorted(outermost) == sorted(map(sorted, cycles))

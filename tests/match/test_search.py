"""The shortcuts of a search, against a regular expression on each line that nvdisasm prints."""

import re
from collections import Counter
from functools import cache

import pytest

from sassinspect.analysis import search
from sassinspect.analysis.cfg import graph
from sassinspect.analysis.search import Search
from sassinspect.isa.nvidia import finder, nvdisasm, text
from sassinspect.isa.nvidia.branches import rebased
from sassinspect.loading import load
from sassinspect.match.patterns import line_matcher, mnemonic_matcher
from sassinspect.model.progress import no_progress
from sassinspect.readers.io.source import Source
from tests.paths import CORPORA

pytestmark = pytest.mark.skipif(not nvdisasm.find(), reason="nvdisasm is absent")

FILES = ["matrix.sm_75", "control.sm_80", "matrix.sm_90a", "matrix.sm_100a", "matrix.sm_120a"]
FROM_THE_CENSUS = ["HMMA", "UTCHMMA|DMMA", r"\bFFMA\b", "HMMA.*BF16", r"HMMA\.16816\.F32", "LDG", "@?IMAD"]
FROM_THE_WORDS = [r"LDG\.E\.64", r"R1\d, RZ", "^@", "BRA 0x[1-3]", "MOV", r"reuse|\.F64", "MMA", "HMMA.*R8$"]


@cache
def kernels():
    return load([str(CORPORA / "cubins" / f"{name}.cubin") for name in FILES]).kernels


@pytest.fixture(scope="module")
def lines():
    """Of each function. All of one cubin are disassembled at once, each at its own address."""
    by_arch = {}
    for function in dict.fromkeys(function for kernel in kernels() for function in kernel.functions):
        by_arch.setdefault(function.arch, {})[function] = function.body().code
    found = {}
    for arch, codes in by_arch.items():
        printed, start = nvdisasm.disassemble(b"".join(codes.values()), arch), 0
        for function, code in codes.items():
            own = range(start, start + len(code), 16)
            found[function] = [text.split(rebased(printed[at], start)) for at in own]
            start += len(code)
    return found


def expected(lines, pattern, invert=False):
    return +Counter(
        {
            kernel: sum(
                bool(re.search(pattern, line.text)) != invert
                for each in kernel.functions
                for line in lines[each]
            )
            for kernel in kernels()
        }
    )


def searching(pattern, invert=False):
    return Search(line_matcher([re.compile(pattern)], frozenset(), invert), no_progress)


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("pattern", FROM_THE_CENSUS)
def test_an_opcode_or_a_matrix_modifier_needs_no_disassembler(lines, pattern, invert, monkeypatch):
    monkeypatch.delattr(nvdisasm, "disassemble")
    assert searching(pattern, invert).counts(kernels(), False) == expected(lines, pattern, invert) != {}


@pytest.mark.parametrize("pattern", FROM_THE_WORDS)
def test_any_other_pattern_disassembles_no_word_twice(lines, pattern, monkeypatch):
    one = searching(pattern)
    assert one.counts(kernels(), False) == expected(lines, pattern) != {}
    monkeypatch.delattr(nvdisasm, "disassemble")
    assert one.with_a_match(kernels()) == list(expected(lines, pattern))


def test_a_list_of_kernels_stops_at_the_first_matches(monkeypatch):
    sizes, disassemble = [], nvdisasm.disassemble
    monkeypatch.setattr(
        nvdisasm, "disassemble", lambda code, *a, **k: sizes.append(len(code)) or disassemble(code, *a, **k)
    )
    monkeypatch.setattr(search, "_ROUNDS", (2, None))
    assert searching(r"R\d").with_a_match(kernels()) == list(kernels())
    assert sum(sizes) <= 2 * 16 * sum(len(kernel.functions) for kernel in kernels())


def test_sifting_loses_no_match(lines, monkeypatch):
    monkeypatch.setattr(search, "_BATCH_INSTRUCTIONS", sum(kernel.instructions for kernel in kernels()) // 2)
    found = Counter()
    for kernel, _, positions in searching(r"\.64 R").matches(kernels(), False):
        found[kernel] += len(positions)
    assert found == expected(lines, r"\.64 R") != {}


def test_a_search_that_must_forget_its_answers_finds_the_same(lines, monkeypatch):
    monkeypatch.setattr(finder, "_MOST_REMEMBERED", 0)
    monkeypatch.setattr(search, "_SIFTED_LINES", sum(kernel.instructions for kernel in kernels()) // 3)
    assert searching(r"\.64 R").counts(kernels(), False) == expected(lines, r"\.64 R") != {}


def test_each_word_of_a_group_has_the_groups_mnemonic(lines):
    found = Search(mnemonic_matcher(r"\w$"), no_progress).found(lines)
    assert {function: [own.mnemonics[each] for each in own.numbers] for function, own in found.items()} == {
        function: [".".join((line.opcode, *line.modifiers)) for line in own]
        for function, own in lines.items()
    }


def test_a_word_that_nvdisasm_passes_over_is_decoded_only_if_it_may_match(monkeypatch):
    (function, *_), word = kernels()[0].functions, (0x000FE400000000FF000000BABBB9723E).to_bytes(16, "little")
    content = (CORPORA / "cubins" / f"{FILES[0]}.cubin").read_bytes()
    at = content.index(function.body().code)
    assert nvdisasm.disassemble(word, function.arch) == {}
    (changed,) = [
        each
        for each in load(
            [Source("changed.cubin", memoryview(content[:at] + word + content[at + 16 :]))]
        ).kernels
        if each.name == function.name
    ]
    assert searching("babbb9").counts([changed], False) == {changed: 1}
    monkeypatch.delattr(graph, "graphs_of")
    assert searching("EXIT.*nothing").counts([changed], False) == {}

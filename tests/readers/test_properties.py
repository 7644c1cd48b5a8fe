"""What holds for any input: whole, cut off or changed at random. The seeds are fixed."""

import gzip
from random import Random

import pytest

from fuzz import exercise, mutations
from fuzz.seeds import SEEDS
from sassinspect.analysis.cfg.graph import graphs_of
from sassinspect.isa.nvidia import nvdisasm
from sassinspect.loading import load
from sassinspect.readers.io.source import Source
from tests import binaries, reports
from tests.paths import CORPORA

CUTS = 40
TEXTS = ("layers", "listing", "log", "dot", "amd-text")
STATEMENTS = (
    "LDG.E R2, [R8.64]",
    "FFMA R0, R2, R3, R0",
    "HMMA.16816.F32 R4, R8, R2, R4",
    "STG.E [R8.64], R0",
    "NOP",
    "EXIT",
    "BRA `(.L_{})",
    "BRA `(.L_{})",
    "CALL.REL.NOINC `(.L_{})",
    "BRX R2 -0x10",
    "RET.REL.NODEC R4 0x0",
    "NEWOP R1, R2",
)


@pytest.fixture
def no_disassembler(monkeypatch):
    for variable in ("SASSINSPECT_NVDISASM", "SASSINSPECT_LLVM_OBJDUMP"):
        monkeypatch.setenv(variable, "no-such-program")


def test_random_control_flow_is_partitioned_and_reconciles():
    random = Random(1)
    for _ in range(200):
        size = random.randint(1, 30)
        lines = []
        for at in range(size):
            statement = random.choice(STATEMENTS).format(random.randrange(size))
            lines += (f".L_{at}:", f"{random.choice(('', '@P0 '))}{statement};")
        survey = exercise.read("\n".join(["code for sm_80", "Function : k", *lines]).encode())
        assert [kernel.instructions for kernel in survey.kernels] == [size]


@pytest.mark.skipif(not nvdisasm.find(), reason="nvdisasm is absent")
def test_the_census_equals_the_decode_also_with_holes_and_foreign_words():
    random = Random(2)
    sound = [binaries.cubin(f"{name}.sm_90a") for name in ("control", "matrix", "arithmetic")]
    damaged = sound[0]
    for kernel in load([Source("sound", memoryview(damaged))]).kernels:
        code = kernel.code.function.body().code
        for word in (bytes(16), b"\xff" * 16):
            damaged = reports.overwritten(
                damaged, sound[0].index(code) + random.randrange(0, len(code), 16), word
            )
    survey = load([Source("input", memoryview(data)) for data in (*sound, damaged)])
    graphs = graphs_of(function for kernel in survey.kernels for function in kernel.functions)
    assert any(graph.undecoded for graph in graphs.values())
    for graph in graphs.values():
        exercise.check_graph(graph)


@pytest.mark.parametrize("target", SEEDS)
def test_a_prefix_or_a_change_gives_a_result_or_our_own_error(target, no_disassembler):
    random = Random(target)
    run = exercise.dot if target == "dot" else exercise.program
    change = mutations.with_text_changed if target in TEXTS else mutations.with_field_changed
    seeds = list(SEEDS[target]())
    assert seeds
    for _ in range(25):
        seed = random.choice(seeds)
        run(seed[: random.randrange(len(seed))])
        run(change(change(seed, random), random))


def whole_inputs():
    callee = binaries.cubin("callee.sm_80")
    fatbin = binaries.fatbin(*(binaries.entry(callee, 80, flags=flags) for flags in (binaries.ZSTD, 0)))
    yield from {"cubin": callee, "fatbin": fatbin, "engine": binaries.engine(callee)}.items()
    yield "library", binaries.host({".nv_fatbin": fatbin})
    yield "report", reports.recorded("linked_callee")
    for pattern in ("listings/callee.*", "listings/linked_callee.*", "listings/zoo.details.*"):
        yield from ((path.name, path.read_bytes()) for path in sorted(CORPORA.glob(pattern)))
    yield "amd", gzip.decompress((CORPORA / "amd" / "matrix.gfx90a.objdump.gz").read_bytes())
    yield "zoo.raw.csv", (CORPORA / "listings" / "zoo.raw.csv").read_bytes()


@pytest.mark.parametrize("data", [pytest.param(data, id=name) for name, data in whole_inputs()])
def test_a_cut_never_makes_a_kernel_with_matrix_instructions_none(data, no_disassembler):
    random = Random(len(data))
    with_matrix = {kernel.name for kernel in exercise.read(data).kernels if kernel.verdict != "none"}
    assert with_matrix
    for size in random.sample(range(len(data)), CUTS):
        with exercise.refusal_allowed():
            for kernel in load([Source(exercise.NAME, memoryview(data[:size]))]).kernels:
                assert kernel.name not in with_matrix or kernel.verdict != "none", size

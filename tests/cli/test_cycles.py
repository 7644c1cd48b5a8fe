"""`cycles` as its user meets it, and the same figures in `explain`, `diff`, `check` and Python."""

from types import SimpleNamespace

import pytest

import sassinspect
from sassinspect.analysis.cfg.graph import graphs_of
from sassinspect.analysis.function import analyses_of
from sassinspect.analysis.patterns.stalls import causes_of
from sassinspect.loading import load
from sassinspect.model.launch import Device
from sassinspect.render.words import Words
from tests.commands import codes, document, entry_of, named, on_terminal, run
from tests.paths import CORPORA, SHARED, needs_shared
from tests.profiles import CYCLES, HMMA, PIPE, explained, explained_code, launch_of, said, surveyed

LIMITS, TILES = CORPORA / "cycles/limits.cubin", CORPORA / "cycles/tiles.cubin"
REPORTS = CORPORA / "reports"
A100 = Device("NVIDIA A100", "sm_80", 108)  # a block can have 163 KiB


def text(*arguments):
    result = run("cycles", *arguments)
    assert result.exit_code == 0, result.stderr
    return " ".join(result.stdout.split())


def test_a_full_pipe_is_named_with_what_fills_it():
    (loop,) = named(document("cycles", LIMITS, "--warps", 8), "exponentials")["loops"]
    assert (loop["pipes"]["xu"], loop["pipes"]["tensor"], loop["floor"]) == (8 * 32, 8 * 6, 8 * 32)
    assert (loop["limit"], loop["tensor_ceiling_percent"], loop["source"]["line"]) == ("xu", 18.75, 16)
    shown = text(LIMITS, "-k", "exponentials", "--warps", 8)
    assert (
        "The limit is the special-function pipe (xu). It is filled by: 256 cycles 4 MUFU.EX2 limits.cu:18"
        in shown
    )
    assert "at most 19% of the time" in shown


def test_a_chain_is_limited_by_latency_until_warps_hide_it():
    alone, many = (named(document("cycles", LIMITS, "--warps", n), "chain")["loops"][0] for n in (1, 16))
    assert (alone["limit"], alone["delays"][0]["mnemonic"], many["limit"]) == ("latency", "FFMA", "issue")
    assert 32 * 4 <= alone["floor"] <= 32 * 4 + 10  # an FFMA's result takes 4 cycles, and the branch 10
    assert "With 2 warps it would take" in text(LIMITS, "-k", "chain", "--warps", 1)


def test_warps_come_from_the_occupancy():
    kernel = named(document("cycles", LIMITS, "--block", 256, "--shared", 100_000), "chain")
    assert (kernel["occupancy"]["blocks"], kernel["occupancy"]["limit"], kernel["loops"][0]["warps"]) == (
        2,
        "shared",
        4,
    )
    assert "75 KiB of shared memory (it has 100,000 bytes) would fit a third" in text(
        LIMITS, "-k", "chain", "--block", 256, "--shared", 100_000
    )
    assert named(document("cycles", LIMITS), "chain")["occupancy"] is None
    assert "cannot be launched: it needs 300,000 bytes" in text(
        LIMITS, "-k", "chain", "--block", 32, "--shared", 300_000
    )


def test_a_launch_overrides_the_options_and_says_so():
    result = run("cycles", REPORTS / "gemm_deep.ncu-rep", "--block", 32)
    assert ("blocks of 256 threads" in result.stdout, "--block is for code without" in result.stderr) == (
        True,
        True,
    )


def test_a_profile_explains_the_gap():
    shown = text(REPORTS / "gemm_vectors.ncu-rep")
    assert all(
        each in shown for each in ("floor", "measured", "Its warps waited for data from global memory")
    )


def test_a_producer_warp_is_left_out():
    loop = named(document("cycles", REPORTS / "symptoms.ncu-rep"), "specialised")["loops"][0]
    assert (loop["warps_from"], loop["matrix_instructions"] > 0) == ("role", True)


@pytest.mark.parametrize(
    ("arguments", "caveat", "words"),
    [
        ((LIMITS, "-k", "straight"), "no-loops", "It has no loop that runs"),
        ((TILES, "-k", "unrolled"), "no-simulation", "There is no estimate for sm_80"),
        ((CORPORA / "cubins/control.sm_70.cubin", "-k", "nested"), "no-pipes", "no occupancy for sm_70"),
        ((CORPORA / "faults/triton_small_k.gfx942.s",), "no-pipes", "no occupancy for gfx942"),
        ((CORPORA / "cubins/control.sm_120a.cubin", "-k", "nested"), "not-measured", "not from a GPU"),
    ],
)
def test_what_cannot_be_said_gets_one_line(arguments, caveat, words):
    kernel = document("cycles", *arguments)["kernels"][0]
    assert caveat in kernel["caveats"]
    assert all(loop["estimate"] is None for loop in kernel["loops"])
    assert words in text(*arguments)


def test_a_listing_without_control_bits_has_pipes_but_no_estimate(tmp_path):
    body = f"/*0000*/ {HMMA} ;\n/*0010*/ @P0 BRA 0x0 ;\n/*0020*/ EXIT ;"
    (path := tmp_path / "k.sass").write_text(f"code for sm_90\nFunction : k\n{body}\n..........\n")
    (loop,) = document("cycles", path, "--warps", 2)["kernels"][0]["loops"]
    assert (loop["floor"], loop["estimate"], loop["own_path"]) == (12, None, None)
    assert "no control bits" in text(path)


def test_it_fits_a_terminal():
    assert max(map(len, on_terminal("cycles", LIMITS, "--warps", 1, "--block", 128).splitlines())) <= 80


@needs_shared
def test_long_places_in_a_table_fit_a_terminal_too():
    assert max(map(len, on_terminal("cycles", SHARED / "loops/tiles.ncu-repz").splitlines())) <= 80


def loop_of(*body):
    return ["top: NOP", *body, "@P0 BRA {top}", "EXIT"]


@pytest.mark.parametrize(
    ("body", "words", "advice"),
    [
        (["MUFU.EX2 R20, R20"] * 2, "2 MUFU.EX2 at 0x10", "for each exponential"),
        (["MUFU.EX2 R20, R20", "MUFU.RCP R20, R20"], "special-function pipe", "tanh.approx"),
        (["LDS.U8 R20, [R0]", "I2F.S8 R8, R20", "I2F.S8 R9, R20"], "2 I2F.S8", "0x6400"),
        (["DMUL R20, R20, R22"] * 8, "the FP64 pipe", "0.5f"),
        (["IMAD R20, R0, R21, R22"] * 20, "40 cycles there, and only 6", "Do less other work"),
    ],
)
def test_pipe_bound_has_a_step_for_each_filler(body, words, advice):
    findings = said(explained_code(loop_of(*body, HMMA)))
    assert (words in findings["pipe-bound"].message, advice in findings["pipe-bound"].advice) == (True, True)
    assert not any("Store the operands" in (each.advice or "") for each in findings.values())


def test_a_pipe_with_room_is_no_finding():
    assert "pipe-bound" not in said(explained_code(loop_of("MUFU.EX2 R20, R20", HMMA)))


@pytest.mark.parametrize(("busy", "expected"), [(0.9, True), (0.2, False)])
def test_a_profile_must_show_the_pipe_full(busy, expected):
    lines = loop_of(*[("MUFU.EX2 R20, R20", {"mio_throttle": 500})] * 4, HMMA)
    metrics = {PIPE: 100 * busy * 6 / 32, CYCLES: 10**6 * 32 / (132 * 4) / busy}
    findings = said(explained(launch_of(lines, runs=10**6, metrics=metrics)))
    assert ("pipe-bound" in findings, "stalled-loop" in findings) == (expected, not expected)
    assert not any("shared-memory" in each.message for each in findings.values())


def test_without_samples_the_tensor_counter_must_show_the_pipe_full():
    lines = loop_of(*["MUFU.EX2 R20, R20"] * 4, HMMA)
    findings = [said(explained(launch_of(lines, metrics={PIPE: busy}))) for busy in (2.0, 15.0)]
    assert ["pipe-bound" in each for each in findings] == [False, True]


def test_converting_an_earlier_result_is_not_blamed_on_storage():
    converts = [f"F2FP.F16.F32.PACK_AB R{8 + k}, R4, R5" for k in range(4)]
    lines = loop_of("HMMA.16816.F32 R4, R24, R28, RZ", *converts, "HMMA.16816.F32 R16, R8, R12, R16")
    assert "operand-bound" not in said(explained_code(lines))


@pytest.mark.parametrize(
    ("name", "others", "at_least", "is_bound"),
    [
        ("vector_copy_with_tail", 1.6, False, False),
        ("scalar_copy_unrolled", 10.4, False, True),
        ("scalar_copy_loop", 2.3, True, True),
    ],
)
def test_feeding_follows_one_path(name, others, at_least, is_bound):
    kernel = named(document("explain", TILES), name)
    loop = kernel["matrix_loop"]
    assert sum(loop["per_matrix_instruction"].values()) == pytest.approx(others, abs=0.05)
    assert (loop["at_least"], "operand-bound" in codes(kernel)) == (at_least, is_bound)


def test_a_transposition_by_bytes_is_operand_bound():
    (finding,) = document("explain", CORPORA / "cycles/triton_fp8_b_row_major.cubin")["kernels"][0][
        "findings"
    ]
    assert (finding["code"], "48 PRMT and 64 STS.U8" in finding["message"]) == ("operand-bound", True)
    assert "K contiguous" in finding["advice"]


def test_a_loop_that_calls_its_multiplies_is_the_matrix_loop():
    loop = named(document("explain", LIMITS), "emulated")["matrix_loop"]
    assert (loop["header"], loop["matrix_instructions"], loop["limit"]) == (0xE0, 2, "alu")


def test_advice_says_whether_shared_memory_has_room():
    def advice(shared):
        lines = loop_of(
            "LDGSTS.E.128 [R0], [R2.64]", ("DEPBAR.LE SB0, 0x0", {"long_scoreboard": 900}), HMMA, HMMA
        )
        launch = launch_of(lines, device=A100, threads_per_block=512, registers=128, shared_bytes=shared)
        return said(explained(launch))["stalled-loop"].advice

    assert "has room for another buffer of 8 KiB: a block can take 147 KiB more" in advice(16 * 1024)
    assert "a block can take only 3 KiB more" in advice(160 * 1024)


@needs_shared
def test_tritons_special_functions_are_pipe_bound():
    found = document("explain", SHARED / "loops/tiles.ncu-repz")
    assert [launch for launch in range(12) if "pipe-bound" in codes(entry_of(found, launch))] == [7, 10, 11]
    assert all(codes(entry_of(found, launch)) == {"pipe-bound"} for launch in (7, 10, 11))


def cause_at(kernel, position):
    causes = causes_of(analyses_of(kernel, graphs_of(kernel.functions))[0])[position]
    return {reason: Words(kernel).say(fact) for reason, fact in causes.items()}


def test_the_page_gets_a_stalls_cause_from_the_tracer():
    lines = loop_of(("MUFU.EX2 R20, R20", {"mio_throttle": 5}), ("LDS R8, [R0]", {"mio_throttle": 5}))
    (kernel,) = surveyed(launch_of(lines)).kernels
    assert cause_at(kernel, 1) == {"mio_throttle": "the busy special-function pipe"}
    assert cause_at(kernel, 2) == {"mio_throttle": "the queue of shared-memory accesses"}
    (kernel,) = surveyed(launch_of(loop_of(("LD.E R8, [R2.64]", {"mio_throttle": 5}), HMMA))).kernels
    assert cause_at(kernel, 1) == {"mio_throttle": "the queue of global-memory accesses"}


@needs_shared
def test_a_wait_for_wgmma_has_the_findings_cause():
    (kernel,) = load([str(SHARED / "public/reports/h100_2024_wgmma.ncu-rep")]).kernels
    assert "the multiply to finish" in cause_at(kernel, 0x1760 // 16).values()


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ((LIMITS, "-k", "exponentials", "--min-tensor-ceiling", 18), 0),
        ((LIMITS, "-k", "exponentials", "--min-tensor-ceiling", 19), 1),
        ((LIMITS, "-k", "chain", "--min-tensor-ceiling", 1), 1),  # it has no matrix instruction
        ((TILES, "-k", "copy_loop", "--min-tensor-ceiling", 90), 2),  # its inner loop has no count
        ((CORPORA / "cubins/tcgen05.sm_100a.cubin", "--min-tensor-ceiling", 1), 2),
        ((LIMITS, "--min-occupancy", 100, "--block", 256, "--shared", 0), 0),
        ((LIMITS, "--min-occupancy", 26, "--block", 256, "--shared", 100_000), 1),
        ((LIMITS, "--min-occupancy", 1), 2),
        ((REPORTS / "gemm_vectors.ncu-rep", "--min-occupancy", 25), 0),
        ((REPORTS / "gemm_vectors.ncu-rep", "--min-occupancy", 26), 1),
    ],
)
def test_check(arguments, status):
    assert run("check", *arguments).exit_code == status


@pytest.mark.parametrize(("table", "status"), [("shared = 0", 0), ("shared = 200000", 1), ("shared = -1", 2)])
def test_rules_in_a_file(tmp_path, table, status):
    rules = ['kernel = "expon"', "min-tensor-ceiling = 5.5", "min-occupancy = 50", "block = 256", table]
    (path := tmp_path / "pyproject.toml").write_text("\n".join(["[[tool.sassinspect.check]]", *rules]))
    assert run("check", LIMITS, "--config", path).exit_code == status


def test_diff_shows_floor_and_occupancy():
    builds = [CORPORA / f"variants/{name}.cubin" for name in ("base", "capped")]
    (kernel,) = document("diff", *builds, "--block", 256)["kernels"]
    assert [kernel["occupancy"][side]["blocks"] for side in ("old", "new")] == [5, 8]  # 46 registers, then 32
    new = kernel["loops"][0]["new"]
    assert (new["limit"], new["floor"]) == ("lsu", 16 * 49 * 4)  # warps, spills and reloads, cycles
    shown = run("diff", *builds, "--block", 256).stdout
    assert ("5 → 8 blocks" in shown, "3,136 cycles for 16 warps (lsu)" in shown) == (True, True)


def test_a_compiled_triton_kernel_brings_its_configuration():
    metadata = SimpleNamespace(num_warps=8, shared=100_000)
    compiled = SimpleNamespace(asm={"cubin": LIMITS.read_bytes()}, metadata=metadata)
    kernel = sassinspect.load(compiled).kernel("exponentials")
    cycles = kernel.cycles()
    assert (cycles.occupancy.blocks, cycles.occupancy.percent, cycles.loops[0].warps) == (2, 25, 4)
    assert (cycles.loops[0].limit, cycles.loops[0].pipes["xu"]) == ("xu", 4 * 32)
    assert kernel.occupancy(shared=0).blocks == 8
    assert "special-function pipe" in str(cycles)
    with pytest.raises(AssertionError, match="16 of 64 warps"):
        sassinspect.assert_kernels(compiled, min_occupancy=50)
    with pytest.raises(sassinspect.InputError, match="block must be at least 1"):
        kernel.cycles(block=0)

from dataclasses import replace

import pytest

from sassinspect.analysis.flops.peak import BY_COUNTER, BY_OPERATIONS, BY_RATED_COUNTER, peak_of
from sassinspect.loading import load
from sassinspect.model.launch import Device, Launch
from sassinspect.profilers.ncu.chips import architecture
from sassinspect.profilers.ncu.rates import listed_rate, reported_rates
from sassinspect.render.text.explain import headline_text
from tests.commands import document, entry_of, run
from tests.paths import CORPORA, SHARED, needs_shared
from tests.profiles import CYCLES, H100, HMMA, PIPE, explained, launch_of, surveyed

PLAIN = [HMMA, "EXIT"]
INFLATED = ["HFMA2.MMA R0, -RZ, RZ, 0, 0", *PLAIN]
# An HMMA.16816 is 4,096 operations, which is one cycle of an H100's SM.
HALF = {"runs": 132 * 500, "metrics": {CYCLES: 1000.0}}
B200 = Device("NVIDIA B200", "sm_100", 148)
RTX_4060 = Device("NVIDIA GeForce RTX 4060", "sm_89", 24)
WGMMA = ["HGMMA.64x128x16.F32.BF16 R24, gdesc[UR12], R24, gsb0", "EXIT"]
OPS = "sm__ops_path_tensor_"
SAMPLED = "TPC.TriageCompute.sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed"


def peak(*launches):
    return peak_of(surveyed(*launches).kernels[0])


def log(device, metrics):
    """A launch without code."""
    return Launch(0, "kernel", device=device, metrics=metrics)


def test_operations_come_first_and_the_counter_goes_beside_them():
    found = peak(launch_of(PLAIN, runs=HALF["runs"], metrics={PIPE: 75.0, CYCLES: 1000.0}))
    assert (found.percent, found.method, found.busy, found.is_busier) == (50, BY_OPERATIONS, 75, True)
    assert peak(launch_of(PLAIN, **HALF)).busy is None


@pytest.mark.parametrize(
    ("line", "device", "shown"),
    [
        (WGMMA[0], H100, "48.0%"),
        (HMMA, H100, "32.0%"),
        ("HMMA.1688.F32.BF16 R4, R8, R12, R4", H100, "24.0%"),
        ("HMMA.1688.F32.TF32 R4, R8, R12, R4", H100, "32.0%"),
        ("IMMA.16832.S8.S8 R4, R8.ROW, R12.COL, R4", B200, "12.0%"),
        ("IMMA.16816.S8.S8 R4, R8.ROW, R12.COL, R4", B200, "6.0%"),
        ("HMMA.SP.16832.F32 R4, R8, R12, R4, R0, 0x0", B200, "<=12.0%"),
        (HMMA, Device("NVIDIA H20", "sm_90", 78), "48.0%"),
        (HMMA, Device("NVIDIA A100", "sm_80", 108), "48.0%"),
        (HMMA, RTX_4060, "96.0%"),
        ("HMMA.16816.F16 R4, R8, R12, R4", RTX_4060, "48.0%"),
        (HMMA, Device("NVIDIA L4", "sm_89", 58), "48.0%"),
        (HMMA, Device(None, "sm_89", 24), ">=48.0%"),
        (HMMA, Device("NVIDIA GeForce RTX 3090", "sm_86", 82), ">=48.0%"),
    ],
)
def test_the_counter_stands_in_at_the_pace_of_the_instructions(line, device, shown):
    found = peak(launch_of([line, "EXIT"], device=device, metrics={PIPE: 48.0}))
    assert (str(found), found.method, found.metric) == (shown, BY_COUNTER, PIPE)
    assert (found.note is None) == (shown == "48.0%")
    assert found.busy == (96 if shown == "96.0%" else 48)


@pytest.mark.parametrize(("tc", "shown"), [(None, "<=40.0%"), (41.0, "40.0%"), (0.0, "<=10.0%")])
def test_without_code_other_counters_tell_mma_sync_from_tcgen05(tc, shown):
    others = (
        {}
        if tc is None
        else {PIPE.replace("tensor", "tc"): tc, PIPE.replace("tensor", "tensor_subpipe_dmma"): 0.0}
    )
    assert str(peak(log(B200, {PIPE: 40.0} | others))) == shown


def test_a_sampled_counter_is_the_last_resort():
    assert peak(launch_of(WGMMA, metrics={SAMPLED: 20.0, PIPE: 60.0}))[:3] == (60, BY_COUNTER, PIPE)
    assert str(peak(launch_of(WGMMA, metrics={SAMPLED: 20.0}))) == ">=20.0%"


@pytest.mark.parametrize("device", [RTX_4060, Device("NVIDIA GeForce RTX 3060", "sm_86", 24)])
@pytest.mark.parametrize(("sums", "counter", "percent"), [("F32", 45.0, 90), ("F16", 45.0, 45)])
def test_a_geforce_has_half_the_rate_with_fp32_sums(device, sums, counter, percent):
    lines = [f"HMMA.16816.{sums} R4, R8, R12, R4", "EXIT"]  # 4,096 operations, of 512 or 1,024 a cycle
    found = peak(launch_of(lines, runs=24 * 900, device=device, metrics={PIPE: counter, CYCLES: 8000.0}))
    assert (found.percent, found.busy) == pytest.approx((percent, percent))


@pytest.mark.parametrize(
    "stated",
    [
        {f"{OPS}src_fp16_dst_fp32_sparsity_off.avg.peak_sustained": 1024.0},
        {f"{OPS}src_fp16_dst_fp32.avg.peak_sustained": 2048.0},
        {f"{OPS}src_fp16_dst_fp32_sparsity_off.sum.peak_sustained": 24 * 1024.0},
    ],
)
@pytest.mark.parametrize("name", ["NVIDIA L4", "NVIDIA GeForce RTX 4060"])
def test_a_reports_own_rate_comes_before_the_table(name, stated):
    launch = launch_of(
        PLAIN, runs=24 * 900, device=Device(name, "sm_89", 24), metrics={CYCLES: 8000.0} | stated
    )
    assert peak(launch).percent == pytest.approx(45)


def test_the_peak_of_mma_sync_is_not_the_chips():
    stated = {f"{OPS}op_hmma_src_fp16_dst_fp32_sparsity_off.avg.peak_sustained": 2048.0, CYCLES: 1000.0}
    assert peak(launch_of(PLAIN, runs=148 * 500, device=B200, metrics=stated)).percent == 25


@pytest.mark.parametrize(
    ("counter", "rate"),
    [
        ("src_fp4_dst_fp32", 32768),
        ("op_utcqmma_src_fp4_fp6_fp8_dst_fp32_sparsity_off", 16384),
        ("op_utchmma_src_bf16_dst_fp32_sparsity_on", 2 * 8192),
    ],
)
def test_the_rate_goes_by_the_opcode_and_by_sparsity(counter, rate):
    assert peak(log(B200, {f"{OPS}{counter}.sum": 148 * 300.0 * rate, CYCLES: 1000.0})).percent == 30


def test_an_operation_counter_may_state_the_share_itself():
    share = f"{OPS}src_fp16_dst_fp32_sparsity_off.avg.pct_of_peak_sustained_elapsed"
    found = peak(log(Device("NVIDIA GeForce RTX 4060", "sm_89"), {share: 94.8, PIPE: 47.4}))
    assert (str(found), found.method, found.busy) == ("94.8%", BY_RATED_COUNTER, 94.8)


def test_operations_of_a_minor_type_do_not_stand_for_the_kernel():
    metrics = {f"{OPS}src_int8.sum": 108 * 4096.0, CYCLES: 1000.0, PIPE: 80.0}
    assert peak(log(Device("NVIDIA A100", "sm_80", 108), metrics))[:2] == (80, BY_COUNTER)


def test_a_gpu_without_tensor_cores_has_no_peak_and_no_tensor_core_work():
    launch = launch_of(PLAIN, device=Device("NVIDIA GeForce GTX 1660 SUPER", "sm_75", 22))
    assert peak(launch) is None
    assert headline_text(explained(launch)).endswith(", on a GPU that has no tensor cores.")
    both = headline_text(explained(launch, launch_of(PLAIN, id=1)))
    assert both.startswith("Tensor-core work in 1 of 2 launches")
    assert both.endswith("In 1 launch matrix instructions ran on a GPU that has no tensor cores.")


def test_a_sparse_instruction_has_twice_the_rate():
    assert peak(launch_of(["HMMA.SP.16832.F32 R4, R8, R12, R4, R0, 0x0", "EXIT"], **HALF)).percent == 50


def test_a_counter_that_can_be_inflated_is_only_a_bound():
    assert str(peak(launch_of(INFLATED, metrics={PIPE: 70.0}))) == "<=46.7%"
    assert peak(launch_of(INFLATED, runs=HALF["runs"], metrics={PIPE: 70.0, CYCLES: 1000.0})).percent == 50


def test_a_share_of_the_active_cycles_is_scaled_to_the_elapsed_ones():
    metrics = {PIPE.replace("elapsed", "active"): 80.0, CYCLES: 1000.0, "sm__cycles_active.avg": 250.0}
    assert peak(launch_of(WGMMA, metrics=metrics))[:2] == (20, BY_COUNTER)


def test_launches_weigh_by_their_length():
    first = launch_of(WGMMA, metrics={PIPE: 10.0}, duration_ns=3e6)
    assert peak(first, replace(first, id=1, metrics={PIPE: 50.0}, duration_ns=1e6)).percent == 20


@pytest.mark.parametrize(
    "fields",
    [
        HALF | {"device": Device("NVIDIA H20", "sm_90", 78)},
        HALF | {"device": Device("Future", "sm_990", 132)},
        HALF | {"metrics": {}},
        HALF | {"metrics": {CYCLES: 10.0}},  # more than the chip can do
        HALF | {"metrics": {CYCLES: float("nan"), PIPE: float("nan")}},
    ],
)
def test_what_is_not_known_is_none(fields):
    assert peak(launch_of(PLAIN, **fields)) is None


def test_only_beside_used():
    kernels = document("kernels", CORPORA / "reports/zoo_full.ncu-rep")["kernels"]
    assert {each["verdict"] for each in kernels if each["tensor"]["percent_of_peak"] is not None} == {"used"}
    assert "peak" not in run("kernels", CORPORA / "cubins/matrix.sm_80.cubin").stdout


@needs_shared
@pytest.mark.parametrize(("report", "percent"), [("h100_2024_wgmma", 51.2), ("a100_2024_cutlass_int8", 14.9)])
def test_every_command_gives_what_nsight_compute_does(report, percent):
    arguments = (SHARED / f"public/reports/{report}.ncu-rep", "--launch", 0)
    assert round(entry_of(document("kernels", *arguments), 0)["tensor"]["percent_of_peak"], 1) == percent
    assert round(document("flops", *arguments)["launches"][0]["percent_of_peak"], 1) == percent
    for command in ("kernels", "flops", "explain"):
        assert f"{percent}%" in run(command, *arguments).stdout


@needs_shared
@pytest.mark.parametrize(
    ("file", "launch", "percent", "busy"),
    [
        ("public/blackwell/b200_nvfp4.ncu-rep", 0, 0.7334, 0.7334),  # its own pct_of_peak_sustained_elapsed
        (
            "public/blackwell/b200_int8_mma_sync.ncu-rep",
            0,
            100 * 2 * 1024**3 / (148 * 25841.7 * 16384),
            13.71,
        ),
        ("models/gpt2.ncu-repz", 48, 19.4 / 2, 19.4),
        ("cases/rtx4060.csv", 0, 94.8, 94.8),
        ("cases/sparse_instances.csv", 8, 0.01607, None),
    ],
)
def test_real_profiles(file, launch, percent, busy):
    tensor = entry_of(document("kernels", SHARED / file, "--launch", launch), launch)["tensor"]
    assert tensor["percent_of_peak"] == pytest.approx(percent, rel=0.003)
    assert tensor["pipe_busy_percent"] == (busy and pytest.approx(busy, rel=0.003))
    assert not tensor["peak_is_upper_bound"]
    assert not tensor["peak_is_lower_bound"]


@needs_shared
@pytest.mark.parametrize("report", ["blackwell/b200_nvfp4", "reports/rtx5070ti_2026"])
def test_the_table_has_the_rates_that_reports_state(report):
    launch = load([str(SHARED / f"public/{report}.ncu-rep")]).kernels[0].launches[0]
    gpu = architecture(launch.device)
    stated = {key: rate for key, rate in reported_rates(launch).items() if key[0] in gpu.types}
    assert {name for name, _ in stated} == set(gpu.types)
    assert {key: listed_rate(gpu, key) for key in stated} == stated

from dataclasses import replace

import pytest

from sassinspect.analysis.flops.peak import BY_COUNTER, BY_OPERATIONS, peak_of
from sassinspect.model.launch import Device
from tests.commands import document, entry_of, run
from tests.paths import CORPORA, SHARED, needs_shared
from tests.profiles import CYCLES, H100, HMMA, PIPE, launch_of, surveyed

PLAIN = [HMMA, "EXIT"]
INFLATED = ["HFMA2.MMA R0, -RZ, RZ, 0, 0", *PLAIN]
# An HMMA.16816 is 4,096 operations, which is one cycle of an H100's SM.
HALF = {"runs": 132 * 500, "metrics": {CYCLES: 1000.0}}
SLOW = "which mma.sync fills at two thirds of wgmma's rate"


def peak(*launches):
    return peak_of(surveyed(*launches).kernels[0])


def test_the_counter_comes_first():
    assert peak(launch_of(PLAIN, metrics={PIPE: 42.0, CYCLES: 1e6})) == (42, BY_COUNTER, PIPE, False, SLOW)


def test_operations_over_cycles():
    assert peak(launch_of(PLAIN, **HALF)) == (50, BY_OPERATIONS, None, False, None)


@pytest.mark.parametrize(
    ("lines", "device"),
    [
        (["HGMMA.64x128x16.F32.BF16 R24, gdesc[UR12], R24, gsb0", *PLAIN], H100),
        (["DMMA.16x8x8 R4, R12, R20, R4", "EXIT"], H100),
        (PLAIN, Device("NVIDIA H20", "sm_90", 78)),
        (PLAIN, Device("NVIDIA A100", "sm_80", 108)),
    ],
)
def test_only_hoppers_mma_sync_has_a_note(lines, device):
    assert peak(launch_of(lines, device=device)).note is None


def test_a_sparse_instruction_has_twice_the_rate():
    assert peak(launch_of(["HMMA.SP.16832.F32 R4, R8, R12, R4, R0, 0x0", "EXIT"], **HALF)).percent == 50


def test_a_counter_that_can_be_inflated_is_only_a_bound():
    assert str(peak(launch_of(INFLATED, metrics={PIPE: 70.0}))) == "<=70.0%"
    assert peak(launch_of(INFLATED, runs=HALF["runs"], metrics={PIPE: 70.0, CYCLES: 1000.0})).percent == 50


def test_a_share_of_the_active_cycles_is_scaled_to_the_elapsed_ones():
    metrics = {PIPE.replace("elapsed", "active"): 80.0, CYCLES: 1000.0, "sm__cycles_active.avg": 250.0}
    assert peak(launch_of(PLAIN, metrics=metrics))[:2] == (20, BY_COUNTER)


def test_launches_weigh_by_their_length():
    first = launch_of(PLAIN, metrics={PIPE: 10.0}, duration_ns=3e6)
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

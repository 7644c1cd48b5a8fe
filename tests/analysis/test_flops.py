"""Operation counts, held to the hardware's own counters and to arithmetic."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from sassinspect.analysis.flops.totals import flops_of, sum_of
from sassinspect.isa import instruction_set
from sassinspect.loading import load
from sassinspect.model.launch import Detail, Device, InstructionCounts, Launch
from sassinspect.model.operations import Operations
from tests.paths import CORPORA, SHARED, needs_shared

H100 = Device("NVIDIA H100", "sm_90", 132)
B200 = Device("NVIDIA B200", "sm_100", 148)
PATH = "sm__ops_path_tensor_"
#: Each kernel of the zoo runs as 2 blocks of 4 warps, and most loop 13 times.
WARPS, THREADS, TRIPS = 8, 256, 13


def scalar_counter(name, rollup="sum"):
    return f"smsp__sass_thread_inst_executed_op_{name}_pred_on.{rollup}"


def scalar_counters(**values):
    names = (kind + action for kind in "dfh" for action in ("add", "mul", "fma"))
    return {scalar_counter(name): value for name, value in (dict.fromkeys(names, 0) | values).items()}


@cache
def launches(path):
    return load([str(path)]).programs[0].launches


def zoo(name, report="zoo_full"):
    return next(each for each in launches(CORPORA / "reports" / f"{report}.ncu-rep") if each.name == name)


def code_of(name, cubin):
    codes = load([str(CORPORA / "cubins" / f"{cubin}.cubin")]).programs[0].codes
    return next(code for code in codes if code.function.name == name)


def with_detail(launch, **changes):
    detail = replace(launch.detail(), **changes)
    return replace(launch, detail=lambda: detail, metrics={})


def from_counters(device, metrics, **more):
    return flops_of(Launch(0, "kernel", device=device, metrics=metrics, **more))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hmma_f16", {"fp16": WARPS * TRIPS * 2 * 16 * 8 * 16}),
        ("hmma_tf32", {"tf32": WARPS * TRIPS * 2 * 16 * 8 * 8}),
        ("hmma_sparse", {"fp16": WARPS * TRIPS * 2 * 16 * 8 * 32}),
        ("dmma_f64", {"fp64": WARPS * TRIPS * 2 * 8 * 8 * 4}),
        ("hgmma_f16", {"fp16": WARPS // 4 * TRIPS * 2 * 64 * 16 * 16}),
        ("branch_not_taken", {}),
        ("half2_math", {}),
    ],
)
def test_tensor_operations_follow_from_the_shape(name, expected):
    assert flops_of(zoo(name)).tensor.by_type == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gemv_dp4a", {"int8": THREADS * TRIPS * 8}),
        ("gemv_f64", {"fp64": THREADS * TRIPS * 2}),
        ("gemv_f16_widened", {"fp32": THREADS * TRIPS * 2}),  # HADD2.F32 only converts
        ("half2_math", {"fp16": THREADS * (TRIPS * 4 * 4 + 2 * 2), "fp32": THREADS}),
        ("gather", {}),
    ],
)
def test_scalar_operations_count_lanes_and_leave_conversions_out(name, expected):
    assert flops_of(zoo(name)).scalar.by_type == expected


def test_a_false_predicate_does_no_work_whatever_the_counter_says():
    tensor = flops_of(zoo("predicated_off")).tensor
    assert tensor.by_type == {}
    assert "425,984 fp16" in tensor.notes[0]


def test_without_counts_for_threads_a_guarded_instruction_gives_an_upper_bound():
    launch = zoo("predicated_off")
    counts = {f: InstructionCounts(each.executed) for f, each in launch.detail().instructions.items()}
    tensor, scalar = flops_of(with_detail(launch, instructions=counts))
    assert (tensor.by_type, tensor.at_most) == ({"fp16": 425_984}, {"fp16"})
    assert scalar.at_most == {"fp32"}


def zoo_launches():
    return [
        each for each in launches(CORPORA / "reports" / "zoo_full.ncu-rep") if each.name != "predicated_off"
    ]


def test_every_method_gives_the_same_tensor_operations():
    counted = launches(CORPORA / "reports" / "zoo_five_counters.ncu-rep")
    for launch in zoo_launches():
        ways = {
            "per-instruction counts": launch,
            "per-opcode counts": replace(with_detail(launch, instructions={}), code=None),
            "tensor operation counters": replace(launch, detail=Detail, code=None),
            "an instruction counter and the code": counted[launch.id],
        }
        found = {method: flops_of(each).tensor for method, each in ways.items()}
        expected = found["tensor operation counters"].by_type
        for method, tensor in found.items():
            # Without the code, a counter cannot rule out a false predicate.
            is_exact = not expected or method != "tensor operation counters"
            assert (tensor.by_type, tensor.is_exact) == (expected, is_exact), (launch.name, method)
            assert not expected or tensor.method == method


def test_fp32_and_fp64_agree_with_the_scalar_counters():
    for launch in zoo_launches():
        scalar = flops_of(launch).scalar
        for kind, number_type in (("f", "fp32"), ("d", "fp64")):
            add, mul, fma = (launch.metrics[scalar_counter(kind + each)] for each in ("add", "mul", "fma"))
            assert scalar.by_type.get(number_type, 0) == add + mul + 2 * fma
        assert not scalar.notes


def test_a_counter_that_disagrees_is_reported():
    launch = zoo("gemv_f32")
    scalar = flops_of(replace(launch, metrics=scalar_counters(ffma=5))).scalar
    assert (scalar.by_type, scalar.confirmed_by) == ({"fp32": 6656}, None)
    assert "10 fp32" in scalar.notes[0]


def test_per_opcode_counts_use_the_code_to_tell_moves_from_arithmetic():
    launch = with_detail(zoo("mma_m8n8k4"), instructions={})
    assert flops_of(launch).scalar.by_type == {"fp32": 28_416 + 2 * 106_496}
    assert flops_of(replace(launch, code=None)).scalar.at_most == {"fp16"}


def test_a_bare_opcode_has_no_shape_without_the_code():
    detail = Detail(opcodes_executed={"HMMA": 104})
    assert flops_of(Launch(0, "kernel", device=H100, detail=lambda: detail)).tensor.by_type is None
    with_code = Launch(0, "kernel", device=H100, code=zoo("hmma_f16").code, detail=lambda: detail)
    assert flops_of(with_code).tensor.by_type == {"fp16": 104 * 4096}


def test_half_precision_counters_alone_give_an_upper_bound():
    scalar = from_counters(H100, scalar_counters(hfma=10, hadd=3, ffma=1)).scalar
    assert (scalar.by_type, scalar.at_most) == ({"fp16": 46, "fp32": 2}, {"fp16"})
    assert scalar.unmeasured == {"int8"}


def test_the_code_shows_that_half_precision_counts_are_only_moves():
    scalar = flops_of(replace(zoo("mma_m8n8k4"), detail=Detail)).scalar
    assert (set(scalar.by_type), scalar.is_exact) == ({"fp32"}, True)


def test_no_scalar_counter_sees_a_dot_product():
    assert flops_of(replace(zoo("gemv_dp4a"), detail=Detail)).scalar.by_type is None


def test_one_scalar_counter_of_three_gives_a_lower_bound_and_names_the_others():
    scalar = from_counters(H100, {scalar_counter("ffma"): 5}).scalar
    assert scalar.by_type == {"fp32": 10}
    assert "fp32" in scalar.unmeasured
    assert scalar_counter("fadd") in scalar.collect


def test_packed_fp32_has_counters_of_its_own():
    assert "fp32" in from_counters(B200, scalar_counters(ffma=1)).scalar.unmeasured
    scalar = from_counters(B200, scalar_counters(ffma=1, ffma2=10, fadd2=0, fmul2=0)).scalar
    assert (scalar.by_type, scalar.unmeasured) == ({"fp32": 42}, {"int8"})


def test_thor_is_not_asked_for_the_packed_counters_that_it_lacks():
    scalar = from_counters(Device("NVIDIA Thor", "sm_110", 20), scalar_counters(ffma=1)).scalar
    assert (scalar.by_type, scalar.unmeasured, scalar.collect) == ({"fp32": 2}, {"int8"}, ())


def test_the_fp8_counter_alone_measures_fp8_paired_with_fp4():
    code = code_of("e4m3_e2m1_m16n8k32", "matrix.sm_120a")
    metrics = {f"{PATH}src_fp8_dst_fp32.sum": 8192}
    tensor = from_counters(Device("GeForce RTX 5090", "sm_120", 170), metrics, code=code).tensor
    assert (tensor.by_type, tensor.unmeasured, tensor.collect) == ({"fp8": 8192}, set(), ())


def test_the_rates_of_a_roofline_give_an_estimate():
    metrics = {scalar_counter("ffma", "sum.per_cycle_elapsed"): 2.5, "smsp__cycles_elapsed.avg": 1000}
    scalar = from_counters(H100, metrics).scalar
    assert (scalar.by_type, scalar.estimated) == ({"fp32": 5000}, True)


def test_overlapping_tensor_counters_count_once():
    names = (
        "src_fp16",
        "op_hmma_src_fp16",
        "op_hmma_src_fp16_dst_fp32",
        "op_hmma_src_fp16_dst_fp32_sparsity_off",
    )
    metrics = {f"{PATH}{name}.sum": 4096 for name in names} | {f"{PATH}src_fp16.sum.peak_sustained": 540_672}
    tensor = from_counters(H100, metrics).tensor
    assert tensor.by_type == {"fp16": 4096}
    assert "fp16" not in tensor.unmeasured
    assert f"{PATH}src_int8.sum" in tensor.collect


def test_tensor_counters_that_split_a_type_are_added():
    metrics = {f"{PATH}op_hmma_src_fp16.sum": 100, f"{PATH}op_hgmma_src_fp16_sparsity_off.sum": 20}
    assert "fp16" in from_counters(H100, metrics).tensor.unmeasured
    metrics[f"{PATH}op_hgmma_src_fp16_sparsity_on.sum"] = 3
    tensor = from_counters(H100, metrics).tensor
    assert (tensor.by_type, "fp16" in tensor.unmeasured) == ({"fp16": 123}, False)


@pytest.mark.parametrize("value", [0, float("nan"), -1])
def test_one_silent_or_failed_counter_proves_nothing_about_other_types(value):
    assert from_counters(H100, {f"{PATH}src_fp16.sum": value}).tensor.by_type is None


def test_a_descriptor_hides_the_shape_until_its_counter_is_collected():
    code = code_of("tcgen05_f16", "matrix.sm_100a")
    ones = np.ones(len(instruction_set("sm_100a").forms(code.function)), np.int64)
    detail = Detail({code.function: InstructionCounts(ones, ones)})
    tensor = from_counters(B200, {}, code=code, detail=lambda: detail).tensor
    assert tensor.by_type is None
    assert f"{PATH}src_bf16_dst_fp32.sum" in tensor.collect
    metrics = dict.fromkeys(tensor.collect, 0) | {f"{PATH}src_bf16_dst_fp32.sum": 2 * 128 * 256 * 16}
    tensor = from_counters(B200, metrics, code=code, detail=lambda: detail).tensor
    assert (tensor.by_type, tensor.is_exact) == ({"bf16": 1_048_576}, True)


@pytest.mark.parametrize(
    ("name", "report"),
    [
        ("predicated_off", "zoo_five_counters"),
        ("hmma_f16", "zoo_without_sass"),
        ("igmma_s8", "zoo_wrong_counter"),
    ],
)
def test_an_instruction_counter_gives_no_figure_where_it_cannot(name, report):
    assert flops_of(zoo(name, report)).tensor.by_type is None


@pytest.mark.parametrize("report", ["graph", "range", "linked_callee"])
def test_ranges_graphs_and_callees_are_counted(report):
    assert flops_of(launches(CORPORA / "reports" / f"{report}.ncu-rep")[0]).tensor.by_type == {
        "fp16": 2 * 16**3
    }


def test_a_sum_with_an_unknown_part_is_a_lower_bound():
    total = sum_of([Operations({"fp16": 4}, "a"), Operations(), Operations({"fp16": 1}, "a")])
    assert (total.by_type, "fp16" in total.unmeasured) == ({"fp16": 5}, True)
    assert sum_of([Operations({}, "a"), Operations()]).by_type is None


@needs_shared
def test_instruction_counts_give_the_hardware_counters_exactly():
    folder = SHARED / "recordings"
    compared = 0
    for file, expected in json.loads((folder / "expected.json").read_text()).items():
        for launch, truth in zip(launches(folder / file), expected["launches"], strict=True):
            if truth.get("counter_flops") is not None and truth.get("executed") is not None:
                tensor = flops_of(replace(launch, metrics={})).tensor
                assert tensor.by_type == ({} if launch.name == "predicated_off" else truth["counter_flops"])
                compared += 1
    assert compared >= 50


@needs_shared
def test_an_sgemm_does_twice_n_cubed():
    assert flops_of(launches(SHARED / "recordings/gemms_full.ncu-repz")[0]).scalar.by_type == {
        "fp32": 2 * 512**3
    }

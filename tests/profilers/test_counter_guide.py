"""The `counters` command: what to collect, and what a metric's name means."""

import json

import pytest

from sassinspect.analysis.counter_guide import guide_for_arch
from sassinspect.cli import cli
from sassinspect.errors import NoMatchError
from sassinspect.model.launch import Device
from sassinspect.profilers import profiler
from tests.commands import on_terminal, runner
from tests.paths import CORPORA

TENSOR = "sm__inst_executed_pipe_tensor"


def explain(name, arch=None):
    return profiler(arch).explain_metric(name, Device(arch=arch))


def test_an_architecture_lists_what_each_counter_sees():
    counters = {counter.metric: counter for counter in guide_for_arch("sm_90a").counters}
    assert counters[f"{TENSOR}_op_hmma"].sees == ("HMMA", "HGMMA", "QGMMA")
    assert counters[f"{TENSOR}_op_hmma"].also == ("HFMA2.MMA",)
    assert counters["sm__ops_path_tensor_src_tf32_dst_fp32"].only == "tf32 into fp32"


def test_an_architecture_without_tensor_cores_has_nothing_to_collect():
    guide = guide_for_arch("sm_61")
    assert (guide.counters, guide.metrics, guide.command) == ([], [], None)


def test_an_unknown_architecture_names_the_known_ones():
    with pytest.raises(NoMatchError, match=r"sm_42 .* sm_90"):
        guide_for_arch("sm_42")


def test_flop_count_becomes_a_formula():
    found = explain("flop_count_sp")
    add, multiply, fma = (
        f"smsp__sass_thread_inst_executed_op_f{op}_pred_on.sum" for op in ("add", "mul", "fma")
    )
    assert found.successor == f"{add} + {multiply} + 2 * {fma}"
    assert found.collect == (add, multiply, fma)


@pytest.mark.parametrize(
    ("name", "arch", "counter"),
    [
        ("tensor_precision_fu_utilization", "sm_75", "sm__pipe_tensor_op_hmma_cycles_active"),
        ("tensor_precision_fu_utilization", "sm_120", "sm__pipe_tensor_subpipe_hmma_cycles_active"),
        ("tensor_pipe_active_cycles_s2", None, "smsp__pipe_tensor_cycles_active"),
        ("half_precision_fu_utilization", "sm_80", "smsp__inst_executed_pipe_fp16"),
        ("half_precision_fu_utilization", "sm_86", "smsp__inst_executed_pipe_fma_type_fp16"),
    ],
)
def test_the_successor_depends_on_the_gpu(name, arch, counter):
    assert explain(name, arch).successor.partition(".")[0] == counter


def test_some_names_have_no_successor():
    assert explain("flop_count_sp_special").successor is None
    assert explain("tensor_int_fu_utilization", "sm_70").successor is None


def test_a_counter_that_the_gpu_lacks_points_to_those_it_has():
    found = explain(f"{TENSOR}_op_hmma.sum", "sm_100")
    assert not found.coverage
    assert found.collect == (f"{TENSOR}.sum",)


def test_a_constant_is_called_one():
    assert "constant" in explain(f"{TENSOR}.sum.peak_sustained").notes[0]
    assert "percentage" in explain(f"{TENSOR}.avg.pct_of_peak_sustained_active").notes[0]


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(NoMatchError, match="did you mean flop_count_sp"):
        explain("flops_count_sp")


def run(*arguments):
    return runner().invoke(cli, ["counters", *map(str, arguments)])


def test_a_profile_with_the_wrong_counter():
    report = CORPORA / "reports/zoo_wrong_counter.ncu-rep"
    (gpu,) = json.loads(run(report, "--json").stdout)["gpus"]
    assert (gpu["opcodes"], gpu["missed"]) == (["HGMMA", "IGMMA", "QGMMA"], ["IGMMA"])
    assert gpu["metrics"] == [f"{TENSOR}_op_gmma.sum"]
    assert "IGMMA unseen" in run(report).stdout


def test_a_profile_without_code_does_not_say_what_was_missed():
    (gpu,) = json.loads(run(CORPORA / "reports/zoo_without_sass.ncu-rep", "--json").stdout)["gpus"]
    assert (gpu["opcodes"], gpu["missed"]) == (None, None)
    assert f"{TENSOR}.sum" in gpu["collected"]


def test_a_cubin_gets_the_counters_for_its_code():
    assert "sm__inst_executed_pipe_fp64_op_dmma.sum" in run(CORPORA / "cubins/matrix.sm_89.cubin").stdout


def test_names_joined_by_commas():
    metrics = json.loads(run(f"flop_count_dp,{TENSOR}.sum", "--json").stdout)["metrics"]
    assert [metric["legacy"] for metric in metrics] == [True, False]


@pytest.mark.parametrize("argument", ["missing.ncu-rep", "no_such_metric"])
def test_an_argument_that_is_neither_gets_one_line(argument):
    result = run(argument)
    assert result.exit_code == 2
    assert argument in result.stderr
    assert result.stderr.count("\n") == 1


def test_a_metrics_name_is_never_split():
    name = "smsp__sass_thread_inst_executed_ops_fadd_fmul_ffma_pred_on.avg.pct_of_peak_sustained_elapsed"
    assert f"Now: {name}" in on_terminal("counters", "flop_sp_efficiency")


@pytest.mark.parametrize("arch", [None, "sm_90"])
def test_a_counter_that_hopper_lacks_has_an_equivalent(arch):
    found = profiler(arch).explain_metric("sm__ops_path_tensor_src_fp16_dst_fp32.sum", Device(arch=arch))
    assert "On sm_90 the nearest is sm__ops_path_tensor_src_fp16 (fp16)." in found.notes

"""Recordings that are not a row of equal, marked steps. Times are in microseconds."""

import gzip
import json

import pytest
import zstandard

from sassinspect.analysis.timeline.baseline import baseline_of
from sassinspect.analysis.timeline.host import host_of
from sassinspect.analysis.timeline.lanes import lanes_of
from sassinspect.analysis.timeline.steps import steps_of
from tests.commands import document, run
from tests.paths import CORPORA
from tests.render.steps import GEMM, kernel, operator, written
from tests.traces import event, profile, read

LOADER = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"


def step(number, at, *, kernels=4, stall=0, is_marked=True):
    """A wait for data, and then different kernels of 1 ms each, for which the CPU waits."""
    events = [event("user_annotation", f"ProfilerStep#{number}", at, stall + 1000 * kernels + 20)] * is_marked
    events += [event("user_annotation", LOADER, at, stall)] * bool(stall)
    for index in range(kernels):
        called = at + stall + 12 * index
        events += kernel(
            f"kernel_{index}", called, at + stall + 15 + 1000 * index, 1000, 10 * number + index + 1
        )
    return [*events, event("cuda_runtime", "cudaDeviceSynchronize", at + stall + 60, 1000 * kernels - 42)]


def overview(*paths):
    return document("explain", *paths)["overview"]


def baseline_for(events, stall_ns=0):
    (lane,) = lanes_of(read(profile(*events))[0])
    steps = steps_of(lane)
    return baseline_of(steps, host_of(steps), stall_ns)


def test_a_last_step_that_was_cut_short_does_not_make_the_whole_one_warm_up(tmp_path):
    shown = overview(written(tmp_path, *step(0, 1000), *step(1, 5020, kernels=2)))
    assert shown["step"]["wall_ns"] == 4_020_000
    assert shown["set_aside"] == {"after": [4, 5]}


def test_a_step_that_lost_a_kernel_does_not_count(tmp_path):
    events = [*step(0, 1000), *step(1, 5020), *step(2, 9040)]
    kept = [each for each in events if not (each["cat"] == "kernel" and each["args"]["correlation"] == 12)]
    shown = overview(written(tmp_path, *kept))
    assert shown["set_aside"] == {"unlike": [4, 5, 6]}
    assert shown["step"]["parts_ns"]["idle"] == 20_000


def test_a_stall_in_every_fourth_step_is_the_cost_to_fix(tmp_path):
    events, at = [], 1000
    for number in range(8):
        stall = 48_000 * (number % 4 == 3)
        events += step(number, at, stall=stall)
        at += 4020 + stall
    path = written(tmp_path, *events)
    (fix,) = overview(path)["fixes"]
    # The mean step has 12 ms of waiting and 4 of work, so no loader could gain more than 4 times.
    assert fix["code"] == "feed-faster" and 1.2 < fix["gain"] < 4
    assert "They take from 4.02 ms to 52 ms." in run("explain", path).stdout
    assert run("check", path, "--fail-on", "feed-faster").exit_code == 1


def test_no_fix_makes_a_step_shorter_than_its_kernels():
    """The median step waits longer for its data than the mean one."""
    events, at = [], 1000
    for number, stall in enumerate([1000, 1000, 9000, 9000, 9000]):
        events += step(number, at, stall=stall)
        at += 4020 + stall
    baseline = baseline_for(events, (5800 - 9000) * 1e3)
    assert baseline.time_ns(slowdown=1) == pytest.approx((4020 + 5800) * 1e3, rel=0.01)
    hidden = [each._replace(loading_ns=0) for each in baseline.commands]
    assert baseline.time_ns(hidden) == pytest.approx(4020e3, rel=0.01)


def launching(paces, *, duration=20, waiting=(), pauses=()):
    """Steps without marks, of 20 kernels. In each, the launches are as far apart as its pace says.

    The CPU waits for the GPU after the steps in `waiting`, and rests for 20 ms after those in `pauses`.
    """
    events, at, finished = [], 1000, 0
    for number, pace in enumerate(paces):
        for index in range(20):
            at += pace
            finished = max(finished, at + 10) + duration
            events += kernel(f"kernel_{index}", at, finished - duration, duration, 100 * number + index + 1)
        if number in waiting:
            events.append(event("cuda_runtime", "cudaDeviceSynchronize", at + 6, finished - at - 5))
            at = finished
        at += 20_000 * (number in pauses)
    return events


def test_a_graph_saves_the_time_of_a_slow_spell_too(tmp_path):
    shown = overview(written(tmp_path, *launching([100] * 21 + [250] * 10)))
    step, (fix,) = shown["step"], shown["fixes"]
    assert step["wall_ns"] == (20 * 2000e3 + 10 * 5000e3) / 30
    # With a graph, only the kernels' 400 us are left.
    assert (step["wall_ns"] - step["overhead_ns"]) / fix["gain"] == pytest.approx(400e3, rel=0.02)


@pytest.mark.parametrize(
    ("count", "waiting"), [(21, (1, 6, 11, 16)), (2, (1,))], ids=["to log", "at the end"]
)
def test_a_wait_that_few_steps_make_is_not_replayed_in_all(count, waiting):
    commands = baseline_for(launching([10] * count, duration=100, waiting=waiting)).commands
    assert len(commands) == 20 and not any(each.waits for each in commands)


def test_a_wait_that_every_step_makes_is_replayed_also_in_the_last():
    assert baseline_for(launching([10] * 2, duration=100, waiting=(0, 1))).commands[-1].waits


@pytest.mark.parametrize(
    ("count", "pauses", "wall_us"),
    [(31, (15,), 2000), (31, (10, 20), 2000 + 40_000 / 30), (11, (6,), 2000 + 20_000 / 10)],
    ids=["once in many steps", "again and again", "once in a few steps"],
)
def test_a_pause_counts_unless_it_seems_not_to_recur(tmp_path, count, pauses, wall_us):
    shown = overview(written(tmp_path, *launching([100] * count, pauses=pauses)))
    assert shown["step"]["wall_ns"] == pytest.approx(1e3 * wall_us)


def test_a_trace_without_marks_begins_with_its_wait_for_data(tmp_path):
    shown = overview(written(tmp_path, *step(0, 1000, stall=20_000, is_marked=False)))
    assert shown["step"]["idle_ns"]["loading_data"] == 20_000_000
    assert shown["fixes"][0]["code"] == "feed-faster"


@pytest.mark.parametrize("model", ["held_out/convnext", "tuning/mobilenet", "tuning/vit", "tuning/encoder"])
def test_one_step_without_a_mark_is_not_cut_into_its_layers(tmp_path, model):
    with zstandard.open(CORPORA / f"steps/{model}.base.json.zst") as file:
        trace = json.load(file)
    events = trace["traceEvents"]
    marks = [each for each in events if each.get("name", "").startswith("ProfilerStep")]
    last = max((each for each in marks if each["cat"] == "user_annotation"), key=lambda each: each["ts"])
    on_gpu = ("kernel", "gpu_memcpy", "gpu_memset")
    host = [
        each
        for each in events
        if each.get("cat") not in on_gpu
        and each not in marks
        and 0 <= each.get("ts", 0) - last["ts"] <= last["dur"]
    ]
    numbers = {each.get("args", {}).get("correlation") for each in host}
    work = [each for each in events if each.get("cat") in on_gpu and each["args"]["correlation"] in numbers]
    (path := tmp_path / "one.json.gz").write_bytes(
        gzip.compress(json.dumps(trace | {"traceEvents": host + work}).encode())
    )
    shown = overview(path)
    assert shown["step"]["count"] == 1 and shown["set_aside"] == {}


def test_no_claim_of_the_peak_rests_on_a_trace_that_lost_kernels(tmp_path):
    def product(number):
        at = 1000 + 1600 * number
        return [
            operator("aten::mm", at, 20, number + 1, [8192, 8192], [8192, 8192]),
            *kernel(GEMM, at + 5, at + 10, 1590, number + 1),
        ]

    wait = event("cuda_runtime", "cudaDeviceSynchronize", 6000, 10)
    assert "near the most" in run("explain", written(tmp_path, *product(0), wait)).stdout
    assert "near the most" not in run("explain", written(tmp_path, *product(0), *product(1)[:2], wait)).stdout


def test_jax_waits_for_the_gpu_without_a_call():
    """Products take 26.4 of 27.8 ms, and TF32 makes those of JAX 5.5 times as fast (docs/fixes.md)."""
    fix = overview(CORPORA / "traces/jax_fp32.trace.json.gz", "--arch", "sm_90")["fixes"][0]
    assert fix["code"] == "allow-tf32" and 'precision="highest"' in fix["action"]
    assert fix["gain_range"][0] < 27.8 / (27.8 - 26.4 + 26.4 / 5.5) < fix["gain_range"][1]
    assert "waits for the GPU once" in run("explain", CORPORA / "traces/jax_jit.trace.json.gz").stdout


def test_jax_without_jit_is_told_to_use_it():
    eager, compiled = (CORPORA / f"traces/jax_{way}.trace.json.gz" for way in ("eager", "jit"))
    assert [(fix["code"], fix["gain"]) for fix in overview(eager)["fixes"]] == [("fuse-kernels", None)]
    assert "?  Compile the whole step" in run("explain", eager).stdout
    assert overview(compiled)["fixes"] == []


@pytest.mark.parametrize(("way", "stopwatch_ms"), [("jit", 2.53), ("fp32", 27.6)])
def test_a_step_of_jax_takes_what_the_stopwatch_said(way, stopwatch_ms):
    wall_ns = overview(CORPORA / f"traces/jax_{way}.trace.json.gz")["step"]["wall_ns"]
    assert wall_ns / 1e6 == pytest.approx(stopwatch_ms, rel=0.12)

"""`watch`, with NVML's calls answered from what a Hopper GPU gave under five known loads."""

import csv
import io
import json
import os
from types import SimpleNamespace

import pynvml
import pytest

from sassinspect.cli import cli
from sassinspect.live import watch
from sassinspect.render.text.activity import screen_lines
from sassinspect.render.text.terminal import Terminal
from tests.commands import runner
from tests.paths import CORPORA

RECORDED = list(csv.DictReader((CORPORA / "counters/gpm_hopper.csv").read_text().splitlines()))
HOPPER, AMPERE = ("NVIDIA H200", (9, 0), True), ("NVIDIA A100", (8, 0), False)


def fail(code):
    def call(*_):
        raise pynvml.NVMLError(code)

    return call


@pytest.fixture
def driver(monkeypatch):
    """A GPU's handle is its number. Two samples give a recorded row only if one follows the other."""
    state = SimpleNamespace(gpus=[HOPPER], taken={}, stamps={}, held=set(), unsupported=set(), dmma=None)
    columns = {getattr(pynvml, f"NVML_GPM_METRIC_{name}"): name for name in RECORDED[0] if name != "load"}

    def allocate():
        sample = pynvml.cast(len(state.held) + 1, pynvml.c_nvmlGpmSample_t)
        state.held.add(address(sample))
        return sample

    def address(sample):
        return pynvml.cast(sample, pynvml.c_void_p).value

    def take(gpu, sample):
        state.taken[gpu] = state.stamps[address(sample)] = state.taken.get(gpu, -1) + 1

    def between(request):
        first, second = (state.stamps[address(sample)] for sample in (request.sample1, request.sample2))
        assert second == first + 1
        for slot in request.metrics[: request.numMetrics]:
            if slot.metricId not in columns:  # the DMMA metric, which the recording does not have
                if state.dmma is None:
                    raise pynvml.NVMLError(pynvml.NVML_ERROR_INVALID_ARGUMENT)
                slot.value = state.dmma
                continue
            slot.value = float(RECORDED[first][columns[slot.metricId]])
            slot.nvmlReturn = pynvml.NVML_ERROR_NOT_SUPPORTED * (columns[slot.metricId] in state.unsupported)

    calls = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: len(state.gpus),
        "nvmlDeviceGetHandleByIndex": lambda number: number,
        "nvmlDeviceGetName": lambda gpu: state.gpus[gpu][0],
        "nvmlDeviceGetCudaComputeCapability": lambda gpu: state.gpus[gpu][1],
        "nvmlGpmQueryDeviceSupport": lambda gpu: SimpleNamespace(isSupportedDevice=state.gpus[gpu][2]),
        "nvmlGpmSampleAlloc": allocate,
        "nvmlGpmSampleFree": lambda sample: state.held.remove(address(sample)),
        "nvmlGpmSampleGet": take,
        "nvmlGpmMetricsGet": between,
        "nvmlDeviceGetComputeRunningProcesses": lambda _: [SimpleNamespace(pid=41, usedGpuMemory=2**31)],
        "nvmlSystemGetProcessName": lambda _: "/usr/bin/python\x1b[2J",
    }
    for name, call in calls.items():
        monkeypatch.setattr(pynvml, name, call)
    monkeypatch.setattr(watch, "sleep", lambda _: None)
    return state


def run(*arguments, status=0):
    result = runner().invoke(cli, ["watch", *arguments])
    assert result.exit_code == status, result.output
    return result


def screen(count, columns=100, lines=40):
    history = list(watch.watch((), 1, count, print))
    drawn = screen_lines(history, os.terminal_size((columns, lines)), unicode=True)
    return Terminal(io.StringIO()).render(drawn).splitlines()


def test_json_lines_tell_the_loads_apart(driver):
    lines = [json.loads(line) for line in run("--json", "--count", "15").stdout.splitlines()]
    busy = {
        row["load"]: {pipe for pipe, value in line["gpus"][0]["percent"].items() if value > 20}
        for row, line in zip(RECORDED, lines, strict=True)
    }
    assert busy == {
        "idle": set(),
        "bf16": {"sm", "tensor", "hmma"},
        "fp32": {"sm", "fp32"},
        "int8": {"sm", "tensor", "imma"},
        "fp64": {"sm", "tensor", "dmma"},
    }
    assert (lines[0]["schema"], lines[0]["warnings"], lines[0]["gpus"][0]["processes"][0]["pid"]) == (
        1,
        [],
        41,
    )
    assert not driver.held


@pytest.mark.parametrize(
    "fault", ["NO_PERMISSION", "GPU_IS_LOST", "INSUFFICIENT_POWER", "IRQ_ISSUE", "UNKNOWN"]
)
def test_a_faulty_gpu_does_not_hide_the_others(driver, monkeypatch, fault):
    driver.gpus = [HOPPER, HOPPER]
    broken = fail(getattr(pynvml, f"NVML_ERROR_{fault}"))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", lambda number: number or broken())
    (snapshot,) = watch.watch((), 1, 1, print)
    assert [gpu.number for gpu in snapshot.gpus] == [1]


def test_a_pipe_gets_csv(driver):
    rows = list(csv.DictReader(run("--count", "15").stdout.splitlines()))
    assert [row["tensor"] for row in rows] == [row["ANY_TENSOR_UTIL"] for row in RECORDED]


def test_a_reading_that_fails_is_not_zero(driver, monkeypatch):
    driver.unsupported = {"IMMA_TENSOR_UTIL"}
    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", fail(pynvml.NVML_ERROR_NO_PERMISSION))
    gpu = json.loads(run("--json", "--count", "1").stdout)["gpus"][0]
    assert (gpu["percent"]["imma"], gpu["percent"]["hmma"], gpu["processes"]) == (None, 0, None)


def test_the_screen_has_bars_a_history_and_the_processes(driver):
    lines = screen(6)
    assert lines[2].split() == ["tensor", "72.0%", "█" * 14 + "░" * 6, "▄▆▆"]
    assert lines[-1] == r"processes  python\x1b[2J (41, 2.0 GiB)"


@pytest.mark.parametrize(("columns", "lines"), [(80, 24), (30, 5), (200, 100)])
def test_eight_gpus_fit_any_screen(driver, columns, lines):
    driver.gpus = [HOPPER] * 8
    drawn = screen(15, columns, lines)
    assert min(9, lines - 1) <= len(drawn) < lines
    assert max(map(len, drawn)) < columns


def test_a_gpu_before_hopper_is_sent_to_dcgm(driver):
    driver.gpus = [AMPERE]
    assert "older than Hopper" in (message := run(status=2).stderr)
    assert "dcgmi dmon" in message


def test_an_older_gpu_beside_a_newer_one_is_a_warning_unless_it_is_asked_for(driver):
    driver.gpus = [AMPERE, HOPPER]
    line = json.loads(run("--json", "--count", "1").stdout)
    assert ([gpu["index"] for gpu in line["gpus"]], len(line["warnings"])) == ([1], 1)
    assert not run("--gpu", "1", "--count", "1").stderr
    assert "DCGM" in run("--gpu", "0", status=2).stderr
    assert "no GPU 5 (this machine has 0 and 1)" in run("--gpu", "1,5", status=2).stderr


@pytest.mark.parametrize(
    ("call", "words"), [("nvmlInit", "DCGM"), ("nvmlGpmSampleGet", "cannot read the activity of GPU 0")]
)
def test_a_failing_driver_gets_one_line(driver, monkeypatch, call, words):
    monkeypatch.setattr(pynvml, call, fail(pynvml.NVML_ERROR_DRIVER_NOT_LOADED))
    [line] = run(status=2).stderr.splitlines()
    assert words in line
    assert not driver.held


def test_ctrl_c_is_the_usual_end(driver, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(watch, "sleep", interrupt)
    assert not run().stderr
    assert not driver.held


@pytest.mark.parametrize(
    "arguments", ["--interval 0", "--interval nan", "--gpu x", "--json --csv", "--count 0"]
)
def test_bad_options_are_refused(arguments):
    assert "Error" in run(*arguments.split(), status=2).stderr


def test_a_driver_that_has_the_dmma_metric_is_asked_for_it(driver):
    driver.dmma = 12.5  # the first recorded row is idle, so its DFMA metric reads 0
    snapshot = json.loads(run("--json", "--count", "1").stdout)
    assert snapshot["gpus"][0]["percent"]["dmma"] == 12.5

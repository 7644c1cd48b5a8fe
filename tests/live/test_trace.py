"""`trace` with its real recorder, against a stand-in for the driver and CUPTI."""

import errno
import json
import os
import shutil
import signal
import sys
import zipfile

import pytest

from sassinspect.live import ncu
from sassinspect.live.trace import pack, toolchain
from sassinspect.loading import load
from sassinspect.model.launch import Device
from tests.commands import run
from tests.live import stand_in
from tests.live.traced import NAME, SECOND, START, WITH, WITHOUT, launch
from tests.paths import CORPORA, ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="tracing needs Linux")

FIXTURE = CORPORA / "traces/version1.trace.zip"
AUTOGRAD = "autograd::engine::evaluate_function: MmBackward0"
#: A launch without times is placed by the host's clock and the other by the GPU's, so either may be first.
TIMED_AND_NOT = ([1000, None], [None, 1000])


def test_it_saves_each_launch_and_explains(trace):
    outcome = trace(
        *START, ("print", "the result"), launch(), launch(11, 2500, "launch-ex"), SECRET="hunter2"
    )
    assert outcome.stdout == "the result\n" + run("explain", outcome.path).stdout.replace(
        str(outcome.path), "out.zip"
    )
    assert outcome.stderr == ["sassinspect: wrote out.zip"]
    first, second = outcome.program.launches
    assert (first.id, first.start_ns, first.duration_ns, second.id, second.duration_ns) == (
        0,
        0,
        1000,
        1,
        2500,
    )
    assert (first.name, first.blocks, first.threads_per_block, first.registers, first.stream) == (
        NAME,
        6,
        128,
        40,
        7,
    )
    assert first.device == Device("NVIDIA H100", "sm_90", 132, 5120 / 8 * 2619e6 * 2, 50 << 20, 1.98e9)
    with zipfile.ZipFile(outcome.path) as archive:
        assert archive.read("cubins/0.cubin") == WITH.read_bytes()
        assert not any(b"hunter2" in archive.read(name) for name in archive.namelist())


def test_a_name_in_several_modules_gets_the_code_that_ran(trace):
    lazily = [
        *(("library", 30), ("kernel", 31, 30), ("loads", 3, WITH), ("function-of-kernel", 32, 31)),
        *(("library", 40), ("kernel", 41, 40), ("loads", 4, WITHOUT), ("set-attribute", 41)),
        *(("module", 50), ("function", 51, 50), ("loads", 5, WITH), ("get-attribute", 51)),
        *(("library", 60), ("kernel", 61, 60), ("loads", 6, WITHOUT)),
    ]
    outcome = trace(*START, *SECOND, *lazily, *map(launch, (61, 11, 21, 31, 32, 41, 51)))
    assert outcome.has_matrix == [False, True, False, True, True, False, True]


def test_a_handle_is_used_again_after_an_unload(trace):
    again = (("unload", 1), ("loads", 2, WITHOUT), ("module", 10), ("function", 11, 10))
    assert trace(*START, launch(), *again, launch(), launch(99)).has_matrix == [True, False, False]


def test_a_handle_that_is_used_again_has_its_new_name(trace):
    """Only the call names a kernel that never ended."""
    again = (("unload", 1), ("loads", 2, WITHOUT), ("module", 10), ("function", 11, 10))
    outcome = trace(*START, launch(), *again, ("launch", 11, 0, 6, 128, "another"))
    assert sorted(outcome.each("name")) == sorted([NAME, "another"])


def test_code_that_cannot_be_told_is_not_guessed(trace):
    unclaimed = (("module", 30), ("function", 31, 30), ("unseen", 3, WITHOUT))
    outcome = trace(*START, *SECOND, launch(99), *unclaimed, launch(31), ("launch", 11, 5, 1, 1, "absent"))
    assert outcome.has_matrix == [None, False, None]
    assert "several modules" in run("show", outcome.path, "--launch", 0).stderr


def test_the_kernels_of_a_graph_have_their_code_and_the_ranges_of_the_capture(trace):
    capture = ("capture", ("push", "layer"), ("creates", 1), launch(21), "pop")
    build = (("push", "setup"), *capture, ("add-node", 2, 11), "pop", ("clone", 5, 1), ("clone", 6, 2))
    replay = ("replay", launch(5, verb="node"), launch(6, verb="node"))
    changes = (("set-node", 2, 21), *replay, "update", *replay)
    calls = (*START, *SECOND, *build, *replay, "start", ("push", "step"), *replay, "pop", *changes)
    outcome = trace(*calls, options=["--profile-from-start", "off"])
    assert outcome.has_matrix == [False, True, False, False, None, None]
    assert outcome.each("ranges")[:4] == [("step", "layer"), ("step",), ("layer",), ()]
    assert set(outcome.each("graph")) == {3}
    assert len(set(outcome.each("replay"))) == 3


def test_ranges(trace):
    calls = [
        *(("push", "before CUDA"), *START, ("push", "unused"), "pop", ("begin", "epoch"), launch()),
        *(("domain", "TensorRT"), ("push-in-domain", "layer"), "push-wide", launch(), "pop-in-domain", "end"),
        *(
            launch(),
            "pop",
            "thread",
            ("push", "loader"),
            launch(),
            "pop",
            ("push", AUTOGRAD),
            launch(),
            "pop",
        ),
        *("join", "pop", "pop", launch()),
    ]
    outcome = trace(*calls)
    assert outcome.each("ranges") == [
        ("epoch", "before CUDA"),
        ("epoch", "before CUDA", "layer", "Größe 层 😀"),
        ("before CUDA", "Größe 层 😀"),
        ("loader",),
        ("before CUDA", AUTOGRAD),
        (),
    ]
    assert outcome.program.framework.name == "TensorRT"


def test_it_starts_late_and_stops_early(trace):
    def numbered(number):
        return launch(11, number), launch(11, number, "unknown-launch")

    marked = (
        *START,
        "busy",
        *numbered(1),
        "start",
        *numbered(2),
        "stop",
        *numbered(3),
        "start",
        *numbered(4),
    )
    assert trace(*marked, options=["--profile-from-start", "off"]).each("duration_ns") == [2, 2, 4, 4]
    assert trace(*marked).each("duration_ns") == [1, 1, 2, 2, 4, 4]
    timed = (*START, launch(11, 1), ("sleep", 3000), launch(11, 2), ("sleep", 900), launch(11, 3))
    assert trace(*timed, options=["--delay", "2.9", "--duration", "0.5"]).each("duration_ns") == [2]


@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
def test_clang_builds_the_recorder_too(trace):
    outcome = trace(*START, launch(), launch(11, 2000), CC="clang", SASSINSPECT_CACHE_DIR="empty")
    assert (outcome.has_matrix, outcome.each("duration_ns")) == ([True, True], [1000, 2000])


def test_child_processes(trace, cuda, tmp_path):
    one = stand_in.recording(tmp_path / "one", *START, launch(), "fork", launch())
    other = stand_in.recording(tmp_path / "other", "init", ("loads", 1, WITHOUT), ("module", 10), launch())
    outcome = trace(command=["sh", "-c", f"{cuda}/replay {one}; {cuda}/replay {other}"])
    assert outcome.has_matrix == [True, True, False]
    assert len(set(outcome.each("process"))) == 2


def test_a_launch_that_failed_is_none_and_one_that_never_ended_has_no_time(trace):
    outcome = trace(*START, "fails", launch(), launch(), launch(11, 0))
    assert outcome.each("duration_ns") in TIMED_AND_NOT
    assert "time is not known for 1 launch of 2" in outcome.stderr[-1]


@pytest.mark.parametrize("fast", [0, 6000])
def test_a_crash_on_a_gpu_that_is_never_idle_keeps_all_but_the_last_times(trace, fast):
    """One buffer is lost, however fast the launches were before. It holds 16 KiB, and a record over 200 B."""
    launches = (*[launch()] * fast, *[launch(), ("sleep", 5)] * 200)
    times = trace(*START, "busy", *launches, ("raise", int(signal.SIGKILL)), status=2).each("duration_ns")
    assert len(times) == fast + 200 and times.count(None) <= 80


def test_a_crash_keeps_every_launch(trace):
    outcome = trace(*START, launch(), "flush", "busy", launch(), ("raise", signal.SIGKILL.value), status=2)
    assert outcome.each("duration_ns") in TIMED_AND_NOT
    assert outcome.each("blocks") == [6, 6]
    assert "present" in outcome.stdout
    assert "Killed" in outcome.stderr[-1]
    assert "launches may be missing" in run("kernels", outcome.path).stderr


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGINT), (os.kill, signal.SIGTERM)]
)
def test_an_interrupted_run_is_kept_and_explained(cuda, tmp_path, send, number):
    calls = stand_in.recording(
        tmp_path / "calls", *START, launch(), "flush", ("print", "go"), ("sleep", 60_000)
    )
    process = stand_in.started(cuda, tmp_path, cuda / "replay", calls)
    assert process.stdout.readline() == "go\n"
    send(process.pid, number)
    stdout, stderr = process.communicate()
    assert (process.returncode, "present" in stdout) == (2, True), stderr
    assert load([str(tmp_path / "replay.trace.zip")]).kernels[0].duration_ns == 1000


def test_after_the_duration_an_interrupt_is_no_failure_and_loses_no_time(cuda, tmp_path):
    outlasting = ("busy", launch(), ("sleep", 1000), "idle")
    calls = stand_in.recording(tmp_path / "calls", *START, *outlasting, ("sleep", 60_000))
    process = stand_in.started(cuda, tmp_path, "--duration", 0.1, cuda / "replay", calls)
    assert "the recording is over" in process.stderr.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == ("sassinspect: wrote replay.trace.zip\n", 0)
    assert load([str(tmp_path / "replay.trace.zip")]).kernels[0].duration_ns == 1000


def test_a_kernel_that_never_ends_does_not_hide_that_the_recording_is_over(cuda, tmp_path):
    calls = stand_in.recording(tmp_path / "calls", *START, "busy", launch(), ("sleep", 60_000))
    process = stand_in.started(cuda, tmp_path, "--duration", 0.1, cuda / "replay", calls)
    assert "the recording is over" in process.stderr.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert "time is not known for 1 launch" in process.communicate()[1]


def test_a_recording_from_a_gpu_comes_out_as_it_went_in(trace, tmp_path):
    recorded = load([str(FIXTURE)]).programs[0]
    calls = ["init"]
    modules = {image.origin: number for number, image in enumerate(recorded.images, 1)}
    for image, number in zip(recorded.images, modules.values(), strict=True):
        (tmp_path / f"{number}.cubin").write_bytes(image.load())
        calls += [("loads", number, f"{number}.cubin"), ("module", number), ("function", 10 + number, number)]
    for each in recorded.launches:
        sizes = (each.duration_ns, each.blocks, each.threads_per_block)
        calls += [("push", name) for name in each.ranges]
        calls += [("launch", 10 + modules[each.code.function.origin], *sizes, each.name)]
        calls += ["pop"] * len(each.ranges)

    def facts(program):
        return [
            (x.name, x.code.function.code_hash, x.duration_ns, x.blocks, x.threads_per_block, x.ranges)
            for x in program.launches
        ]

    assert facts(trace(*calls).program) == facts(recorded)


def test_a_full_disk_ends_the_recording_and_not_the_program(trace):
    outcome = trace(*START, ("disk", 1 << 20), *[launch()] * 9000, ("print", "finished"), status=2)
    assert outcome.stdout.startswith("finished\n")
    assert 1000 < len(outcome.has_matrix) < 9000
    assert "Set TMPDIR" in outcome.stderr[-1]


def test_a_trace_that_cannot_be_written_goes_elsewhere(cuda, tmp_path, monkeypatch):
    def write(self, path, original=pack.Packer.write):
        if path.name == "out.zip":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        original(self, path)

    monkeypatch.setattr(pack.Packer, "write", write)
    monkeypatch.setattr(ncu, "cuda_driver_version", lambda: (13, 0))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    calls = stand_in.recording(tmp_path / "calls", *START, launch())
    variables = {"LD_LIBRARY_PATH": str(cuda), "SASSINSPECT_CUPTI": str(cuda / "libcupti.so")}
    [line] = run(
        "trace", "-o", tmp_path / "out.zip", cuda / "replay", calls, env=variables
    ).stderr.splitlines()
    [rescued] = tmp_path.glob("*.trace.zip")
    assert "No space left" in line and str(rescued) in line
    assert load([str(rescued)]).kernels[0].name == NAME


@pytest.mark.parametrize(
    ("calls", "options", "variables", "words"),
    [
        ((), (), {"STAND_IN_DRIVER": "11080"}, "needs 12 or later"),
        ((), (), {"CUDA_INJECTION64_PATH": "/opt/libother.so"}, "another profiler is attached"),
        ((), (), {"NV_NSIGHT_INJECTION_PORT_BASE": "49152"}, "another profiler is attached"),
        ((*START, launch()), (), {"STAND_IN_TAKEN": "1"}, "another profiler is attached"),
        ((*START, launch()), (), {"SASSINSPECT_CUPTI": __file__}, "no CUPTI that can be loaded"),
        ((), (), {"PATH": "/absent", "CC": "", "SASSINSPECT_CACHE_DIR": "empty"}, "needs a C compiler"),
        ((), (), {"CC": "false", "SASSINSPECT_CACHE_DIR": "empty"}, "cannot build the recorder"),
        ((("disk", 100), *START, launch()), (), {}, "Set TMPDIR"),
        ((), (), {}, "never started CUDA"),
        (START, (), {}, "launched no kernel"),
        ((*START, launch()), ("--delay", "99"), {}, "after the delay of 99 s"),
        ((*START, launch()), ("--profile-from-start", "off"), {}, "after cudaProfilerStart"),
        ((("exit", 3),), (), {}, "failed with status 3. Nothing was recorded"),
    ],
)
def test_each_failure_gets_one_line(trace, calls, options, variables, words):
    outcome = trace(*calls, options=options, status=2, **variables)
    [line] = outcome.stderr
    assert words in line
    assert not outcome.path.exists()


def test_no_driver(monkeypatch):
    monkeypatch.setattr(ncu, "cuda_driver_version", lambda: None)
    assert "no CUDA driver" in run("trace", sys.executable).stderr


def test_cupti_is_that_of_the_program_s_environment_if_the_driver_runs_it(tmp_path, monkeypatch):
    for name in ("SASSINSPECT_CUPTI", "VIRTUAL_ENV", "CONDA_PREFIX", "LD_LIBRARY_PATH", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    own = tmp_path / "venv/lib/python3.12/site-packages/nvidia/cu13/lib/libcupti.so.13"
    toolkit = tmp_path / "cuda/extras/CUPTI/lib64/libcupti.so.12"
    program = tmp_path / "venv/bin/torchrun"
    for path in (own, toolkit, program):
        path.parent.mkdir(parents=True)
        path.touch(0o755)
    monkeypatch.setenv("PATH", str(program.parent))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "cuda"))
    assert toolchain.find_cupti("torchrun", 13) == str(own)
    assert toolchain.find_cupti("torchrun", 12) == str(toolkit)
    monkeypatch.setattr(toolchain, "_folders", lambda _: [])
    assert toolchain.find_cupti("torchrun", 12) is None


def test_without_cupti_on_disk_the_program_may_load_its_own(cuda, tmp_path, monkeypatch):
    monkeypatch.setattr(toolchain, "_folders", lambda _: [])
    monkeypatch.setattr(ncu, "cuda_driver_version", lambda: (12, 8))
    calls = stand_in.recording(tmp_path / "calls", *START, launch())
    own = stand_in.library(tmp_path / "libcupti.so.12")
    command = ("trace", "-o", tmp_path / "out.zip", cuda / "replay", calls)
    variables = {"LD_LIBRARY_PATH": str(cuda), "SASSINSPECT_CUPTI": None}
    [line] = run(*command, env=variables).stderr.splitlines()
    assert "cannot find CUPTI for CUDA 12" in line and "extra `cupti12`" in line
    assert run(*command, env=variables | {"LD_PRELOAD": str(own)}).exit_code == 0


@pytest.mark.parametrize(
    ("error", "words", "another_may_help"),
    [
        ("MIG_DEVICE_NOT_SUPPORTED", "MIG", False),
        ("VIRTUALIZED_DEVICE_NOT_SUPPORTED", "vGPU", False),
        ("WSL_DEVICE_NOT_SUPPORTED", "WSL", False),
        ("CONFIDENTIAL_COMPUTING_NOT_SUPPORTED", "confidential", False),
        ("INVALID_DEVICE", "its error 2", True),
    ],
)
def test_another_cupti_is_advised_only_where_it_can_help(trace, error, words, another_may_help):
    [line] = trace(*START, launch(), status=2, STAND_IN_ERROR=error).stderr
    assert (words in line, "SASSINSPECT_CUPTI" in line) == (True, another_may_help)


TORCH = """
import sys, types
__version__ = "2.11.0+cu130"
version = types.SimpleNamespace(git_version="0")
cuda = types.SimpleNamespace(_lazy_call=lambda function: function())
compiled_with_cxx11_abi = _prepare_profiler = lambda: True
autograd = profiler = sys.modules[__name__]
"""
SCRIPT = """
import ctypes, os, sys, torch, sitecustomize
print(sitecustomize.OWN, any("startup" in each for each in sys.path), flush=True)
ctypes.CDLL("libcuda.so.1").replay(b"calls")
os._exit(0)
"""


@pytest.mark.parametrize(
    ("options", "compiler", "warning"),
    [
        ((), "absent", "operators were not recorded: that needs a C++ compiler"),
        ((), "false", "operators were not recorded: false cannot build the hook (status 1)"),
        (("--no-operators",), "absent", None),
    ],
)
def test_python_needs_no_edit_and_runs_without_the_hook(trace, tmp_path, options, compiler, warning):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("OWN = 'own'")
    (tmp_path / "torch.py").write_text(TORCH)
    stand_in.recording(tmp_path / "calls", *START, "busy", launch())
    variables = {"PYTHONPATH": f"{ROOT}:{tmp_path}/site", "CXX": compiler}
    outcome = trace(command=[sys.executable, "-c", SCRIPT], options=options, **variables)
    assert outcome.stdout.startswith("own False\n")
    assert outcome.program.framework == ("PyTorch", (2, 11, 0))
    assert outcome.each("duration_ns") == [1000]
    assert warning in outcome.stderr[-1] if warning else len(outcome.stderr) == 1


def test_with_json_the_program_prints_to_stderr(trace):
    outcome = trace(*START, ("print", "the result"), launch(), options=["--json"])
    assert json.loads(outcome.stdout)["kernels"][0]["verdict"] == "present"
    assert outcome.stderr[0] == "the result"

"""`record`, with a stand-in for ncu that writes the messages and the report that it is told to."""

import json
import shlex
import sys

import pytest

from sassinspect.cli import cli
from sassinspect.live import ncu as finding
from sassinspect.live import record as recording
from sassinspect.loading import load
from sassinspect.model.launch import Device
from tests.commands import runner
from tests.paths import CORPORA

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")

REPORT = CORPORA / "reports/linked_callee.ncu-rep"
PROGRAM = sys.executable
EXIT_3 = "==ERROR== The application returned an error code (3)."


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(finding, "local_device", lambda: Device("NVIDIA H100", "sm_90"))
    monkeypatch.setattr(recording, "has_cuda_driver", lambda: True)
    monkeypatch.setenv(finding.NCU_VARIABLE, str(tmp_path / "ncu"))
    stand_in(tmp_path)


def stand_in(folder, log="", status=0, report=REPORT):
    copy = f'cp {shlex.quote(str(report))} "$2"' if report else ":"
    (folder / "ncu").write_text(
        f"""#!/bin/sh
        while [ $# -gt 0 ]; do
            case $1 in --log-file) echo {shlex.quote(log)} > "$2";; -o) {copy}; exit {status};; esac
            shift
        done"""
    )
    (folder / "ncu").chmod(0o755)


def run(*arguments, status=0):
    result = runner().invoke(cli, ["record", *arguments])
    assert result.exit_code == status, result.output
    return result


def dry_run(*arguments):
    return shlex.split(run("--dry-run", *arguments).stdout)


def metrics_of(command):
    assert command.count("--metrics") == 1
    return command[command.index("--metrics") + 1].split(",")


def test_it_records_and_then_explains(tmp_path):
    result = run("-o", "step", "--", PROGRAM)
    assert (tmp_path / "step.ncu-rep").read_bytes() == REPORT.read_bytes()
    assert result.stdout == runner().invoke(cli, ["explain", "step.ncu-rep"]).stdout


def test_other_options_go_to_ncu_and_the_program_keeps_its_own():
    command = dry_run(
        "-kfoo", "-o", "out", "-c", "3", "--nvtx", "--", "./app", "-o", "a b", "--", "--dry-run"
    )
    assert shlex.join(command).endswith("-kfoo -c 3 --nvtx -o out.ncu-rep ./app -o 'a b' -- --dry-run")
    assert "-f" not in command


def test_the_dashes_are_needed_only_after_an_option_of_ncu():
    assert dry_run("-fo", "out", "./app", "-f")[-5:] == ["-f", "-o", "out.ncu-rep", "./app", "-f"]
    assert 'after "--"' in run("-k", "gemm", "./app", status=2).stderr
    assert 'after "--"' in run(status=2).stderr


def test_the_metrics_suit_the_gpu():
    operations = "sm__ops_path_tensor_src_bf16_dst_fp32.sum"
    hopper = metrics_of(dry_run("--metrics=dram__bytes.sum", "--", "./app"))
    assert {"gpu__time_duration.sum", "sm__inst_executed_pipe_tensor.sum", "dram__bytes.sum"} <= set(hopper)
    assert operations not in hopper
    assert operations in metrics_of(dry_run("--arch", "sm_100", "--", "./app"))
    assert operations in metrics_of(dry_run("--replay-mode", "range", "--", "./app"))
    assert "--arch" in run("--arch", "sm_5", "--", "./app", status=2).stderr


def test_a_report_is_overwritten_only_when_told(tmp_path):
    old = tmp_path / "app.ncu-rep"
    old.write_text("old")
    assert "Give -f" in run("-o", "app", "--", PROGRAM, status=2).stderr
    assert "app-2.ncu-rep" in dry_run("python", "app.py")
    assert old.read_text() == "old"
    run("-f", "-o", "app.ncu-rep", "--", PROGRAM)
    assert old.read_bytes() == REPORT.read_bytes()


def test_an_old_report_is_never_taken_for_the_new_one(tmp_path):
    (tmp_path / "old.ncu-rep").write_bytes(REPORT.read_bytes())
    stand_in(tmp_path, report=None)
    assert not run("-f", "-o", "old", "--", PROGRAM, status=2).stdout


@pytest.mark.parametrize(
    ("log", "status", "options", "words"),
    [
        (f"==ERROR== ERR_NVGPUCTRPERM\n{EXIT_3}", 3, (), "NVreg_RestrictProfilingToAdminUsers=0"),
        ("==ERROR== ERR_NVGPUCTRPERM", 3, (), "`sassinspect trace`"),
        ("==ERROR== A driver resource was unavailable.", 9, (), "dcgmi profile --pause"),
        (f"==ERROR== Failed to find metric x\n{EXIT_3}", 3, (), "ncu failed: Failed to find metric x"),
        (EXIT_3, 3, (), "failed with status 3. Nothing was recorded"),
        ("==WARNING== No kernels were profiled.", 0, (), "launched no kernel"),
        ("==WARNING== No kernels were profiled.", 0, ("-k", "gemm"), "-k"),
        ("", 1, (), "failed with status 1"),
    ],
)
def test_each_failure_gets_one_line(tmp_path, log, status, options, words):
    stand_in(tmp_path, log, status, report=None)
    [line] = run(*options, "--", PROGRAM, status=2).stderr.splitlines()
    assert words in line


def test_a_missing_driver_is_not_blamed_on_the_program(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "has_cuda_driver", lambda: False)
    stand_in(tmp_path, EXIT_3, 1, report=None)
    assert "no CUDA driver" in run("--", PROGRAM, status=2).stderr


def test_what_a_failing_program_launched_is_still_explained(tmp_path):
    stand_in(tmp_path, EXIT_3, 3)
    result = run("--json", "--", PROGRAM, status=2)
    found = json.loads(result.stdout)
    assert found["kernels"][0]["verdict"] == "used"
    assert "status 3" in found["warnings"][0]
    assert "status 3" in result.stderr.splitlines()[-1]


def test_a_missing_program_or_folder_is_found_before_the_run():
    assert "no such program" in run("--", "./absent", status=2).stderr
    assert "folder" in run("-o", "absent/report", "--", PROGRAM, status=2).stderr


def test_ncu_is_found_off_the_path_and_the_newest_wins(tmp_path, monkeypatch):
    for name in (finding.NCU_VARIABLE, "CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "node_modules"))
    monkeypatch.setattr(finding, "_INSTALLED", (f"{tmp_path}/cuda-*/ncu",))
    assert "Install Nsight Compute" in run("--", PROGRAM, status=2).stderr
    assert dry_run("./app")[0] == "ncu"
    for folder in ("node_modules", "cuda-9.2", "cuda-12.4"):
        (tmp_path / folder).mkdir()
        stand_in(tmp_path / folder)
    assert finding.find_ncu() == str(tmp_path / "cuda-12.4/ncu")


def test_the_quick_pass_asks_for_three_metrics_and_no_section():
    command = dry_run("--quick", "--", "./app")
    assert metrics_of(command) == [
        "gpu__time_duration.sum",
        "sm__inst_executed_pipe_tensor.sum",
        "sm__inst_executed_pipe_tensor_op_hmma_type_hfma2.sum",
    ]
    assert "--section" not in command
    assert dry_run("--top", "3", "--", "./app") == command


def two_passes(folder, first, second):
    (folder / "ncu").write_text(
        f"""#!/bin/sh
        echo "$@" >> calls
        case "$*" in *SourceCounters*) report='{second}';; *) report='{first}';; esac
        while [ "$1" != -o ]; do shift; done
        cp "$report" "$2" """
    )


def test_top_profiles_the_slowest_kernels_again_and_explains_once(tmp_path):
    five, full = (CORPORA / f"reports/zoo_{name}.ncu-rep" for name in ("five_counters", "full"))
    two_passes(tmp_path, full, full)
    run("--top", "1", "-s", "4", "-c9", "-o", "a", "--", PROGRAM)
    launches = load([str(full)]).programs[0].launches
    slowest = max(launches, key=lambda one: sum(x.duration_ns for x in launches if x.name == one.name)).name
    count = sum(launch.name == slowest for launch in launches)
    second = (tmp_path / "calls").read_text().splitlines()[1]
    assert (
        f"--launch-skip-before-match 4 --kernel-name-base mangled -k regex:^({slowest})$ -c {count} "
        in second
    )
    assert "-c9" not in second
    assert (tmp_path / "a-top.ncu-rep").exists()

    two_passes(tmp_path, five, full)
    kernels = json.loads(run("--top", "99", "--json", "-o", "b", "--", PROGRAM).stdout)["kernels"]
    assert sorted(launch for kernel in kernels for launch in kernel["launches"]) == list(range(len(launches)))
    assert {kernel["verdict"] for kernel in kernels if "predicated_off" in kernel["name"]} == {"idle"}


def test_top_does_not_mix_runs_that_differ(tmp_path):
    two_passes(tmp_path, CORPORA / "reports/zoo_full.ncu-rep", REPORT)
    assert "launched their kernels differently" in run("--top", "2", "--", PROGRAM).stderr


@pytest.mark.parametrize(
    "options", [("-s", "3", "-k", "gemm"), ("--kernel-id", ":::2"), ("--replay-mode", "range")]
)
def test_top_refuses_what_it_cannot_repeat_before_the_first_run(tmp_path, options):
    assert "--top" in run("--top", "2", *options, "--", PROGRAM, status=2).stderr
    assert not list(tmp_path.glob("*.ncu-rep"))

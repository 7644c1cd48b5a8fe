"""rocprof's tables as a run leaves them, and as a spreadsheet gives them back."""

import shutil

import pytest

from sassinspect.loading import load
from tests.commands import run
from tests.paths import CORPORA

PITFALLS = CORPORA / "pitfalls"
RUN = PITFALLS / "rocprofv3_run"
PLAIN = (PITFALLS / "rocprof_plain.csv").read_text()


def launches(path):
    return [(k.name, k.verdict, each.duration_ns) for k in load([str(path)]).kernels for each in k.launches]


def test_the_tables_of_one_run_are_one_launch():
    assert launches(RUN) == [("gemm", "used", 34_000)]
    assert run("check", RUN, "--require", "tensor").exit_code == 0


@pytest.mark.parametrize(
    ("table", "row"),
    [
        ("kernel_trace", '"KERNEL_DISPATCH","Agent 1",1,7,2,12,"copy",2,40000,41000,0,0,256,1,1,1024,1,1\n'),
        ("kernel_stats", '"copy",1,1000,1000.0,3.0,1000,1000,0.0\n'),
    ],
)
def test_a_launch_without_counters_is_kept(table, row, tmp_path):
    shutil.copytree(RUN, tmp_path, dirs_exist_ok=True)
    with (tmp_path / f"7_{table}.csv").open("a") as file:
        file.write(row)
    assert launches(tmp_path) == [("gemm", "used", 34_000), ("copy", "unknown", 1000)]


def test_two_processes_stay_two(tmp_path):
    for table in RUN.iterdir():
        for process in "78":
            shutil.copy(table, tmp_path / table.name.replace("7", process))
    assert launches(tmp_path) == [("gemm", "used", 34_000)] * 2


def test_the_passes_beside_rocprof_computes_table(tmp_path):
    (tmp_path / "pmc_perf.csv").write_text(PLAIN)
    (tmp_path / "SQ_LEVEL_WAVES.csv").write_text(PLAIN.replace("MFMA_MOPS_BF16", "INT32"))
    assert launches(tmp_path) == launches(PITFALLS / "rocprof_plain.csv")


@pytest.mark.parametrize("case", [str.lower, str.upper, str.swapcase])
def test_headers_in_another_case(case, tmp_path):
    header, _, rows = PLAIN.partition("\n")
    (tmp_path / "table.csv").write_text(f"{case(header)}\n{rows}")
    assert launches(tmp_path) == [("gemm", "used", 34_000), ("copy", "unknown", 900_000)]


def test_rounded_timestamps_give_no_time_and_do_not_hinder_check():
    path = PITFALLS / "rocprof_excel.csv"
    assert launches(path) == [("gemm", "used", None), ("copy", "unknown", None)]
    result = run("check", path, "-k", "gemm", "--require", "tensor")
    assert result.exit_code == 0
    assert "timestamps were rounded" in result.stderr


@pytest.mark.parametrize(
    ("start", "end", "duration"),
    [
        ("1712345678901234567", "1712345678901268568", 34_001),  # more digits than a float keeps
        ("1712345678901230000", "1712345678901260000", None),  # a spreadsheet keeps fifteen
        ("4.155184999000000E+13", "4.155185002400000E+13", 34_000),
        ('"4,15518E+13"', '"4,15519E+13"', None),
    ],
)
def test_the_digits_that_a_time_needs(start, end, duration, tmp_path):
    (tmp_path / "table.csv").write_text(f"{PLAIN.splitlines()[0]}\n0,0,gemm,1024,8,{start},{end}\n")
    assert launches(tmp_path) == [("gemm", "used", duration)]

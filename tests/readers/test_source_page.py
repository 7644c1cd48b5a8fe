"""Nsight Compute's source page, held to the reports that it was printed from."""

import shutil
import subprocess

import pytest

from sassinspect.readers.listing import source_page
from sassinspect.readers.ncu import report
from tests.paths import CORPORA, SHARED, needs_shared
from tests.texts import LISTINGS, RESAVED, read_text

HEADER = '"Kernel Name","k"\n"Address","Source","Instructions Executed"\n'


def summary(program):
    """For each launch, the forms and counts of each function. Names are spelled differently."""
    launches = []
    for launch in program.launches:
        detail = launch.detail().instructions
        launches.append(
            [
                (dict(each.census.items()), detail[each].executed.tolist(), detail[each].threads.tolist())
                for each in launch.code.functions
            ]
        )
    return launches


@pytest.mark.parametrize("how", RESAVED)
@pytest.mark.parametrize("suffix", ["csv", "txt"])
def test_counts_and_callees_equal_the_reports(suffix, how):
    text = (LISTINGS / f"linked_callee.source.{suffix}").read_text()
    program, warnings = read_text(source_page, RESAVED[how](text))
    assert warnings == []
    assert summary(program) == summary(read_text(report, CORPORA / "reports" / "linked_callee.ncu-rep")[0])


@pytest.mark.skipif(not shutil.which("ncu"), reason="ncu is absent")
@pytest.mark.parametrize("options", [[], ["--csv"], ["--csv", "--print-source", "cuda,sass"]], ids=str)
def test_the_zoo(options):
    path = CORPORA / "reports" / "zoo_full.ncu-rep"
    page = subprocess.check_output(["ncu", "-i", path, "--page", "source", *options])
    program, warnings = read_text(source_page, page)
    recorded, _ = read_text(report, path)
    assert warnings == []
    assert summary(program) == summary(recorded)

    def stalls(launch):
        counts = launch.detail().instructions[launch.code.function]
        return {reason: values.tolist() for reason, values in counts.stalls.items() if values.any()}

    assert list(map(stalls, program.launches)) == list(map(stalls, recorded.launches))


def test_addresses_become_offsets():
    rows = '"0x7f0000000a00","MOV R1, 0x7f0000000a00","1,024"\n'
    rows += '"0x7f0000000a10","BRA `(.L_x_0) 0x7f0000000a00","7"'
    (launch,) = read_text(source_page, HEADER + rows)[0].launches
    function = launch.code.function
    assert function.body().texts == [(0, "MOV R1, 0x7f0000000a00"), (16, "BRA 0x0")]
    counts = launch.detail().instructions[function]
    assert (counts.executed.tolist(), counts.threads) == ([1024, 7], None)


def test_a_cell_without_a_count_is_not_zero():
    (launch,) = read_text(source_page, HEADER + '"0xa000","NOP","n/a"\n"0xa010","EXIT","1"')[0].launches
    assert launch.detail().instructions[launch.code.function].executed is None


def test_missing_rows_rule_nothing_out():
    program, warnings = read_text(source_page, HEADER + '"0xa000","NOP","1"\n"0xa020","EXIT","1"')
    assert program.launches[0].code.may_hide_matrix
    assert warnings == ["input: the page lacks some instructions of k"]


@needs_shared
@pytest.mark.parametrize("name", ["source_page_plain.csv", "source_page_sm100_counts.csv"])
def test_other_peoples_pages(name):
    path = SHARED / "public" / "listings" / name
    program, warnings = read_text(source_page, path)
    assert warnings == []
    assert program.launches[0].code.function.census.instructions == path.read_bytes().count(b'\n"0x')

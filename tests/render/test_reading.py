"""`show --by-line`, `--registers` and `--hot`, and source lines in `grep` and `cfg`."""

import io
import re
import shutil

import pytest

from sassinspect.analysis.code_view import code_view
from sassinspect.analysis.excerpt import hot_part
from sassinspect.analysis.hot import hottest_loop
from sassinspect.render.page.code import code_data
from sassinspect.render.page.pictures import Picture
from sassinspect.render.text.listing import listing_lines
from sassinspect.render.text.terminal import Terminal
from tests.commands import document, entry_of, on_terminal, run
from tests.kernels import analysis_from
from tests.paths import CORPORA, SHARED, needs_shared
from tests.profiles import explained_code

READING = CORPORA / "reading/reading.sm_80.cubin"
SOURCE = (CORPORA / "reading/reading.cu").read_text().split("\n")
ZOO = CORPORA / "reports/zoo_full.ncu-rep"
HMMA = "HMMA.16816.F32 R4, R8, R12, R4"


def line_of(text):
    return next(number for number, line in enumerate(SOURCE, 1) if text in line)


def test_lines_have_their_text_and_their_instructions():
    (function,) = document("show", READING, "-k", "tiles", "--by-line")["functions"]
    line = next(each for each in function["lines"] if each["line"] == line_of("mma_sync"))
    assert (line["text"], line["opcodes"]) == (SOURCE[line["line"] - 1], {"HMMA": 4 * 2})
    assert (line["samples"], line["spills"]) == (None, 0)
    assert line["live"] > 32


@pytest.mark.parametrize(
    "arguments", [(ZOO, "--launch", 0), (CORPORA / "reports/symptoms.ncu-rep", "-k", "spill")]
)
def test_lines_add_up_to_the_function(arguments):
    for function in document("show", *arguments, "--by-line")["functions"]:
        instructions, lines = function["instructions"], function["lines"]
        assert sum(each["instructions"] for each in lines) == len(instructions)
        assert sum(each["spills"] for each in lines) == sum(
            each["class"] == "local-memory" for each in instructions
        )
        for field in ("executed", "samples"):
            assert sum(each[field] for each in lines) == sum(each[field] for each in instructions)


def test_the_table_fits_a_terminal():
    text = on_terminal("show", READING, "-k", "tiles", "--by-line", "--registers", "--no-pager")
    assert max(map(len, text.splitlines())) <= 80
    assert re.search(rf"^ +{line_of('mma_sync')} +8 +8 +\d+ +mma_sync\(", text, re.MULTILINE)
    assert "32 accumulators" in " ".join(text.split())


@needs_shared
def test_a_line_where_warps_stall_is_shown_whole():
    text = on_terminal("show", SHARED / "loops/tiles.ncu-repz", "--launch", 5, "--by-line", "--no-pager")
    whole = run("show", SHARED / "loops/tiles.ncu-repz", "--launch", 5, "--by-line").stdout
    (stalled,) = (line.split() for line in whole.splitlines() if line.endswith("[barrier]"))
    assert " ".join(stalled) in " ".join(text.split())
    assert max(map(len, text.splitlines())) <= 80


def test_code_without_lines_says_how_to_get_them():
    assert "-lineinfo" in run("show", CORPORA / "variants/base.cubin", "--by-line").stderr


def test_an_edited_source_file_gives_a_warning_and_no_text(tmp_path):
    (tmp_path / "reading.cu").write_text("\n".join(["// a new first line", *SOURCE]))
    result = run("show", shutil.copy(READING, tmp_path), "-k", "tiles", "--by-line")
    assert "reading.cu is not the file that was compiled" in result.stderr
    assert "mma_sync" not in result.stdout
    assert "8 HMMA" in result.stdout


def test_the_peak_is_the_largest_count_and_is_marked():
    (function,) = document("show", READING, "-k", "filter", "--registers")["functions"]
    peak = function["peak"]
    assert (
        peak["live"]
        == max(each["live"] or 0 for each in function["instructions"])
        == sum(peak["uses"].values())
    )
    text = run("show", READING, "-k", "filter", "--registers").stdout
    assert re.search(rf"^ +{peak['live']} .* {peak['offset']:04x} .*◀ peak", text, re.MULTILINE)
    assert "24 values that the loop never changes" in text


def test_grep_and_loops_give_the_authors_line():
    assert f"reading.cu:{line_of('__shfl')}  depth 0  SHFL" in run("grep", "SHFL", READING).stdout
    assert {each["source"]["line"] for each in document("grep", "HMMA", READING)["matches"]} == {
        line_of("mma_sync")
    }
    for command in ("show", "cfg"):
        (loop,) = document(command, READING, "-k", "tiles")["functions"][0]["loops"]
        assert loop["source"]["line"] == line_of("at += 16")
        assert re.search(
            rf"loop 0x\w+\W+reading.cu:{line_of('at += 16')}", run(command, READING, "-k", "tiles").stdout
        )


def two_copies():
    """A loop over tiles with a slow epilogue, around two copies of a matrix loop of which the second runs."""
    texts = ["@P1 BRA 0x40", HMMA, "@P0 BRA 0x10", "BRA 0x90"]
    texts += ["LDS R8, [R2]", "@!P2 BRA 0x70", "STS [R2], R3", HMMA, "@P0 BRA 0x40"]
    texts += ["STG.E [R2.64], R4", "@P3 BRA 0x0", "EXIT"]
    executed = [4, 0, 0, 0, 40, 40, 0, 40, 40, 4, 4, 1]
    return analysis_from(texts, executed=executed, samples=[0, 0, 0, 0, 10, 0, 0, 20, 0, 300, 0, 0])


def test_the_hot_loop_is_the_matrix_loop_that_ran_and_folds_the_rest():
    terminal = Terminal(io.StringIO())
    text = terminal.render(listing_lines(hot_part([two_copies()]), terminal))
    assert re.findall(r" (00\w0) ", text.replace("0x", "x")) == ["0040", "0050", "0070", "0080"]
    assert "… 1 instruction that never ran" in text


def test_the_page_leads_to_the_copy_that_ran():
    view = code_view(explained_code(["EXIT"]).survey.kernels[0], [two_copies()], None)
    data = code_data(view, Picture(None, {}), reads_files=False)
    assert data["hottest"] == data["start"] == {"part": 0, "offset": 0x40}
    assert [loop["offset"] for loop in data["loops"]] == [0, 0x40]


@pytest.mark.parametrize(("samples", "header"), [(150, 0), (900, 0x20)])
def test_only_a_far_hotter_loop_takes_the_matrix_loops_place(samples, header):
    texts = [HMMA, "@P0 BRA 0x0", "MUFU.EX2 R4, R4", "@P0 BRA 0x20", "EXIT"]
    analysis = analysis_from(texts, executed=[9, 9, 9, 9, 1], samples=[100, 0, samples, 0, 0])
    assert hottest_loop([analysis]).loop.header == header


@needs_shared
@pytest.mark.parametrize("path", ["recordings/gemms_full.ncu-repz", "models/conv16cl.ncu-repz"])
def test_on_nvjet_the_hot_loop_is_the_one_that_explain_names(path):
    explained = document("explain", SHARED / path, "-k", "nvjet", "--all")
    functions = document("show", SHARED / path, "-k", "nvjet", "--hot", "--all")["functions"]
    assert functions
    for function in functions:
        header = entry_of(explained, function["launches"][0])["matrix_loop"]["header"]
        assert min(function["loops"], key=lambda loop: loop["depth"])["header"] == header
        assert all(each["executed"] for each in function["instructions"])

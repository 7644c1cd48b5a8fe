import pytest

from tests.commands import document, run
from tests.paths import CORPORA

ZOO = CORPORA / "reports" / "zoo_full.ncu-rep"


def test_a_match_has_its_place_depth_and_count():
    (match,) = document("grep", "HMMA", ZOO, "--launch", "0")["matches"]
    assert (match["name"], match["offset"], match["loop_depth"], match["executed"]) == (
        "hmma_f16",
        0x140,
        1,
        104,
    )


@pytest.mark.parametrize(
    "query",
    [
        ["--tensor"],
        ["--class", "tensor"],
        ["-e", "HMMA", "-e", "IMMA|BMMA|DMMA|GMMA"],
        ["-i", r"[hibdq]g?mma\."],
    ],
)
def test_the_census_and_the_text_count_alike(query):
    found = document("grep", "-c", *query, ZOO)["kernels"]
    expected = document("kernels", ZOO, "--tensor", "--sort", "file")["kernels"]
    assert [(each["name"], each["count"]) for each in found] == [
        (each["name"], sum(each["tensor"]["opcodes"].values())) for each in expected
    ]


def test_a_pattern_is_not_taken_for_an_opcode_that_it_only_resembles():
    assert run("grep", "-l", "HMMAX?", ZOO, "--launch", "0").stdout == "hmma_f16\n"
    assert run("grep", "-l", "DFMA|RZ", ZOO, "--launch", "0").stdout == "hmma_f16\n"


def test_invert_and_executed():
    assert run("grep", "-c", "-v", "--tensor", ZOO, "--launch", "0").stdout == "hmma_f16:39\n"
    assert run("grep", "-l", "--tensor", "--executed", ZOO, "-k", "branch").stdout == (
        "branch_not_taken (launch 25)\n"
    )


def test_context():
    lines = run("grep", "-B1", "-A2", "HMMA", ZOO, "--launch", "0").stdout.splitlines()
    assert [line.split()[0] for line in lines] == [
        "hmma_f16-0x0130-",
        "hmma_f16:0x0140:",
        "hmma_f16-0x0150-",
        "hmma_f16-0x0160-",
    ]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--tensor", ZOO, "-k", "gather"], 1),
        (["(", ZOO], 2),
        ([ZOO], 2),
        (["--tensor", CORPORA / "reports" / "zoo_without_sass.ncu-rep"], 2),
        (["--tensor", "--executed", CORPORA / "reports" / "zoo_five_counters.ncu-rep"], 2),
    ],
)
def test_exit_status(arguments, status):
    result = run("grep", *arguments)
    assert (result.exit_code, result.stdout) == (status, "")

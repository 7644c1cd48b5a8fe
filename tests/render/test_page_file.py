"""The HTML page as a file. None of this needs a browser."""

import base64
import hashlib
import html
import re
import shutil

from sassinspect.analysis.cfg.graph import graphs_of
from sassinspect.errors import ToolError
from sassinspect.loading import load
from sassinspect.model.finding import Finding, fact
from sassinspect.render.page import pictures
from sassinspect.render.page.sentences import finding_data
from tests.commands import run
from tests.paths import CORPORA

LOG = CORPORA / "counters/int8_lstm_five_counters.csv"
CALLER = CORPORA / "reports/linked_callee.ncu-rep"


def test_the_policy_allows_the_page_its_own_script_and_style_and_nothing_else():
    page = run("report", LOG, "-o", "-").stdout
    policy = html.unescape(re.search(r'Content-Security-Policy" content="([^"]*)"', page)[1])
    rules = dict(rule.split(" ", 1) for rule in policy.split("; "))
    assert rules["default-src"] == "'none'"
    for rule, element in (
        ("script-src", '<script type="module">(.*?)</script>'),
        ("style-src", "<style>(.*?)</style>"),
    ):
        digest = hashlib.sha256(re.search(element, page, re.DOTALL)[1].encode()).digest()
        assert rules[rule] == f"'sha256-{base64.b64encode(digest).decode()}'"
    assert not re.search(r'(src|href)="(?!#|data:)', page)


def test_one_input_always_gives_the_same_page():
    assert run("report", CALLER, "-o", "-").stdout == run("report", CALLER, "-o", "-").stdout


def test_an_input_is_never_replaced(tmp_path):
    log = shutil.copy(LOG, tmp_path)
    result = run("report", log, "-o", log)
    assert (result.exit_code, result.stderr) == (2, f"sassinspect: cannot write {log}: it is an input\n")
    assert (tmp_path / LOG.name).read_bytes() == LOG.read_bytes()


def test_a_failure_leaves_the_old_page(tmp_path):
    (tmp_path / "page.html").write_text("old")
    assert run("report", LOG, "-k", "no such kernel", "-o", tmp_path / "page.html").exit_code == 2
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_graph_that_takes_too_long_is_tried_again_coarser(monkeypatch):
    render, asked = pictures.render, []

    def slow_at_first(dot, *rest):
        asked.append(dot)
        if len(asked) == 1:
            raise ToolError("Graphviz did not finish")
        return render(dot, *rest)

    monkeypatch.setattr(pictures, "render", slow_at_first)
    result = run("report", CORPORA / "reports/zoo_full.ncu-rep", "-k", "jump_table", "-o", "-")
    assert (result.exit_code, result.stderr) == (0, "")
    assert asked[1].count("block-") < asked[0].count("block-")


def test_offsets_in_a_sentence_lead_into_the_function_that_it_names():
    survey = load([str(CALLER)])
    graphs = list(graphs_of(survey.kernels[0].functions).values())
    places = (graphs[0].location(1), graphs[1].location(2))
    facts = fact("skipped-by-one-of", never_ran="0x40", branches=places, text="BRA 0x30", condition=None)
    found = finding_data(survey.kernels[0], Finding("code", facts, evidence=places[1:]), graphs)
    links = [
        (piece["part"], piece["offset"])
        for piece in found["message"]
        if isinstance(piece, dict) and "part" in piece
    ]
    assert links == [(0, 0x10), (1, 0x20)]
    assert (found["evidence"][0]["part"], found["evidence"][0]["offset"]) == (1, 0x20)

"""The opening of a profile's explanation."""

from collections.abc import Iterator

from sassinspect.diagnosis.overview import Lead, Overview, Range, Spent
from sassinspect.diagnosis.survey import Survey
from sassinspect.isa import instruction_set
from sassinspect.names import shorten
from sassinspect.phrases import counted, duration, listed, percent
from sassinspect.render.labels import labels
from sassinspect.render.text.terminal import Line, Piece, Terminal, table
from sassinspect.render.words import Words

_MOST_RANGES = 5
_WIDEST_NAME = 72


def spent_words(survey: Survey) -> dict[Spent, str]:
    unit = instruction_set(survey.kernels[0].arch).terms.unit
    return {
        Spent.MATRIX: f"products on {unit}s",
        Spent.SCALAR: f"products off {unit}s",
        Spent.REST: "everything else",
        Spent.UNKNOWN: "not known",
    }


def overview_lines(overview: Overview | None, survey: Survey, terminal: Terminal) -> Iterator[Line]:
    if overview is None:
        return
    width = min(terminal.width or 1000, _WIDEST_NAME + 24) - 24
    lines: list[Line] = []
    if len(overview.spent) > 1:
        words = spent_words(survey)
        parts = (f"{percent(ns / overview.total_ns)} {words[use]}" for use, ns in overview.spent.items())
        lines += terminal.prose(f"{', '.join(parts)}.", lead=(f"Of {duration(overview.total_ns)}: ", "bold"))
    if overview.ranges:
        lines += _range_lines(overview, max(width - 12, 16))
    if overview.leads:
        lines.append([("Look first at (with the share of all time that is at stake):", "bold")])
        names = labels([lead.kernel for lead in overview.leads], survey.names, max(width + 16, 24))
        for lead in overview.leads:
            stake = f"{percent(lead.at_stake_ns / overview.total_ns):>6}  "
            lines.append([(stake, "yellow"), (names[lead.kernel], "bold")])
            lines += terminal.prose(_lead_sentence(lead, overview.total_ns), indent=len(stake))
    if lines:
        yield []
        yield from lines


def _lead_sentence(lead: Lead, total_ns: float) -> str:
    ids = lead.launches
    which = (
        counted(len(ids), "launch")
        if len(ids) > 3
        else f"launch{'es' * (len(ids) > 1)} {listed(map(str, ids))}"
    )
    where = f" in {listed(shorten(lead.ranges[:2], 32).values())}" if lead.ranges else ""
    where += " and others" if len(lead.ranges) > 2 else ""
    split = " with its split-K sum" if lead.split else ""
    gist = Words(lead.kernel).gist(lead.stake)
    return f"{gist} ({which}{where}, {percent(lead.duration_ns / total_ns)} of the time{split})"


def _range_lines(overview: Overview, width: int) -> Iterator[Line]:
    shown, rest = overview.ranges[:_MOST_RANGES], overview.ranges[_MOST_RANGES:]
    paths = [each.path for each in overview.ranges if each.path]
    # What all ranges start with tells none apart.
    common = next(
        depth
        for depth in range(len(paths[0]))
        if any(len(path) == depth + 1 or path[depth] != paths[0][depth] for path in paths)
    )
    names = [" > ".join(each.path[common:]) or "(no range)" for each in shown]
    short = shorten(names, width)
    rows: list[list[Piece]] = [[(name, "bold") for name in ("By range:", "time", "on tensor", "launches")]]
    rows += (_range_row(short[name], each, overview) for name, each in zip(names, shown, strict=True))
    if rest:
        spent = {use: sum(each.spent.get(use, 0) for each in rest) for use in Spent}
        others = Range((), sum(each.launches for each in rest), spent)
        rows.append(_range_row(f"{len(rest):,} more", others, overview))
    return table(rows, "<>>>")


def _range_row(name: str, each: Range, overview: Overview) -> list[Piece]:
    matrix, unknown = each.spent.get(Spent.MATRIX, 0), each.spent.get(Spent.UNKNOWN, 0)
    on_matrix = "?" if unknown == each.duration_ns else percent(matrix / each.duration_ns)
    return [f"  {name}", percent(each.duration_ns / overview.total_ns), on_matrix, f"{each.launches:,}"]

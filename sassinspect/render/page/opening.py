"""The top of the page: the answer, where the time went, and what to do first."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sassinspect.analysis.cfg.graph import Graph
from sassinspect.diagnosis.explain import Explanation
from sassinspect.diagnosis.overview import Overview, Spent
from sassinspect.model.finding import Finding
from sassinspect.model.kernel import Kernel, Verdict
from sassinspect.phrases import counted, duration, percent
from sassinspect.render.json.documents import Json
from sassinspect.render.page.sentences import finding_data
from sassinspect.render.text.explain import groups, runs_as_text
from sassinspect.render.text.overview import spent_words
from sassinspect.render.words import Words, dimensions

_FIRST_STEPS = 3
_MOST_NAMED = 3
_MOST_RANGES = 8


def opening(
    explanation: Explanation, graphs: Mapping[Kernel, Sequence[Graph]], numbers: Mapping[Kernel, int]
) -> Json:
    """`numbers` are those by which the page's links name the kernels."""
    subject = explanation.survey.kernels[0]
    counts = Counter(kernel.verdict for kernel in numbers)
    verdicts = {verdict: counts[verdict] for verdict in Verdict if counts[verdict]}
    overview = explanation.overview
    if overview:
        shares = _spent(overview.spent, spent_words(explanation.survey))
    else:
        shares = _bar(
            (verdict, verdict, counted(count, "kernel"), count) for verdict, count in verdicts.items()
        )
    steps = [
        {
            "kernels": [numbers[kernel] for kernel in kernels[:_MOST_NAMED]],
            "others": max(len(kernels) - _MOST_NAMED, 0),
            "verdict": kernels[0].verdict,
            "weight": weight,
            "finding": finding_data(kernels[0], finding, graphs.get(kernels[0], ()), shared=len(kernels) > 1),
        }
        for kernels, finding, weight in _steps(explanation)
    ]
    first = len(overview.leads) if overview else _FIRST_STEPS
    return {
        "answer": Words(subject).say(explanation.headline[0]),
        "rest": Words(subject).say(*explanation.headline[1:]),
        "total": time_text(overview.total_ns) if overview else None,
        "shares": shares,
        "ranges": _ranges(overview, spent_words(explanation.survey)) if overview else [],
        "findings": [finding_data(subject, finding) for finding in explanation.findings],
        "layers": _layers(explanation, numbers),
        "first_steps": steps[:first],
        "other_steps": steps[first:],
        "verdicts": verdicts,
    }


def time_text(nanoseconds: float) -> str:
    return duration(nanoseconds).replace("us", "µs")


def _bar(parts: Iterable[tuple[Verdict | Spent, str, str, float]]) -> list[Json]:
    """From each part's look, name, figure and size. `start` and `width` are percentages."""
    each = list(parts)
    total = sum(size for *_, size in each)
    found, start = [], 0.0
    for look, name, figure, size in each:
        width = 100 * size / total
        found.append({"look": look, "name": name, "figure": figure, "start": start, "width": width})
        start += width
    return found


def _spent(spent: Mapping[Spent, float], words: Mapping[Spent, str]) -> list[Json]:
    total = sum(spent.values())
    return _bar((use, words[use], percent(spent[use] / total), spent[use]) for use in Spent if spent.get(use))


def _ranges(overview: Overview, words: Mapping[Spent, str]) -> list[Json]:
    shown, rest = overview.ranges[:_MOST_RANGES], overview.ranges[_MOST_RANGES:]
    rows = [(" > ".join(each.path) or "(no range)", [each]) for each in shown]
    if rest:
        rows.append((f"{len(rest):,} more", list(rest)))
    found = []
    for name, ranges in rows:
        spent = {use: sum(each.spent.get(use, 0) for each in ranges) for use in Spent}
        found.append(
            {
                "name": name,
                "launches": sum(each.launches for each in ranges),
                "time": percent(sum(spent.values()) / overview.total_ns),
                "shares": _spent(spent, words),
            }
        )
    return found


def _layers(explanation: Explanation, numbers: Mapping[Kernel, int]) -> list[Json]:
    """An engine's matrix products. "or" marks a layer that the kernel may multiply instead."""
    return [
        {
            "name": f"or {layer.name}" if position else layer.name,
            "type": layer.number_type or "?",
            "dimensions": dimensions(layer) or "?",
            "runs_as": runs_as_text(product),
            "on_matrix_units": product.on_matrix_units,
            "kernel": numbers[product.kernel],
        }
        for product in explanation.layers
        for position, layer in enumerate(product.layers)
    ]


def _steps(explanation: Explanation) -> Iterator[tuple[Sequence[Kernel], Finding, str | None]]:
    """The kernels with the most time at stake, then the other causes that have a next step."""
    overview = explanation.overview
    led = set()
    if overview:
        for lead in overview.leads:
            led.add(lead.kernel)
            split = ", with its split-K sum" if lead.split else ""
            yield (
                [lead.kernel],
                lead.finding,
                f"{percent(lead.at_stake_ns / overview.total_ns)} of the time at stake{split}",
            )
    for_all = {finding.advice for finding in explanation.findings}
    for group in groups(explanation):
        kernels = [kernel for kernel in group if kernel not in led]
        findings = explanation.kernels[kernels[0]] if kernels else ()
        if advised := [each for each in findings if each.advice and each.advice not in for_all]:
            own_ns = sum(kernel.duration_ns or 0 for kernel in kernels)
            yield (
                kernels,
                advised[0],
                f"takes {percent(own_ns / overview.total_ns)} of the time" if overview else None,
            )

"""Findings for the page: their code set apart, and their offsets and evidence as links."""

from collections.abc import Sequence

from sassinspect.analysis.cfg.graph import Graph
from sassinspect.model.finding import Finding, Location, Measurement
from sassinspect.model.kernel import Kernel
from sassinspect.names import display_names
from sassinspect.phrases import number
from sassinspect.render.json.documents import Json
from sassinspect.render.words import Link, Text, Words


def pieces(text: Text, graphs: Sequence[Graph] = ()) -> list[str | Json]:
    """Plain text, `{text}` for code, and `{text, part, offset}` for an instruction of `graphs[part]`."""
    parts: list[str | Json] = []
    for each in filter(None, text):
        if not isinstance(each, str):
            parts.append(
                {"text": each.text} | (_place(each.location, graphs) if isinstance(each, Link) else {})
            )
        elif parts and isinstance(parts[-1], str):
            parts[-1] += each
        else:
            parts.append(each)
    return parts


def finding_data(
    kernel: Kernel, finding: Finding, graphs: Sequence[Graph] = (), *, shared: bool = False
) -> Json:
    """`shared` is for a finding that speaks for several kernels."""
    words = Words(kernel)
    return {
        "code": finding.code,
        "message": pieces(words.text(finding.facts, form="many" if shared else "one"), graphs),
        "advice": pieces(words.text(*finding.advice), graphs) or None,
        "command": finding.command,
        "evidence": [_evidence(item, graphs) for item in dict.fromkeys(finding.evidence)],
    }


def _evidence(item: Location | Measurement, graphs: Sequence[Graph]) -> Json:
    if isinstance(item, Measurement):
        return {"text": f"{item.metric} = {number(item.value)}"}
    place = _place(item, graphs)
    within = f" in {display_names([item.function])[item.function]}" if place.get("part") else ""
    return {"text": f"{item.offset:#x}"} | ({"note": item.mnemonic + within} if place else {}) | place


def _place(location: Location, graphs: Sequence[Graph]) -> Json:
    parts = (part for part, graph in enumerate(graphs) if graph.function.name == location.function)
    return next(({"part": part, "offset": location.offset} for part in parts), {})

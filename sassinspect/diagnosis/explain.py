"""Runs the rules over a survey."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sassinspect.analysis.cfg.graph import Graph, graphs_of
from sassinspect.diagnosis.case import Case
from sassinspect.diagnosis.efficiency import Efficiency
from sassinspect.diagnosis.headline import headline
from sassinspect.diagnosis.network import LayerProduct, layer_products
from sassinspect.diagnosis.overview import Overview, overview_of, split_reductions
from sassinspect.diagnosis.rules import INPUT_RULES, RULES
from sassinspect.diagnosis.survey import Survey
from sassinspect.errors import ToolError
from sassinspect.model.code import Function
from sassinspect.model.finding import Fact, Finding
from sassinspect.model.kernel import Kernel
from sassinspect.phrases import counted, listed


@dataclass(frozen=True, eq=False)
class Explanation:
    """A finished result: rendering it analyses nothing."""

    survey: Survey
    headline: tuple[Fact, ...]
    findings: tuple[Finding, ...]  # on the whole input
    kernels: Mapping[Kernel, tuple[Finding, ...]]  # every entry, the top ones first
    detailed: tuple[Kernel, ...]  # the top ones; the others have only the findings that need no decoding
    graphs: Mapping[Function, Graph]
    warnings: tuple[str, ...]
    layers: tuple[LayerProduct, ...] = ()  # of an engine
    overview: Overview | None = None  # of a profile with durations and more than one kernel
    efficiency: Mapping[Kernel, Efficiency] = field(default_factory=dict)  # of those `used` or `present`


def explain(survey: Survey, top: int | None = None) -> Explanation:
    """All findings. Without a disassembler, those on counters remain, with a warning."""
    detailed = survey.top(top)
    warnings = []
    if len(detailed) < len(survey.kernels):
        warnings.append(
            f"only the top {len(detailed)} of {len(survey.kernels):,} kernels are explained in full; "
            "see -k, --top and --all"
        )
    graphs: dict[Function, Graph] = {}
    try:
        graphs = graphs_of(
            (function for kernel in detailed for function in kernel.functions), warnings.append
        )
    except ToolError as error:
        warnings.append(f"the verdicts hold, but the code is not explained: {error}")
    if damaged := [graph for graph in graphs.values() if graph.undecoded]:
        names = listed((survey.names.get(each.function.name, each.function.name) for each in damaged), 3)
        count = counted(sum(graph.undecoded for graph in damaged), "instruction")
        warnings.append(f"{count} of {names} could not be decoded")
    chosen = set(detailed)
    cases = [Case(kernel, graphs if kernel in chosen else {}) for kernel in survey.ranked()]
    splits = split_reductions(cases)
    for case in cases:
        case.sums_split_product = bool(splits) and all(launch in splits for launch in case.kernel.launches)
    findings = {case.kernel: tuple(finding for rule in RULES for finding in rule(case)) for case in cases}
    return Explanation(
        survey,
        headline(survey),
        tuple(finding for rule in INPUT_RULES for finding in rule(survey, cases)),
        findings,
        tuple(detailed),
        graphs,
        tuple(warnings),
        layers=tuple(layer_products(cases)),
        overview=overview_of(cases, findings, splits),
        efficiency={case.kernel: case.efficiency for case in cases if case.efficiency},
    )

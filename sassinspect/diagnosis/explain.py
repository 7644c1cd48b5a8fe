"""Runs the rules over a survey."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sassinspect.analysis.cfg.graph import Graph, graphs_of
from sassinspect.analysis.flops.forms import keep_descriptors, read_descriptors
from sassinspect.analysis.profile.traffic import Traffic
from sassinspect.diagnosis.case import Case
from sassinspect.diagnosis.efficiency import Efficiency
from sassinspect.diagnosis.headline import headline
from sassinspect.diagnosis.network import LayerProduct, layer_products
from sassinspect.diagnosis.overview import Overview, overview_of, split_reductions
from sassinspect.diagnosis.owners import Owner
from sassinspect.diagnosis.rules import INPUT_RULES, findings_of
from sassinspect.diagnosis.setting import Setting, setting_of
from sassinspect.diagnosis.survey import Survey
from sassinspect.errors import ToolError
from sassinspect.model.code import Function
from sassinspect.model.finding import Fact, Finding
from sassinspect.model.kernel import Kernel, Product
from sassinspect.phrases import counted, listed

FEW_KERNELS = 8


class Nature(NamedTuple):
    """What a kernel is, apart from its verdict."""

    product: Product | None
    owner: Owner
    traffic: Traffic | None
    number_type: str | None  # of its products' operands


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
    is_brief: bool = False  # there are too many kernels to show each, and none was asked for
    setting: Setting = field(default_factory=Setting)
    natures: Mapping[Kernel, Nature] = field(default_factory=dict)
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
    setting = setting_of(survey)
    cases = [Case(kernel, graphs if kernel in chosen else {}, setting) for kernel in survey.ranked()]
    for case in cases:
        for analysis in case.analyses:
            keep_descriptors(analysis)
    read_descriptors([kernel for kernel in survey.kernels if kernel.launches])
    splits = split_reductions(cases)
    for case in cases:
        case.sums_split_product = bool(splits) and all(launch in splits for launch in case.kernel.launches)
    findings = {case.kernel: findings_of(case) for case in cases}
    general = tuple(finding for rule in INPUT_RULES for finding in rule(survey, cases))
    overview = overview_of(cases, findings, general, splits)
    return Explanation(
        survey,
        headline(survey),
        general,
        findings,
        tuple(detailed),
        graphs,
        tuple(warnings),
        bool(overview) and top is None and not survey.selection and len(cases) > FEW_KERNELS,
        setting,
        {case.kernel: Nature(case.reuse.product, case.owner, case.traffic, case.data_type) for case in cases},
        layers=tuple(layer_products(cases)),
        overview=overview,
        efficiency={case.kernel: case.efficiency for case in cases if case.efficiency},
    )

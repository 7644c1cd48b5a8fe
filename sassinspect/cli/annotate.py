"""`sassinspect annotate`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from sassinspect.cli.graph_output import Output, Subject, id_prefix, output_options
from sassinspect.cli.options import FILE, Inputs, input_options, print_warnings, with_code
from sassinspect.errors import InputError, NoMatchError
from sassinspect.match.selection import Selection
from sassinspect.phrases import counted, listed

if TYPE_CHECKING:
    from sassinspect.analysis.annotation import Annotated
    from sassinspect.readers.listing.dot_graph import DotFunction


@click.command("annotate")
@click.argument("graph", type=FILE, required=False)
@click.option("--report", type=FILE, metavar="FILE", help="A profile of the same code, for its counts.")
@input_options
@output_options
def command(graph: str | None, report: str | None, inputs: Inputs, output: Output) -> None:
    """Add classes, loops and counts to nvdisasm's own graph.

    GRAPH is what `nvdisasm -cfg` or `-bbcfg` wrote, as a file or on standard input. A picture keeps its nodes
    and edges. -k selects functions of the graph; --launch, --arch and --code apply to the report.

    \b
    Example:
      nvdisasm -bbcfg -poff kernels.cubin | sassinspect annotate -o kernels.svg
      sassinspect annotate kernels.dot --report report.ncu-rep --launch 14 -o kernel.png
    """
    from sassinspect.analysis.annotation import annotate
    from sassinspect.readers.io.source import Request
    from sassinspect.readers.listing.dot_graph import read_graph
    from sassinspect.render.json.graph import given_graph_json

    if graph is None and sys.stdin.isatty():
        raise click.UsageError("give a GRAPH, or pipe one in from `nvdisasm -cfg`")
    graph = graph or "-"
    if graph == report == "-":
        raise click.UsageError("the graph and the report cannot both be standard input")
    if not report and (inputs.launches or inputs.arch or inputs.code):
        raise click.UsageError("--launch, --arch and --code apply to a --report")
    read = [graph, *filter(None, [report]), *inputs.code]
    output.check(read)

    request = Request()
    given = _selected(read_graph(graph, request), inputs, graph)
    warnings = request.warnings
    print_warnings(warnings)
    kernels = []
    if report:
        # -k may name a device function, whose counts are in the launches of kernels with other names.
        survey = replace(inputs, kernel=None).load([report])
        read += survey.files
        if not survey.is_profile:
            raise InputError(f"{report}: it holds code, not a profile")
        kernels = with_code(survey, survey.kernels)
        warnings += survey.warnings
    pairs = list(zip(given, annotate([each.function for each in given], kernels), strict=True))
    if report:
        if inputs.launches:
            pairs = [(each, found) for each, found in pairs if found.launches or found.differs]
        gaps = _gaps([found for _, found in pairs], report)
        print_warnings(gaps)
        warnings += gaps

    if output.format == "json":
        output.write_json((given_graph_json(each, found) for each, found in pairs), warnings, read)
    else:
        output.write((_subject(each, found, number) for number, (each, found) in enumerate(pairs)), read)


def _selected(functions: list[DotFunction], inputs: Inputs, graph: str) -> list[DotFunction]:
    pattern = inputs.kernel
    if pattern is None:
        return functions
    chosen = [each for each in functions if Selection(pattern).wants_name(each.function.name)]
    if not chosen:
        file = "standard input" if graph == "-" else graph
        raise NoMatchError(f"{file}: no function matches -k {pattern.pattern}")
    return chosen


def _gaps(functions: Sequence[Annotated], report: str) -> list[str]:
    """Why some functions get no counts. If the report knows none of them, that is an error."""
    from sassinspect.render.captions import function_name

    causes: dict[str, list[str]] = {}
    for found in functions:
        if found.analysis.counts.executed is not None:
            continue
        if found.launches:
            cause = "it has no per-instruction counts (profile with --section SourceCounters)"
        else:
            cause = "it has other code under the same name" if found.differs else "it has no such launch"
        causes.setdefault(cause, []).append(function_name(found.own.function.name))
    gaps = [f"{report}: no counts for {listed(names, 3)}: {cause}" for cause, names in causes.items()]
    if not any(found.launches for found in functions):
        raise InputError(gaps[0] if gaps else f"{report}: the selected launches ran no function of the graph")
    return gaps


def _subject(given: DotFunction, found: Annotated, number: int) -> Subject:
    from sassinspect.render.captions import function_name
    from sassinspect.render.drawing import Figure
    from sassinspect.render.drawing.given import given_outline

    outline = given_outline(given, found)
    facts = [counted(len(found.own.instructions), "instruction"), counted(len(given.nodes), "node")]
    if ids := [str(launch.id) for launch in found.launches]:
        facts.insert(0, f"launch{'es' if len(ids) > 1 else ''} {listed(ids, 2)}")
    if not outline.offsets_known:
        facts.append("no offsets given (see nvdisasm -poff)")
    figure = Figure(found.analysis, outline, id_prefix(number))
    return Subject(function_name(given.function.name), None, facts, [figure])

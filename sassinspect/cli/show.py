"""`sassinspect show`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from sassinspect.cli.options import (
    FILE,
    Inputs,
    input_options,
    json_option,
    kernels_with_code,
    top_options,
    warn,
)

if TYPE_CHECKING:
    from sassinspect.analysis.cfg.graph import Block
    from sassinspect.analysis.function import FunctionAnalysis
    from sassinspect.render.text.terminal import Line


@click.command("show")
@click.argument("file", type=FILE)
@input_options
@top_options
@click.option("--hot", is_flag=True, help="Only the hottest loop of each kernel.")
@click.option(
    "--control", is_flag=True, help="Add the scoreboards, yield flag and stall count of each instruction."
)
@click.option("--no-pager", is_flag=True, help="Do not page on a terminal.")
@json_option
def command(
    file: str, inputs: Inputs, top: int | None, hot: bool, control: bool, no_pager: bool, as_json: bool
) -> None:
    """List the instructions, with loops, counts and source lines.

    "runs" is how often warps executed an instruction, and "samples" how often the profiler found one there.

    \b
    Example:
      sassinspect show report.ncu-rep -k gemm --hot
      sassinspect show kernels.cubin -k softmax
    """
    from sassinspect.analysis.cfg.graph import graphs_of
    from sassinspect.analysis.function import analyses_of
    from sassinspect.cli.pager import page
    from sassinspect.render import captions
    from sassinspect.render.json.documents import write_document
    from sassinspect.render.json.listing import listing_json
    from sassinspect.render.text.headings import heading_lines
    from sassinspect.render.text.listing import listing_lines
    from sassinspect.render.text.terminal import Terminal

    survey = inputs.load([file])
    kernels = kernels_with_code(survey, top)
    graphs = graphs_of(function for kernel in kernels for function in kernel.functions)
    if control and not any(each.control for graph in graphs.values() for each in graph.instructions[:1]):
        warn(
            survey,
            f"{file}: --control needs the machine words of NVIDIA code from Maxwell on, and it has none",
        )
    if as_json:
        functions = (
            listing_json(kernel, analysis, blocks, control=control)
            for kernel in kernels
            for analysis, blocks in _parts(analyses_of(kernel, graphs), hot)[1]
        )
        write_document({"functions": functions}, survey.warnings)
        return
    terminal = Terminal()

    def lines() -> Iterator[Line]:
        for number, kernel in enumerate(kernels):
            analyses = analyses_of(kernel, graphs)
            remark, parts = _parts(analyses, hot)
            facts = [*captions.kernel_facts(kernel), *filter(None, [remark])]
            yield from [[]] if number else ()
            yield from heading_lines(
                survey.names[kernel.name], kernel.verdict, facts, analyses[0].scale, terminal
            )
            for analysis, blocks in parts:
                if analysis is not analyses[0]:
                    yield from (
                        [],
                        [(f"function {captions.function_name(analysis.graph.function.name)}", "bold")],
                    )
                yield from listing_lines(analysis, blocks, terminal, control=control)

    if no_pager:
        terminal.write(lines())
    else:
        page(lines(), terminal)


def _parts(
    analyses: Sequence[FunctionAnalysis], hot: bool
) -> tuple[str | None, list[tuple[FunctionAnalysis, list[Block]]]]:
    """What is shown, in words if it is not everything, and its blocks in each function."""
    from sassinspect.analysis.function import hottest_block, hottest_loop
    from sassinspect.render.captions import address

    if not hot:
        return None, [(analysis, list(analysis.graph.blocks.values())) for analysis in analyses]
    if found := hottest_loop(analyses):
        analysis, loop = found
        return f"its hottest loop, {address(loop.header)}", [
            (analysis, [analysis.graph.blocks[first] for first in loop.blocks])
        ]
    cause = "no loop does work" if any(analysis.graph.loops for analysis in analyses) else "no loop"
    block = hottest_block(analyses)
    return f"{cause}, so its hottest block", [(block[0], [block[1]])] if block else []

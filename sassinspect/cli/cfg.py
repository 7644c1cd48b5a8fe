"""`sassinspect cfg`."""

from collections.abc import Iterator
from itertools import count

import click

from sassinspect.cli.graph_output import Output, Subject, id_prefix, output_options
from sassinspect.cli.options import FILE, Inputs, input_options, kernels_with_code, top_options

#: More kernels than this, side by side, make each too small to read.
_KERNELS_IN_A_PICTURE = 4


@click.command("cfg")
@click.argument("file", type=FILE)
@input_options
@top_options
@output_options
@click.option(
    "--nodes", type=click.IntRange(2), metavar="N", help="Fold a picture to about N nodes a function."
)
def command(file: str, inputs: Inputs, top: int | None, output: Output, nodes: int | None) -> None:
    """Show each kernel's loops and calls, or draw its control-flow graph.

    A picture has the selected kernels side by side: the top four, unless --top or --all says otherwise.

    \b
    Example:
      sassinspect cfg report.ncu-rep -k gemm
      sassinspect cfg report.ncu-rep --launch 14 -o kernel.svg
    """
    from sassinspect.analysis.cfg.graph import graphs_of
    from sassinspect.analysis.function import analyses_of
    from sassinspect.render.captions import kernel_facts
    from sassinspect.render.drawing import Figure
    from sassinspect.render.json.graph import graph_json

    output.check([file, *inputs.code])
    survey = inputs.load([file])
    read = [file, *inputs.code, *survey.files]
    kernels = kernels_with_code(survey, top or (_KERNELS_IN_A_PICTURE if output.is_picture else None))
    graphs = graphs_of(function for kernel in kernels for function in kernel.functions)
    if output.format == "json":
        functions = (
            graph_json(kernel, analysis.graph, analysis.counts)
            for kernel in kernels
            for analysis in analyses_of(kernel, graphs)
        )
        output.write_json(functions, survey.warnings, read)
        return

    def subjects() -> Iterator[Subject]:
        numbers = count()
        for kernel in kernels:
            figures = [
                Figure(analysis, prefix=id_prefix(next(numbers))) for analysis in analyses_of(kernel, graphs)
            ]
            yield Subject(survey.names[kernel.name], kernel.verdict, kernel_facts(kernel), figures)

    output.write(subjects(), read, nodes)

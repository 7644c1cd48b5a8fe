"""`sassinspect flops`."""

import click

from sassinspect.cli.options import FILE, Inputs, input_options, json_option, warn
from sassinspect.cli.progress import progress_line


@click.command("flops")
@click.argument("files", nargs=-1, required=True, type=FILE)
@input_options
@click.option("--expect", metavar="MxNxK|COUNT", help="The useful work, to set against the executed work.")
@click.option(
    "--by",
    type=click.Choice(["launch", "kernel"]),
    help="List every launch, or every kernel. By default, a long profile shows its top kernels.",
)
@json_option
def command(
    files: tuple[str, ...], inputs: Inputs, expect: str | None, by: str | None, as_json: bool
) -> None:
    """Count the operations executed, on tensor cores and off them.

    A multiply-add is two operations. Moves, conversions, comparisons and special functions are none.
    "<=" marks an upper bound, ">=" a lower bound, "~" an estimate and "?" what was not measured.

    \b
    Example:
      sassinspect flops report.ncu-rep
      sassinspect flops report.ncu-rep -k gemm --expect 4096x4096x1000
    """
    from sassinspect.analysis.flops.forms import read_descriptors
    from sassinspect.analysis.flops.totals import flops_of
    from sassinspect.analysis.flops.useful import padding_of, parse_need
    from sassinspect.render.json.documents import write_document
    from sassinspect.render.json.flops import flops_json
    from sassinspect.render.text.flops import (
        Measured,
        code_lines,
        flops_lines,
        in_launch_order,
        padding_lines,
    )
    from sassinspect.render.text.terminal import Terminal

    need = None if expect is None else parse_need(expect)
    if expect is not None and need is None:
        raise click.BadParameter(
            f"{expect!r} is not MxNxK, BxMxNxK or a count above zero, such as 16x16x16 or 8192",
            param_hint="--expect",
        )
    survey = inputs.load(files)
    measured: Measured = {kernel: [] for kernel in survey.kernels if kernel.launches}
    read_descriptors(list(measured))
    launches = [(kernel, launch) for kernel in measured for launch in kernel.launches]
    with progress_line() as progress:
        for done, (kernel, launch) in enumerate(launches):
            measured[kernel].append((launch, flops_of(launch)))
            progress("counting", done, len(launches))
    padding = None
    if need and measured:
        padding = padding_of(need, [pair for group in measured.values() for pair in group])
    elif need:
        warn(survey, "--expect needs a profile, and the input is code alone")

    if as_json:
        write_document(flops_json(survey, in_launch_order(survey, measured), padding), survey.warnings)
        return
    terminal = Terminal()
    if measured:
        terminal.write(flops_lines(survey, measured, terminal, by))
    if padding:
        terminal.write([[], *padding_lines(padding, terminal)])
    if never_run := [kernel for kernel in survey.ranked() if not kernel.launches]:
        terminal.write([[]] if measured else [])
        terminal.write(code_lines(survey, never_run, terminal, by))

"""`sassinspect kernels`."""

from collections.abc import Callable, Mapping
from typing import Any

import click

from sassinspect.cli.options import FILE, Inputs, input_options, json_option
from sassinspect.model.kernel import Kernel, Verdict

#: Numbers sort from the largest down.
_ORDERS: Mapping[str, Callable[[Kernel], Any]] = {
    "time": lambda kernel: -(kernel.duration_ns or 0),
    "launches": lambda kernel: -len(kernel.launches),
    "size": lambda kernel: -(kernel.instructions or 0),
    "registers": lambda kernel: -(kernel.registers or 0),
    "tensor": lambda kernel: -(kernel.code.matrix().total() if kernel.code else 0),
    "verdict": lambda kernel: list(Verdict).index(kernel.verdict),
    "file": lambda kernel: 0,
}


@click.command("kernels")
@click.argument("files", nargs=-1, required=True, type=FILE)
@input_options
@click.option("--tensor", is_flag=True, help="Only kernels with matrix instructions.")
@click.option(
    "--sort",
    type=click.Choice([*_ORDERS, "name"]),
    default="time",
    help='The order of the rows. Without times, and with "file", it is that of the input.',
)
@click.option("--shapes", is_flag=True, help="Decode tcgen05 shapes, however many kernels have them.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def command(
    files: tuple[str, ...], inputs: Inputs, tensor: bool, shapes: bool, sort: str, as_json: bool, as_csv: bool
) -> None:
    """List the kernels, each with its verdict.

    \b
      used     matrix instructions did work
      idle     they are in the code, and none did work
      present  they are in the code; the input does not say whether they ran
      none     the code has none
      unknown  the input cannot tell

    \b
    Example:
      sassinspect kernels report.ncu-rep
      sassinspect kernels libcublas.so.13 --arch sm_90 --tensor
    """
    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    from sassinspect.analysis.flops.forms import read_descriptors
    from sassinspect.render.json.documents import kernel_json, write_document
    from sassinspect.render.text.kernels import kernel_lines, kernel_rows
    from sassinspect.render.text.spreadsheet import write_csv
    from sassinspect.render.text.terminal import Terminal

    survey = inputs.load(files)
    survey = survey.with_every_arch() if as_json or as_csv else survey
    kernels = [kernel for kernel in survey.kernels if not tensor or kernel.has_matrix]
    kernels.sort(key=_ORDERS.get(sort) or (lambda kernel: survey.names[kernel.name]))
    read_descriptors(kernels, however_many=shapes)
    if as_json:
        entries = (kernel_json(kernel, survey.names[kernel.name]) for kernel in kernels)
        write_document({"kernels": entries}, survey.warnings)
    elif as_csv:
        write_csv(kernel_rows(survey, kernels))
    else:
        terminal = Terminal()
        terminal.write(kernel_lines(survey, kernels, terminal))
        if not kernels:
            unknown = sum(kernel.verdict is Verdict.UNKNOWN for kernel in survey.kernels)
            doubt = f", but for {unknown:,} the input cannot tell" if unknown else ""
            terminal.write([[f"No kernel is known to have matrix instructions{doubt}."]])

"""`sassinspect record`."""

import os
import shlex
import subprocess
from collections.abc import Sequence

import click

from sassinspect.cli.options import Inputs, json_option, print_warnings, warn
from sassinspect.errors import InputError, ToolError
from sassinspect.model.arch import Arch
from sassinspect.profilers import profiler
from sassinspect.render.text.terminal import printable

_PASSED_ON = "sassinspect.record"


class _Record(click.Command):
    """Sorts the arguments itself. Click would take the "f" and the "o" out of ncu's `-kfoo`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        takes_value = {name: not option.is_flag for option in options for name in option.opts}
        own: list[str] = []
        for_ncu: list[str] = []
        rest = list(args)
        # Without "--", the program can be told from an option's value only while no option is ncu's.
        while rest and rest[0] != "--" and (for_ncu or rest[0].startswith("-")):
            argument = rest.pop(0)
            if argument in ("-fo", "-o") or takes_value.get(argument):
                own += [argument, *rest[:1]]
                del rest[:1]
            elif argument.partition("=")[0] in takes_value or argument.startswith("-o"):
                own.append(argument)
            else:
                for_ncu.append(argument)
        ctx.meta[_PASSED_ON] = for_ncu, rest[1:] if rest[:1] == ["--"] else rest
        return super().parse_args(ctx, own)


@click.command("record", cls=_Record, options_metavar="[OPTIONS] [NCU OPTIONS] -- COMMAND...")
@click.option("-o", "--output", "--export", metavar="REPORT", help="By default, named after the program.")
@click.option("-f", "--force", "--force-overwrite", is_flag=True, help="Overwrite the report if it exists.")
@click.option("--arch", metavar="ARCH", help="Choose metrics for this GPU, not for this machine's.")
@click.option("--dry-run", is_flag=True, help="Print the ncu command, and run nothing.")
@json_option
@click.pass_context
def command(
    ctx: click.Context, output: str | None, force: bool, arch: str | None, dry_run: bool, as_json: bool
) -> None:
    """Profile a program with the right metrics, then explain.

    It runs Nsight Compute, which gets every option that is not listed here, -k too. Each launch is replayed
    several times, so narrow a long run down with ncu's -k, -c, -s or --nvtx-include.

    \b
    Example:
      sassinspect record -- ./my_program
      sassinspect record -o step -k regex:gemm -c 20 -- python train.py
    """
    from sassinspect.live.ncu import find_ncu, local_device, ncu_options, report_path
    from sassinspect.live.record import Plan, record
    from sassinspect.model.launch import Device

    for_ncu, program = ctx.meta[_PASSED_ON]
    if not program:
        raise click.UsageError('give the program after "--", as in: sassinspect record -c 20 -- ./my_program')
    device = Device(arch=Arch.typed(arch)) if arch else local_device()
    if arch and not profiler(None).chip(device):
        raise click.BadParameter(f"{arch!r} is no NVIDIA architecture that is known", param_hint="--arch")
    report = report_path(output, program, overwrite=force)
    try:
        ncu = find_ncu()
    except ToolError as error:
        if not dry_run:
            raise
        ncu = "ncu"  # the command may be meant for another machine
        print_warnings([str(error)])
    plan = Plan(ncu, ncu_options(device, for_ncu), report, force, program)
    if dry_run:
        click.echo(_for_a_shell(plan.command()))
        return

    recording = record(plan, _say, keep_stdout_clear=as_json)
    _say(f"wrote {recording.report}")
    try:
        _explain(recording.report, recording.warnings, recording.failure, as_json)
    except InputError:
        if not recording.failure:
            raise
        raise ToolError(f"{recording.failure}. The report holds no complete launch") from None
    if recording.failure:
        raise ToolError(f"{recording.failure}. The report has only the launches before that")


def _explain(report: str, warnings: Sequence[str], failure: str | None, as_json: bool) -> None:
    from sassinspect.cli.explain import print_explanation

    survey = Inputs(None, None, frozenset(), ()).load([report])
    for warning in warnings:
        warn(survey, warning)
    if failure:
        survey.warnings.append(failure)  # for the JSON document; stderr gets it last
    print_explanation(survey, as_json=as_json)


def _say(message: str) -> None:
    if message:
        click.echo(f"sassinspect: {printable(message)}", err=True)


def _for_a_shell(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)

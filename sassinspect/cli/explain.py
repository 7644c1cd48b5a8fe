"""`sassinspect explain`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from sassinspect.cli.options import FILE, Inputs, input_options, json_option, top_options, warn

if TYPE_CHECKING:
    from sassinspect.diagnosis.survey import Survey


@click.command("explain")
@click.argument("files", nargs=-1, required=True, type=FILE)
@input_options
@top_options
@json_option
def command(files: tuple[str, ...], inputs: Inputs, top: int | None, as_json: bool) -> None:
    """Say why each kernel does or does not use tensor cores.

    \b
    Example:
      sassinspect explain report.ncu-rep
      sassinspect explain counters.csv --code ./my_program
    """
    survey = inputs.load(files, may_be_empty=True)
    survey.require_kernels_or_layers()
    print_explanation(survey, top, as_json=as_json)


def print_explanation(survey: Survey, top: int | None = None, *, as_json: bool = False) -> None:
    from sassinspect.diagnosis.explain import explain
    from sassinspect.render.json.documents import write_document
    from sassinspect.render.json.explain import explanation_json
    from sassinspect.render.text.explain import explanation_lines
    from sassinspect.render.text.terminal import Terminal

    explanation = explain(survey, top, in_short=not as_json)
    for warning in explanation.warnings:
        warn(survey, warning)
    if as_json:
        write_document(explanation_json(explanation), survey.warnings)
    else:
        terminal = Terminal()
        terminal.write(explanation_lines(explanation, terminal))

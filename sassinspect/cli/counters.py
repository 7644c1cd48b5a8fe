"""`sassinspect counters`."""

import os
import re

import click

from sassinspect.cli.options import FILE, Inputs, input_options, json_option

#: A missing file is told from a metric by its ending: metrics have a dot only after their "unit__".
_METRIC = re.compile(r"\w+|[\w.:]*[a-z]__[\w.]+")


@click.command("counters")
@click.argument("subjects", nargs=-1, type=FILE, metavar="[FILE... | NAME...]")
@input_options
@json_option
def command(subjects: tuple[str, ...], inputs: Inputs, as_json: bool) -> None:
    """Show which metrics see which matrix instructions.

    With --arch or a FILE, list that GPU's tensor counters and the ones to collect. With a NAME, explain that
    metric, or say what an nvprof or CUPTI name became.

    \b
    Example:
      sassinspect counters --arch sm_90
      sassinspect counters --arch gfx90a
      sassinspect counters report.ncu-rep
      sassinspect counters flop_count_sp
    """
    from sassinspect.analysis.counter_guide import guide_for_arch, guides_for_kernels
    from sassinspect.model.launch import Device
    from sassinspect.profilers import profiler, profiler_of_metric, profilers
    from sassinspect.render.json.counters import guide_json, metric_json
    from sassinspect.render.json.documents import write_document
    from sassinspect.render.text import counters
    from sassinspect.render.text.terminal import Terminal

    terminal = Terminal()
    if names := _metric_names(subjects):
        device = guide_for_arch(inputs.arch).device if inputs.arch else Device()
        vendors = [profiler(inputs.arch) if inputs.arch else profiler_of_metric(n) for n in names]
        explained = [tool.explain_metric(name, device) for tool, name in zip(vendors, names, strict=True)]
        if as_json:
            write_document({"metrics": map(metric_json, explained)}, [])
        else:
            terminal.write(counters.metric_lines(explained, terminal))
        return

    warnings: list[str] = []
    if subjects:
        survey = inputs.load(subjects)
        guides, warnings = guides_for_kernels(survey.kernels), survey.warnings
    else:
        everything = (arch for tool in profilers() for arch in tool.matrix_architectures())
        guides = [guide_for_arch(arch) for arch in ([inputs.arch] if inputs.arch else everything)]
    if as_json:
        write_document({"gpus": map(guide_json, guides)}, warnings)
    elif subjects or inputs.arch:
        terminal.write(counters.guide_lines(guides, terminal))
    else:
        terminal.write(counters.overview_lines(guides, terminal))


def _metric_names(subjects: tuple[str, ...]) -> list[str]:
    """Empty if the arguments are files. Names may be joined by commas, as in a profiler's --metrics."""
    if any(map(os.path.lexists, subjects)):
        return []
    names = [name for subject in subjects for name in subject.split(",") if name]
    return names if all(map(_METRIC.fullmatch, names)) else []

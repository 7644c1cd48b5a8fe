"""Joins the passes of one rocprofv3 run, which runs the program again for each line of its input file."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from os.path import abspath

from sassinspect.model.launch import Launch
from sassinspect.model.program import Program

#: The run's folder, the pass, and the kind of table. A host's folder and a process id may lie in between.
_IN_A_PASS = re.compile(
    r"(.*)[/\\]((?:pmc|pass)_\d+)[/\\].*?(counter_collection|kernel_trace|kernel_stats)\.csv"
)


def with_passes_joined(programs: Sequence[Program], warnings: list[str]) -> list[Program]:
    """The first pass's table gets the counters of the others, where they list the same dispatches."""
    runs: dict[tuple[str, str], dict[Program, str]] = defaultdict(dict)
    for program in programs:
        if program.launches and (found := _IN_A_PASS.match(abspath(program.file))):
            runs[found[1], found[3]][program] = found[2]
    replaced: dict[Program, Program | None] = {}
    for pass_of in runs.values():
        passes = sorted(set(pass_of.values()))
        if len(passes) < 2:
            continue
        alike: dict[frozenset[tuple[int, str]], list[Program]] = defaultdict(list)
        for program in pass_of:
            alike[frozenset((launch.id, launch.name) for launch in program.launches)].append(program)
        apart = []
        for tables in alike.values():
            if sorted(map(pass_of.__getitem__, tables)) == passes:
                replaced |= dict.fromkeys(tables[1:]) | {tables[0]: _joined(tables)}
            else:
                apart += tables
        if apart:
            warnings.append(
                f"{apart[0].file}: its dispatches cannot be matched with those of the run's other passes, "
                "so a launch counts once for each pass; give the folder of one pass"
            )
    return [kept for program in programs if (kept := replaced.get(program, program))]


def _joined(tables: Sequence[Program]) -> Program:
    by_id = [{launch.id: launch for launch in table.launches} for table in tables]
    launches = (merged([each[launch.id] for each in by_id]) for launch in tables[0].launches)
    return replace(tables[0], launches=tuple(launches))


def merged(launches: Sequence[Launch]) -> Launch:
    """Of what several tables measured, the first one's value holds."""
    return replace(
        launches[0],
        metrics={name: value for launch in reversed(launches) for name, value in launch.metrics.items()},
        duration_ns=next((launch.duration_ns for launch in launches if launch.duration_ns), None),
    )

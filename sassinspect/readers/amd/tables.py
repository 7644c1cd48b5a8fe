"""Joins the tables in which one run of rocprof lists the same launches."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from os.path import abspath, dirname, join

from sassinspect.model.launch import Launch
from sassinspect.model.program import Program
from sassinspect.readers.amd.passes import merged

#: What a run's files start with, and the kind of table: rocprofv3's and rocpd's, then rocprof's.
_NAME = re.compile(
    r"(.*?)(?:(?P<counters>counter_collection(?:_trace)?)|kernel_trace|(?P<sums>kernel_stats|\.stats)|)"
    r"\.csv(?:\.gz|\.zst)?"
)
_WORKLOAD = "pmc_perf"  # rocprof-compute's whole table, which has one for each pass beside it


def with_tables_joined(programs: Sequence[Program]) -> list[Program]:
    """Each run's table with counters gets what only the others have: times, and further launches."""
    names = {
        program: found
        for program in programs
        if program.kind == "rocprof log" and (found := _NAME.fullmatch(abspath(program.file)))
    }
    stems = {found[1] for found in names.values()}
    runs: dict[str, list[Program]] = defaultdict(list)
    for program, found in names.items():
        workload = join(dirname(found[1]), _WORKLOAD)
        is_pass = workload in stems and not (found["counters"] or found["sums"])
        runs[workload if is_pass else found[1]].append(program)
    replaced: dict[Program, Program | None] = {}
    for stem, tables in runs.items():
        tables.sort(
            key=lambda each: (bool(names[each]["sums"]), not names[each]["counters"], names[each][1] != stem)
        )
        first, launches = tables[0], list(tables[0].launches)
        for table in tables[1:]:
            together = _with_sums(launches, table) if names[table]["sums"] else _with_rows(launches, table)
            if together is not None:
                launches, replaced[table] = together, None
        replaced[first] = replace(first, launches=tuple(launches))
    return [kept for program in programs if (kept := replaced.get(program, program))]


def _with_rows(launches: list[Launch], table: Program) -> list[Launch] | None:
    """None if the table gives a dispatch to another kernel, so that it must be of another run."""
    by_id = {launch.id: launch for launch in launches}
    for launch in table.launches:
        known = by_id.get(launch.id)
        if known and known.name != launch.name:
            return None
        by_id[launch.id] = merged([known, launch]) if known else launch
    return sorted(by_id.values(), key=lambda launch: launch.id)


def _with_sums(launches: list[Launch], table: Program) -> list[Launch]:
    """Statistics have no dispatch numbers. They add the calls of a kernel beyond those that are listed."""
    listed = Counter(launch.name for launch in launches)
    further = []
    for launch in table.launches:
        listed[launch.name] -= 1
        if listed[launch.name] < 0:
            further.append(launch)
    start = max(launch.id for launch in launches) + 1
    return [*launches, *(replace(launch, id=number) for number, launch in enumerate(further, start))]

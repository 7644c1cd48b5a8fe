"""Explains Nsight Compute's metrics, and says what the names of nvprof and CUPTI became."""

import difflib
import re
from functools import cache
from typing import Any

from sassinspect.errors import NoMatchError
from sassinspect.isa.nvidia.arch import sm_number
from sassinspect.model.arch import Arch
from sassinspect.model.launch import Device
from sassinspect.model.metric import MatrixCounter, MetricHelp
from sassinspect.phrases import listed
from sassinspect.profilers.ncu.chips import architecture, architectures, read_table
from sassinspect.profilers.ncu.counters import counters_of, metrics_for
from sassinspect.profilers.ncu.coverage import Coverage, MetricName, coverage, parse

_MEANINGS = {
    "instructions": "Instructions on a pipe, once for each warp, predicated off or not.",
    "cycles": "Cycles in which a pipe was busy.",
    "operations": "Multiplies and adds of matrix instructions, 2·M·N·K for each, predicated off or not.",
}

#: The first pattern that fits a roll-up explains it.
_ROLLUPS = {
    r".*(?<!of_)peak_sustained.*": "This is a constant of the chip. It says nothing about the kernel.",
    r"min.*": "This is the least busy SM, so it can be zero in a launch that used the pipe.",
    r".*pct_of_peak_\w+_elapsed": "This is a percentage of the peak over the whole launch.",
    r".*pct_of_peak_\w+_active": "This is a percentage of the peak over the cycles in which an SM had work.",
    r"avg": "This is the mean over all SMs or their quarters, idle ones included. For the total, use .sum.",
    r"max": "This is the busiest SM. For the total, use .sum.",
}


@cache
def _table() -> dict[str, Any]:
    return read_table("glossary")


def matrix_architectures() -> list[Arch]:
    return [Arch(f"sm_{entry.numbers[0]}") for entry in architectures() if entry.opcodes]


def matrix_counters(device: Device) -> list[MatrixCounter]:
    return [_counter(name, seen) for name, seen in counters_of(device).items()]


def explain_metric(name: str, device: Device) -> MetricHelp:
    """What a metric means on that GPU, or on all if it is not known."""
    metric = parse(name.removeprefix("pmsampling:"))
    found = (_tensor(name, metric, device) or _scalar(name, metric)) if metric else _legacy(name, device)
    if found:
        return found
    known = {
        *_table()["legacy"],
        *(f"sm__{counter}" for entry in architectures() for counter in entry.counters),
    }
    close = difflib.get_close_matches(name.partition(".")[0], known, n=1, cutoff=0.75)
    hint = f": did you mean {close[0]}?" if close else ""
    raise NoMatchError(f"{name} is neither a file nor a known metric of instructions, FLOPs or pipes{hint}")


def _counter(name: str, seen: Coverage) -> MatrixCounter:
    limits = ["/".join(seen.inputs) + (f" into {seen.accumulator}" if seen.accumulator else "")]
    if seen.sparse is not None:
        limits.append("sparse" if seen.sparse else "dense")
    if seen.two_blocks is not None:
        limits.append("across two blocks" if seen.two_blocks else "within one block")
    return MatrixCounter(name, seen.unit, seen.opcodes, ", ".join(filter(None, limits)) or None, seen.also)


def _tensor(name: str, metric: MetricName, device: Device) -> MetricHelp | None:
    gpu = architecture(device)
    general = coverage(metric.counter, gpu)
    if general is None:
        return None
    base = f"sm__{metric.counter}"
    everywhere = {arch: counters_of(Device(arch=arch)).get(base) for arch in matrix_architectures()}
    here = {device.arch: counters_of(device).get(base)} if gpu and device.arch else everywhere
    groups: dict[MatrixCounter, list[str]] = {}
    for arch, seen in here.items():
        if seen:
            groups.setdefault(_counter(base, seen), []).append(arch)

    notes = _rollup_notes(metric)
    collect = [name if metric.rollup else f"{name}.sum"] if metric.is_reading else [f"{base}.sum"]
    if not any(everywhere.values()):
        groups = {_counter(base, general): []}
        notes.append("This is read from the name. `ncu --query-metrics` says whether a GPU has the counter.")
    elif not groups:
        having = ", ".join(arch for arch, seen in everywhere.items() if seen)
        notes.append(f"{device.arch} has no such counter. It exists on {having}.")
        collect = metrics_for(device)
    if any(everywhere.values()):
        notes += _equivalents(coverage(metric.counter, None), [arch for arch in here if not here[arch]])
    if any(counter.also and counter.sees for counter in groups):
        notes.append("Where other instructions raise it too, a value above zero does not prove matrix work.")
    return MetricHelp(
        name,
        _MEANINGS[general.unit],
        notes=tuple(notes),
        coverage=tuple((tuple(archs), counter) for counter, archs in groups.items()),
        collect=tuple(collect),
    )


def _equivalents(wanted: Coverage | None, lacking: list[Arch]) -> list[str]:
    """For a counter of operations: those of the same input types on the GPUs that lack it."""
    if not wanted or not wanted.inputs:
        return []
    groups: dict[str, list[str]] = {}
    for arch in lacking:
        fitting = {
            name: seen
            for name, seen in counters_of(Device(arch=arch)).items()
            if set(seen.inputs) & set(wanted.inputs)
            if None in (wanted.accumulator, seen.accumulator) or seen.accumulator == wanted.accumulator
        }
        if fitting:
            named = (f"{name} ({_counter(name, seen).only})" for name, seen in fitting.items())
            groups.setdefault(listed(named), []).append(arch)
    return [f"On {listed(archs)} the nearest is {names}." for names, archs in groups.items()]


def _scalar(name: str, metric: MetricName) -> MetricHelp | None:
    """A counter that the table describes, or that replaced a legacy name."""
    replaced = [
        (old, entry[0])
        for old, entry in _table()["legacy"].items()
        if (new := parse(_successor(entry[1]))) and new.counter == metric.counter
    ]
    meanings = [text for pattern, text in _table()["scalar"].items() if re.fullmatch(pattern, metric.counter)]
    meanings += [f"The counter behind nvprof's {old}. {meaning}" for old, meaning in replaced]
    if not meanings:
        return None
    collect = (name,) if metric.is_reading else ()
    return MetricHelp(name, meanings[0], notes=tuple(_rollup_notes(metric)), collect=collect)


def _rollup_notes(metric: MetricName) -> list[str]:
    return [note for pattern, note in _ROLLUPS.items() if re.fullmatch(pattern, metric.rollup)][:1]


def _successor(formula: str) -> str:
    return re.sub(r"\{(\w+)\}", r"smsp__sass_thread_inst_executed_op_\1_pred_on.sum", formula)


def _legacy(name: str, device: Device) -> MetricHelp | None:
    entry = _table()["legacy"].get(re.sub(r"_s[0-3]$", "", name.lower()))
    if entry is None:
        return None
    meaning, formula, *keys = entry
    notes = []
    successor = _successor(formula)
    number = sm_number(device.arch)
    for old, (new, first) in _table()["renamed"].items():
        if old in successor and number is None:
            notes.append(f"From sm_{first} on it is {successor.replace(old, new)}.")
        elif number and number >= first:
            successor = successor.replace(old, new)

    metric = parse(successor)
    gpu = architecture(device)
    if metric and (seen := coverage(metric.counter, gpu)):
        if gpu and metric.counter not in gpu.counters:
            return MetricHelp(name, meaning, legacy=True, notes=(f"{device.arch} has no such tensor cores.",))
        notes += [f"{stray} raises it too{'' if gpu else ' on some GPUs'}." for stray in seen.also]
    notes += [_table()["notes"][key] for key in keys]
    collect = tuple(re.findall(r"\w+__[\w.]+", successor))
    return MetricHelp(name, meaning, successor or None, legacy=True, notes=tuple(notes), collect=collect)

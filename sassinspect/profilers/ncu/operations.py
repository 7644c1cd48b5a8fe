"""Reads operation counts from Nsight Compute's counters: `sm__ops_path_tensor_*` and the scalar ones."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from sassinspect.isa.nvidia.arch import sm_number
from sassinspect.model.instruction import NUMBER_TYPES, Form
from sassinspect.model.launch import Device, Launch
from sassinspect.model.operations import Operations, Work
from sassinspect.phrases import listed
from sassinspect.profilers.ncu.chips import Architecture, architecture, architectures
from sassinspect.profilers.ncu.coverage import Coverage, coverage, parse
from sassinspect.profilers.ncu.rates import NEVER_SPARSE, is_slow

_PARTITIONS_PER_SM = 4
_RATE = "sum.per_cycle_elapsed"  # all that the roofline sections keep


class _Source(NamedTuple):
    """A metric from which a counter's total follows."""

    is_rate: bool
    factor: int
    metric: str

    def total(self, launch: Launch) -> int | None:
        value = launch.metrics[self.metric] * self.factor
        if self.is_rate and value:
            value *= _elapsed_cycles(launch)
        return round(value) if math.isfinite(value) and value >= 0 else None


def _elapsed_cycles(launch: Launch) -> float:
    for unit, per_sm in (("smsp", _PARTITIONS_PER_SM), ("sm", 1)):
        if average := launch.metrics.get(f"{unit}__cycles_elapsed.avg"):
            return average
        if (total := launch.metrics.get(f"{unit}__cycles_elapsed.sum")) and launch.device.multiprocessors:
            return total / (per_sm * launch.device.multiprocessors)
    return launch.metrics.get("gpc__cycles_elapsed.max") or math.nan


@lru_cache(maxsize=256)
def _sources(metrics: tuple[str, ...], device: Device) -> dict[str, _Source]:
    """The best metric for each counter. The launches of one profile nearly always share their metrics."""
    found = defaultdict(list)
    for metric in metrics:
        if not (name := parse(metric)) or name.realtime:
            continue
        if name.rollup in ("sum", _RATE):
            found[name.counter].append(_Source(name.rollup == _RATE, 1, metric))
        elif name.rollup == "avg" and device.multiprocessors:
            units = device.multiprocessors * (_PARTITIONS_PER_SM if name.unit == "smsp" else 1)
            found[name.counter].append(_Source(False, units, metric))
    return {counter: min(sources) for counter, sources in found.items()}


def _may_be(work: Work, form: Form) -> bool:
    matrix = form.matrix
    if matrix is None or form.opcode != work.opcode:
        return False
    return (
        matrix.input_type in (None, work.input_type)
        and (work.accumulator is None or matrix.accumulator_type in (None, work.accumulator))
        and (matrix.shape is None or matrix.sparse == work.sparse)
    )


_ACCUMULATORS: Mapping[str, tuple[str | None, ...]] = {
    **dict.fromkeys(("tf32", "bf16"), ("fp32",)),
    **dict.fromkeys(("fp16", "fp8", "fp6", "fp4"), ("fp32", "fp16")),
}


def _work_of(seen: Coverage) -> frozenset[Work]:
    """The finest split that the tensor counters make. Each counter is a sum over some of these."""
    return frozenset(
        Work(opcode, input_type, accumulator, sparse)
        for opcode, input_type, sparse in product(seen.opcodes, seen.inputs, (False, True))
        for accumulator in _ACCUMULATORS.get(input_type, (None,))
        if seen.accumulator in (None, accumulator) and seen.sparse in (None, sparse)
        if not (sparse and input_type in NEVER_SPARSE)
    )


def _work_by_counter(names: Collection[str], gpu: Architecture | None) -> dict[str, frozenset[Work]]:
    covered = {name: coverage(name, gpu) for name in names}
    return {name: _work_of(seen) for name, seen in covered.items() if seen and seen.unit == "operations"}


class _Plan(NamedTuple):
    terms: tuple[tuple[_Source, tuple[str, ...], frozenset[Work]], ...]  # counters that do not overlap
    unmeasured: frozenset[str]
    collect: tuple[str, ...]


@lru_cache(maxsize=1 << 10)
def _tensor_plan(metrics: tuple[str, ...], device: Device, forms: frozenset[Form] | None) -> _Plan:
    gpu = architecture(device)
    offered = _work_by_counter(
        [n for each in ([gpu] if gpu else architectures()) for n in each.counters], gpu
    )
    possible = {work for works in offered.values() for work in works}
    if forms is not None:
        possible = {work for work in possible if any(_may_be(work, form) for form in forms)}
    sources = _sources(metrics, device)
    collected = {name: works & possible for name, works in _work_by_counter(sources, gpu).items()}

    def types(name: str) -> tuple[str, ...]:
        named = {work.input_type for work in collected[name]}
        in_code = {form.matrix.input_type for form in forms or () if form.matrix}
        return tuple(each for each in NUMBER_TYPES if each in (named & in_code or named))

    terms = []
    left = set(possible)
    # Counters that tell dense from sparse come first, unless they leave a part of their type unmeasured.
    split = {
        work for works in collected.values() if len({each.sparse for each in works}) == 1 for work in works
    }

    def rank(name: str) -> tuple[int, bool, int, int]:
        is_coarse = len({work.sparse for work in collected[name]}) > 1 and collected[name] <= split
        return len(types(name)), is_coarse, -len(collected[name]), len(name)

    for name in sorted(collected, key=rank):
        if collected[name] and collected[name] <= left:
            left -= collected[name]
            terms.append((sources[name], types(name), collected[name]))
    # Each generation has its own names. A source page does not name the GPU, but its opcodes give a hint.
    opcodes = {form.opcode for form in forms or ()}
    likely = gpu or next((each for each in architectures() if opcodes and opcodes <= set(each.opcodes)), None)
    names = likely.counters if likely else ()
    collect = tuple(f"sm__{name}.sum" for name in names if left.intersection(offered.get(name, ())))
    # A type that no counter of this GPU sees is not measured either.
    unseen = {form for form in forms or () if not any(_may_be(work, form) for work in possible)}
    unmeasured = {work.input_type for work in left}
    unmeasured.update(form.matrix.input_type or "fp16" for form in unseen if form.matrix)
    return _Plan(tuple(terms), frozenset(unmeasured), collect)


def tensor_operations(launch: Launch, forms: frozenset[Form] | None) -> Operations:
    matrix = None if forms is None else frozenset(form for form in forms if form.matrix)
    plan = _tensor_plan(tuple(launch.metrics), launch.device, matrix)
    totals: Counter[str] = Counter()
    unmeasured = set(plan.unmeasured)
    by_work = {}
    notes = []
    for source, types, works in plan.terms:
        if (total := source.total(launch)) is None:
            unmeasured.update(types)
        elif total:
            totals[types[0]] += total
            by_work[works] = total
            if len(types) > 1:
                notes.append(f"One counter holds {listed(types)}, so their sum is given as {types[0]}.")
    if not plan.terms or (unmeasured and not totals):
        return Operations(collect=plan.collect)
    return Operations(
        dict(totals),
        "tensor operation counters",
        unmeasured=frozenset(unmeasured),
        notes=tuple(dict.fromkeys(notes)),
        collect=plan.collect,
        estimated=bool(totals) and any(source.is_rate for source, *_ in plan.terms),
        by_work=by_work,
    )


def rated_share(launch: Launch) -> float | None:
    """The percentage of the chip's rate that counters of operations state themselves."""
    shares = (launch.metrics[metric] for metric in _rated(tuple(launch.metrics), launch.device))
    total = sum(share for share in shares if share > 0)
    return min(total, 100) if 0 < total <= 101 else None


@lru_cache(maxsize=256)
def _rated(metrics: tuple[str, ...], device: Device) -> list[str]:
    """Shares that do not overlap, of counters whose peak is the chip's rate for the work that they see."""
    gpu = architecture(device)
    chosen: list[str] = []
    taken: set[Work] = set()
    for metric in sorted(metrics, key=len):
        name = parse(metric) if metric.endswith(".pct_of_peak_sustained_elapsed") else None
        seen = coverage(name.counter, gpu) if name and name.rollup.startswith(("avg", "sum")) else None
        if name and seen and seen.sparse is not None and not (name.realtime or is_slow(seen, gpu)):
            chosen += [metric] if taken.isdisjoint(works := _work_of(seen)) else []
            taken |= works if metric in chosen else set()
    return chosen


class _Scalar(NamedTuple):
    number_type: str
    operations: int  # for each count
    opcodes: str  # a pattern
    group: str | None = None  # a counter of this and its like, which helps only when it reads zero


#: A half-precision instruction has two lanes, and its counter counts it once.
_SCALAR = {
    "dadd": _Scalar("fp64", 1, "DADD", "dadd_dmul_dfma"),
    "dmul": _Scalar("fp64", 1, "DMUL", "dadd_dmul_dfma"),
    "dfma": _Scalar("fp64", 2, "DFMA", "dadd_dmul_dfma"),
    "fadd": _Scalar("fp32", 1, "FH?ADD(32I)?", "fadd_fmul_ffma"),
    "fmul": _Scalar("fp32", 1, "FMUL(32I)?", "fadd_fmul_ffma"),
    "ffma": _Scalar("fp32", 2, "FH?FMA(32I)?", "fadd_fmul_ffma"),
    "fadd2": _Scalar("fp32", 2, "FADD2", "fadd2_fmul2_ffma2"),
    "fmul2": _Scalar("fp32", 2, "FMUL2", "fadd2_fmul2_ffma2"),
    "ffma2": _Scalar("fp32", 4, "FFMA2", "fadd2_fmul2_ffma2"),
    "hadd": _Scalar("fp16", 2, "HADD2(_32I)?", "hadd_hmul_hfma"),
    "hmul": _Scalar("fp16", 2, "HMUL2(_32I)?", "hadd_hmul_hfma"),
    "hfma": _Scalar("fp16", 4, "HFMA2(_32I)?", "hadd_hmul_hfma"),
}
_PACKED_FP32 = (100, 103, 107)  # the compute capabilities that have FFMA2; Thor (101, 110) does not
_HALVES = frozenset({"fp16", "bf16"})


@lru_cache(maxsize=1 << 10)
def _scalar_plan(forms: frozenset[Form] | None, arch: str | None) -> tuple[dict[str, str], frozenset[str]]:
    """The counters that bear on this code, with the type of each, and the types that no counter sees."""
    if forms is None:
        packed = (sm_number(arch) or 0) in _PACKED_FP32
        needed = {key: each.number_type for key, each in _SCALAR.items() if packed or not key.endswith("2")}
        return needed, frozenset({"int8"})
    needed = {}
    unseen = {form for form in forms if form.operations}
    for key, each in _SCALAR.items():
        if seen := {form for form in unseen if re.fullmatch(each.opcodes, form.opcode)}:
            needed[key] = min((form.number_type or each.number_type for form in seen), key=NUMBER_TYPES.index)
            unseen -= seen
    return needed, frozenset(form.number_type for form in unseen if form.number_type)


def scalar_operations(launch: Launch, forms: frozenset[Form] | None) -> Operations:
    sources = _sources(tuple(launch.metrics), launch.device)
    needed, uncounted = _scalar_plan(forms, launch.device.arch)
    totals: Counter[str] = Counter()
    missing = []
    estimated = False
    for key, number_type in needed.items():
        source = sources.get(f"sass_thread_inst_executed_op_{key}_pred_on")
        if source and (total := source.total(launch)) is not None:
            totals[number_type] += total * _SCALAR[key].operations
            estimated = estimated or (source.is_rate and total > 0)
        else:
            group = sources.get(f"sass_thread_inst_executed_ops_{_SCALAR[key].group}_pred_on")
            if not group or group.total(launch) != 0:
                missing.append(key)
    unmeasured = {needed[key] for key in missing}
    # An upper bound on a part of the work bounds nothing.
    by_type = {name: total for name, total in totals.items() if total and name not in _HALVES & unmeasured}
    collect = tuple(f"smsp__sass_thread_inst_executed_op_{key}_pred_on.sum" for key in missing)
    if not by_type and (missing or (forms is not None and uncounted)):
        return Operations(collect=() if forms is not None and uncounted else collect)
    at_most = _HALVES.intersection(by_type)
    notes = ["The half-precision counters also count moves and conversions, and do not tell fp16 from bf16."]
    return Operations(
        by_type,
        "scalar counters",
        at_most,
        uncounted | unmeasured,
        tuple(notes if at_most else ()),
        collect,
        estimated,
    )

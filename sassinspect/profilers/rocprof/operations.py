"""Reads operation counts from rocprof's counters."""

import re
from collections import Counter

from sassinspect.isa.amd.targets import generation
from sassinspect.model.instruction import Form
from sassinspect.model.launch import Launch
from sassinspect.model.operations import Operations
from sassinspect.profilers.rocprof import counters
from sassinspect.profilers.rocprof.counters import KINDS, instructions_counter, operations_counter, value_of

_LANES = 64
_SCALAR_OPERATIONS = {"ADD": 1, "MUL": 1, "FMA": 2}
_SCALAR_TYPES = {"F64": "fp64", "F32": "fp32", "F16": "fp16"}
_PLAIN = re.compile(r"v_(?:add|sub|subrev|mul|fmac?|fma[am]k|ma[cd]|mad[am]k)_f(?:16|32|64)")


def tensor_operations(launch: Launch, forms: frozenset[Form] | None) -> Operations:
    gpu = generation(launch.device.arch)
    types = None if forms is None else {form.matrix.input_type for form in forms if form.matrix}
    if gpu and not gpu.counters:
        return Operations()
    totals: Counter[str] = Counter()
    notes = []
    missing = []
    for kind, inputs in KINDS.items():
        total = _operations(launch, kind)
        fitting = [each for each in inputs if types is None or each in types or None in types]
        if total:
            totals[(fitting or inputs)[0]] += total
            if len(fitting) > 1:
                notes.append("One counter holds fp6 and fp4, so their sum is given as fp6.")
        elif (
            total is None and fitting and (not gpu or kind in gpu.counters or set(inputs) & (types or set()))
        ):
            missing += [kind] if value_of(launch, instructions_counter(kind)) != 0 else []
    if totals and _accounts_for_every_instruction(launch):
        missing = []
    collect = tuple(operations_counter(kind) for kind in missing if kind in counters.kinds_of(launch.device))
    has_run = any(value_of(launch, name) for name in (counters.ALL_INSTRUCTIONS, counters.BUSY_CYCLES))
    if not totals and (missing or has_run or not any(_operations(launch, kind) == 0 for kind in KINDS)):
        return Operations(collect=collect)
    unmeasured = frozenset(each for kind in missing for each in KINDS[kind] if types is None or each in types)
    return Operations(
        dict(totals), "matrix operation counters", frozenset(), unmeasured, tuple(notes), collect
    )


def _operations(launch: Launch, kind: str) -> int | None:
    if (units := value_of(launch, operations_counter(kind))) is not None:
        return round(units * counters.OPERATIONS_PER_MOP)
    derived = value_of(launch, f"MfmaFlops{kind}")
    return None if derived is None else round(derived)


def _accounts_for_every_instruction(launch: Launch) -> bool:
    """If the measured types make up all matrix instructions, the others were zero, whatever the chip."""
    measured = (kind for kind in KINDS if _operations(launch, kind))
    issued = sum(value_of(launch, instructions_counter(kind)) or 0 for kind in measured)
    return issued > 0 and issued == value_of(launch, counters.ALL_INSTRUCTIONS)


def scalar_operations(launch: Launch, forms: frozenset[Form] | None) -> Operations:
    """These counters count instructions for each wavefront, so they give lanes only by assumption."""
    if not counters.kinds_of(launch.device):
        return Operations()
    arithmetic = None if forms is None else [form for form in forms if form.operations]
    present = {form.number_type for form in arithmetic or () if form.number_type}
    totals: Counter[str] = Counter()
    unmeasured = {"int8"} if arithmetic is None else present - set(_SCALAR_TYPES.values())
    missing = []
    for kind, number_type in _SCALAR_TYPES.items():
        for operation, weight in (
            _SCALAR_OPERATIONS.items() if arithmetic is None or number_type in present else ()
        ):
            name = f"SQ_INSTS_VALU_{operation}_{kind}"
            if (issued := value_of(launch, name)) is None:
                missing.append(name)
                unmeasured.add(number_type)
            else:
                totals[number_type] += round(issued) * _LANES * weight
    by_type = {name: total for name, total in totals.items() if total and name not in unmeasured}
    if not by_type and (missing or (arithmetic is not None and unmeasured)):
        return Operations(collect=tuple(missing))
    found = Operations(by_type, "vector instruction counters", unmeasured=frozenset(unmeasured))
    found = found._replace(collect=tuple(missing))
    if not by_type:
        return found
    full = "rocprof counts instructions, not lanes, so each wavefront is taken to be full"
    if arithmetic is not None and all(_PLAIN.fullmatch(form.opcode) for form in arithmetic):
        return found._replace(at_most=frozenset(by_type)).noting(f"{full}.")
    return found._replace(unmeasured=found.unmeasured.union(by_type)).noting(
        f"{full}, and a packed instruction to be a plain one."
    )

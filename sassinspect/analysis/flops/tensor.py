"""The operations that a launch's matrix instructions did, from counts of those instructions."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import takewhile

from sassinspect.analysis.profile.counters import most_strays, warps_of
from sassinspect.isa import instruction_set
from sassinspect.model.code import Code
from sassinspect.model.evidence import Evidence, Guards
from sassinspect.model.hardware import Reading
from sassinspect.model.instruction import Class, Form
from sassinspect.model.launch import Launch
from sassinspect.model.operations import Operations
from sassinspect.phrases import listed
from sassinspect.profilers import profiler

_SILENT = Operations({}, "a counter that reads zero")

#: A counter that other instructions may have raised by more than this share gives no figure.
_MOST_DOUBT = 0.01


def has_guarded(evidence: Evidence, codes: Collection[Code]) -> bool:
    """Whether a predicate can switch off a matrix instruction whose operations its count gives."""
    guarded = evidence.guards in (Guards.SOME, Guards.ALL)
    return guarded and any(_yield_of([form]) for code in codes for form in code.matrix())


def from_counts(evidence: Evidence, launch: Launch) -> Operations:
    """The operations of the executions that worked, or where those are not known, a bound from all."""
    isa = instruction_set(launch.device.arch)
    in_code = launch.code.matrix() if launch.code else ()
    counts = evidence.issued_forms if evidence.working_forms is None else evidence.working_forms
    totals: Counter[str] = Counter()
    for name, executions in (counts or {}).items():
        forms = [form for form in in_code if name in (form.name, form.opcode)] or [isa.form_named(name)]
        if (each := _yield_of(forms)) is None:
            return Operations(notes=(_shape_unknown(forms),))
        totals[each[0]] += executions * each[1]
    return Operations(dict(totals), evidence.basis)


def _yield_of(forms: Collection[Form]) -> tuple[str, int] | None:
    """The type and the operations of one execution, if they are known and the same for all these forms."""
    yields = {(form.matrix.input_type, form.matrix.operations) for form in forms if form.matrix}
    number_type, operations = yields.pop() if len(yields) == 1 else (None, None)
    return (number_type, operations) if number_type and operations else None


def _shape_unknown(forms: Collection[Form]) -> str:
    opcodes = listed(sorted(form.opcode for form in forms))
    return (
        f"The profile does not give the shape of each {opcodes} that ran, so counting them gives no figure."
    )


def from_instruction_counters(evidence: Evidence, launch: Launch) -> Operations:
    """The operations, where a counter sees instructions of one shape and type."""
    isa, codes = instruction_set(launch.device.arch), launch.whole_codes
    readings = profiler(launch.device.arch).readings(launch)
    chip = profiler(launch.device.arch).chip(launch.device)
    if not codes and chip and not chip.matrix_opcodes:
        return Operations({}, "a GPU that has no matrix instructions")
    silent = [reading for reading in readings if reading.sees_matrix and reading.value == 0]
    if not codes and any(reading.covers_all for reading in silent):
        return _SILENT
    if not codes and not (chip and silent):
        return Operations()  # without the code there is no shape, so only a zero would tell
    forms = {form for code in codes for form in code.matrix()}
    if not codes and chip:
        forms = set(map(isa.form_named, chip.matrix_opcodes))
    forms = {form for form in forms if not any(reading.covers(form) for reading in silent)}
    if not forms:
        return _SILENT

    totals: Counter[str] = Counter()
    at_most: set[str] = set()
    left = set(forms)
    for reading in readings:
        seen = {form for form in forms if reading.covers(form)}
        if not seen or not seen <= left or reading.unit != "instructions":
            continue
        executions, exact = _matrix_executions(reading, readings, launch, codes)
        each = _yield_of(seen)
        if executions == 0 or (executions and each):
            left -= seen
        if executions and each:
            totals[each[0]] += executions * each[1]
            at_most.update(() if exact else [each[0]])
    if left:
        return Operations()
    found = Operations(dict(totals), "an instruction counter and the code", frozenset(at_most))
    if at_most:
        found = found.noting("A few other instructions may have raised the tensor counter too.")
    if totals and evidence.guards is Guards.ALL:
        return Operations(notes=("Each matrix instruction has a predicate, which the counters ignore.",))
    return found


def _matrix_executions(
    reading: Reading, readings: Sequence[Reading], launch: Launch, codes: Sequence[Code]
) -> tuple[int | None, bool]:
    """What is left of a counter without the other instructions that raise it, and whether that is exact."""
    if reading.total is None:
        return None, False
    total = round(reading.total)
    for other in readings:
        if reading.also and not other.sees_matrix and reading.also <= other.also and other.total is not None:
            return max(total - round(other.total), 0), True
    bounds = [_strays_in_a_warp(code, reading.also) for code in codes]
    if not reading.also or (codes and all(most == 0 for _, most in bounds)):
        return total, True
    if not (launch.code and codes and (warps := warps_of(launch))):
        return None, False
    least, most = bounds[0]
    if total == least * warps:
        return 0, True
    if most is None or total < least * warps or (most - least) * warps > _MOST_DOUBT * total:
        return None, False
    return total - least * warps, least == most


@lru_cache(maxsize=1 << 12)
def _strays_in_a_warp(code: Code, names: frozenset[str]) -> tuple[int, int | None]:
    """The least and the most. What stands before the first branch runs in every warp."""
    isa, most = instruction_set(code.function.arch), most_strays(code, names) if names else 0
    if most == 0:
        return 0, 0
    entry = takewhile(lambda form: form.class_ is not Class.CONTROL, isa.forms(code.function))
    return sum(form.name in names for form in entry), most

"""A result's counts for each instruction and each opcode."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from sassinspect.isa.nvidia.arch import FIRST_WIDE, WORD_BYTES, sm_number
from sassinspect.model.code import Function
from sassinspect.model.launch import Detail, InstructionCounts
from sassinspect.readers.io.checked import DamageError
from sassinspect.readers.ncu.report import metrics, schema

_STALL = "smsp__pcsamp_warps_issue_stalled_"
_SECTOR_BYTES = 32
_OPCODE_FORMS = ("_with_modifier_all", "")  # only the first has the shapes


def read_detail(raw: Sequence[bytes], lists: Mapping[str, int], addresses: Mapping[Function, int]) -> Detail:
    """A result's counts, from its `raw` metrics and the `addresses` at which functions were loaded."""
    found = {name: raw[position] for name, position in lists.items()}
    return Detail(
        _by_instruction(found, addresses),
        _by_opcode(found, "sass__inst_executed_per_opcode"),
        _by_opcode(found, "sass__thread_inst_executed_true_per_opcode"),
    )


def _by_opcode(found: Mapping[str, bytes], stem: str) -> dict[str, int] | None:
    for form in _OPCODE_FORMS:
        if metric := found.get(stem + form):
            keys, values = metrics.keyed(metric)
            counts = _counts(values)
            # Every launch executes something, so a list of zeros is a measurement that failed.
            if counts.any() and all(isinstance(key, bytes) for key in keys):
                return dict(zip(map(schema.text, keys), counts.tolist(), strict=True))
    return None


def _by_instruction(
    found: Mapping[str, bytes], addresses: Mapping[Function, int]
) -> dict[Function, InstructionCounts]:
    stalls = [name for name in found if name.startswith(_STALL) and not name.endswith("_not_issued")]
    columns = {}
    for name in (
        "inst_executed",
        "thread_inst_executed_true",
        "smsp__pcsamp_sample_count",
        *stalls,
        *metrics.MEMORY_LISTS,
    ):
        if name in found:
            keys, values = metrics.keyed(found[name])
            if (counts := _counts(values)).any():
                columns[name] = _counts(keys), counts
    result: dict[Function, InstructionCounts] = {}
    for function, address in addresses.items():
        if not columns or function.census is None:
            continue
        spread = {name: _spread(function, at - address, counts) for name, (at, counts) in columns.items()}
        reasons = {name.removeprefix(_STALL): spread[name] for name in stalls if name in spread}
        samples = spread.get("smsp__pcsamp_sample_count")
        if samples is None and reasons:  # reports before 2021 have only the reasons
            samples = np.sum(list(reasons.values()), axis=0)
        executed = spread.get("inst_executed")
        if not result and executed is not None and not executed.any():
            return {}  # the kernel itself ran, so its address must be wrong
        passes, ideal, sectors = map(spread.get, metrics.MEMORY_LISTS)
        conflicts = None if passes is None or ideal is None else (passes - ideal).clip(min=0)
        result[function] = InstructionCounts(
            executed,
            spread.get("thread_inst_executed_true"),
            samples,
            reasons,
            passes,
            conflicts,
            None if sectors is None else sectors * _SECTOR_BYTES,
        )
    return result


def _spread(function: Function, offsets: NDArray[np.int64], counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """One count for each instruction of the function. Offsets outside it belong to other functions."""
    if (sm_number(function.arch) or FIRST_WIDE) >= FIRST_WIDE:
        positions = offsets // WORD_BYTES
    else:  # Maxwell and Pascal put a control word before every three instructions
        positions = np.where(offsets % 32, offsets // 32 * 3 + offsets % 32 // 8 - 1, -1)
    spread = np.zeros(function.census.instructions if function.census else 0, np.int64)
    inside = (positions >= 0) & (positions < len(spread))
    np.add.at(spread, positions[inside], counts[inside])
    return spread


def _counts(values: Sequence[object]) -> NDArray[np.int64]:
    numbers = np.array(values)
    if numbers.dtype.kind not in "iuf":
        raise DamageError("a list of counts in the report holds text")
    if numbers.dtype.kind == "f":
        numbers = np.where((numbers >= 0) & (numbers < 2.0**63), numbers, 0)
    return np.maximum(numbers.astype(np.int64), 0)

"""Takes the census of machine code of any age: by table from sm_70 on, and through nvdisasm before that."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from sassinspect.batches import batches
from sassinspect.errors import ToolError
from sassinspect.isa.nvidia.arch import FIRST_WIDE, sm_number
from sassinspect.isa.nvidia.census import census
from sassinspect.limits import MAX_FUNCTION_BYTES
from sassinspect.model.arch import Arch
from sassinspect.model.code import Census
from sassinspect.model.instruction import Form

_RUN_BYTES = 16 << 20  # counting copies the code, and one cubin can have over 100 MiB of it


def needs_disassembler(arch: Arch) -> bool:
    return (sm_number(arch) or 0) < FIRST_WIDE


def count(codes: Sequence[memoryview], arch: Arch) -> Sequence[Census | str]:
    """The census of each function, or a clause that says why there is none."""
    if codes and not 0 < min(map(len, codes)) <= max(map(len, codes)) <= MAX_FUNCTION_BYTES:
        others = iter(count([code for code in codes if not _why_uncounted(code)], arch))
        return [_why_uncounted(code) or next(others) for code in codes]
    counter = _count_text if needs_disassembler(arch) else census.count
    counts: list[Census | str] = []
    for run in batches(codes, len, _RUN_BYTES):
        try:
            counts += counter(run, arch)
        except ToolError as error:
            return counts + [str(error)] * (len(codes) - len(counts))
    return counts


def _why_uncounted(code: memoryview) -> str | None:
    if len(code) > MAX_FUNCTION_BYTES:
        return f"its code is larger than the limit of {MAX_FUNCTION_BYTES >> 20} MiB for one function"
    return None if code else "its section is empty (damaged)"


def _count_text(codes: Sequence[memoryview], arch: Arch) -> list[Census]:
    from sassinspect.isa.nvidia import forms, nvdisasm

    ends = list(accumulate(map(len, codes)))
    totals: list[Counter[Form]] = [Counter() for _ in codes]
    for offset, line in nvdisasm.disassemble(b"".join(codes), arch, [0, *ends]).items():
        totals[bisect_right(ends, offset)][forms.form_in(line)] += 1
    return [Census(tuple(total), tuple(total.values()), 0) for total in totals]

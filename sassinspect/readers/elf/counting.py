"""Takes the census of machine code of any age: by table from sm_70 on, and through nvdisasm before that."""

from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby

from sassinspect.batches import batches
from sassinspect.errors import ToolError
from sassinspect.isa.nvidia.arch import FIRST_WIDE, sm_number
from sassinspect.isa.nvidia.census import census
from sassinspect.isa.nvidia.census.census import Tally
from sassinspect.limits import MAX_FUNCTION_BYTES
from sassinspect.model.arch import Arch
from sassinspect.model.code import Census
from sassinspect.model.instruction import Form

_RUN_BYTES = 16 << 20  # counting copies the code, and one cubin can have over 100 MiB of it


def needs_disassembler(arch: Arch) -> bool:
    return (sm_number(arch) or 0) < FIRST_WIDE


def count(codes: Sequence[memoryview], arch: Arch) -> list[Census | str]:
    """The census of each function, or a clause that says why there is none."""
    return counts_in(tallies_of(codes, arch))


def counts_in(tallies: Iterable[Tally | str]) -> list[Census | str]:
    counts: list[Census | str] = []
    for each in tallies:
        counts += [each] if isinstance(each, str) else each.rows()
    return counts


def tallies_of(codes: Sequence[memoryview], arch: Arch) -> list[Tally | str]:
    """The same as plain data. A tally stands for one function or more, and a clause for one."""
    counter = _count_text if needs_disassembler(arch) else census.tallies
    tallies: list[Tally | str] = []
    failure = None
    for why, alike in groupby(codes, _why_uncounted):
        for run in batches(alike, len, _RUN_BYTES):
            try:
                tallies += [cause] * len(run) if (cause := why or failure) else counter(run, arch)
            except ToolError as error:
                tallies += [failure := str(error)] * len(run)
    return tallies


def _why_uncounted(code: memoryview) -> str | None:
    if len(code) > MAX_FUNCTION_BYTES:
        return f"its code is larger than the limit of {MAX_FUNCTION_BYTES >> 20} MiB for one function"
    return None if code else "its section is empty (damaged)"


def _count_text(codes: Sequence[memoryview], arch: Arch) -> list[Tally]:
    from sassinspect.isa.nvidia import forms, nvdisasm

    ends = list(accumulate(map(len, codes)))
    totals: list[Counter[Form]] = [Counter() for _ in codes]
    texts: dict[Form, str] = {}
    for offset, line in nvdisasm.disassemble(b"".join(codes), arch, [0, *ends]).items():
        texts[form := forms.form_in(line)] = line
        totals[bisect_right(ends, offset)][form] += 1
    return [
        Tally([texts[form] for form in own], array("I", own.values()).tobytes(), "I", [0]) for own in totals
    ]

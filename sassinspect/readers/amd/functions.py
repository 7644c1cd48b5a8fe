"""Makes functions of drafts, and joins kernels to what they call.

Assembly, a code object and its disassembly all come through here, and leave with the same texts and offsets.
"""

import re
import zlib
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from sassinspect.isa.amd.decode import CALLS, JUMPS, RETURN_ADDRESS, label
from sassinspect.isa.amd.forms import form_of
from sassinspect.isa.amd.scratch import on_the_stack, stack_accesses
from sassinspect.model.arch import Arch
from sassinspect.model.code import Body, Census, Code, Function
from sassinspect.model.instruction import Form
from sassinspect.readers.amd.addresses import GET_PC, Place, destinations
from sassinspect.readers.amd.draft import BRANCHES, Draft
from sassinspect.readers.linking import link_module

_CONTROL = (*BRANCHES, *CALLS, *JUMPS)
#: What is added to the program counter depends on where the linker put things.
_PLACED = re.compile(
    rf"^((?:{'|'.join(GET_PC)}) .*\n)((?:s_(?:sext|add|delay|wait).*\n){{1,6}})", re.MULTILINE
)
#: The compiler writes 0x0 for this, and the disassembler null.
_NO_OFFSET = re.compile(r"^(s_(?:buffer_)?load\w+ \S+ \S+) null(?! offset)", re.MULTILINE)
_ADDED = re.compile(r"^(s_add\w+) .*", re.MULTILINE)


class Module(NamedTuple):
    """What the functions of one code object, or of its listing, have in common."""

    arch: Arch
    origin: str | None
    names: Mapping[tuple[str, int], str]  # of the functions, by section and address
    pointers: Mapping[int, str] = {}  # the symbol whose address the loader puts at an address
    undefined: Collection[str] = ()  # functions that are declared and are not here


def codes_of(drafts: Iterable[Draft], module: Module) -> list[Code]:
    """Every kernel, then each device function that no kernel reaches."""
    calls: dict[Function, list[str | None]] = {}
    cut_short = set()
    for draft in drafts:
        draft.trim()
        if draft.texts:
            function, callees = _function(draft, module)
            calls[function] = callees
            cut_short.update([function] if draft.is_cut_short() else [])
    return link_module(
        calls, [*(each.name for each in calls if not each.is_kernel), *module.undefined], cut_short
    )


def _function(draft: Draft, module: Module) -> tuple[Function, list[str | None]]:
    """With the callee of each call that leaves it, or None where that is not known."""
    texts = draft.texts
    control = [(index, *each) for index, each in enumerate(texts) if each[1].startswith(_CONTROL)]
    through_registers = [(offset, text) for _, offset, text in control if not text.startswith(BRANCHES)]
    found = destinations(draft, module.pointers) if through_registers else {}
    links = {
        RETURN_ADDRESS,
        *(text.partition(" ")[2].partition(",")[0] for _, _, text in control if "," in text),
    }
    jump_tables: dict[int, tuple[int, ...]] = {}
    relocations: dict[int, str] = {}
    calls: list[str | None] = []
    returns = False
    for index, offset, text in control:
        head, _, operand = text.rpartition(" ")
        goal = found.get(offset)
        if text.startswith(BRANCHES):
            target = draft.target(offset, text)
            goal = operand if target is None else Place(target)
            if isinstance(goal, Place) and 0 <= goal.offset <= texts[-1][0]:
                texts[index] = (offset, f"{head} {label(goal.offset)}")
                draft.labels[label(goal.offset)] = goal.offset
                continue
        if isinstance(goal, Place):
            if 0 < goal.offset <= texts[-1][0]:
                jump_tables[offset] = (goal.offset,)
                continue
            goal = module.names.get((draft.section, draft.address + goal.offset))
        goal = goal or draft.symbols.get(offset)
        if not goal and text.startswith(JUMPS) and operand in links:
            returns = returns or operand == RETURN_ADDRESS
        elif goal or not text.startswith(BRANCHES) or text.startswith(CALLS):
            calls.append(goal)
            relocations.update({offset: goal} if goal else {})

    is_kernel = draft.is_kernel
    if is_kernel is None and (returns or any(text.startswith("s_endpgm") for _, text in texts)):
        is_kernel = not returns
    offsets, lines = zip(*_singly(texts), strict=True)
    joined = "\n".join(lines).replace("s_barrier_wait 0xffff", "s_barrier_wait -1")
    if " null" in joined:
        joined = _NO_OFFSET.sub(r"\1 0x0", joined)
    unplaced = (
        _PLACED.sub(lambda match: match[1] + _ADDED.sub(r"\1", match[2]), joined) if control else joined
    )
    rest = Body(relocations=relocations, jump_tables=jump_tables, source_lines=draft.source_lines.copy)
    function = Function(
        draft.name,
        module.arch,
        _census(lines, module.arch),
        partial(_body, array("q", offsets), zlib.compress(joined.encode(), 1), rest),
        module.origin,
        xxh3_64_hexdigest(f"{unplaced}{jump_tables}{relocations}".encode()),
        is_kernel,
        *draft.resources,
    )
    return function, calls


def _singly(texts: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """The halves of a dual-issue pair are two instructions, a word apart.

    They run at once, so where the second reads the register that the first writes, it is put first.
    """
    for offset, text in texts:
        if "::" in text and text.startswith("v_dual_"):
            first, _, second = (part.strip() for part in text.partition("::"))
            if first.partition(" ")[2].partition(",")[0] in second.split(", ")[1:]:
                first, second = second, first
            yield from ((offset, first), (offset + 4, second))
        else:
            yield offset, text


def _census(lines: Sequence[str], arch: Arch) -> Census:
    counts: Counter[Form] = Counter()
    keys = Counter(line if "f8f6f4" in line else line.partition(" ")[0] for line in lines)
    for key, count in keys.items():
        counts[form_of(key)] += count
    if any(key.startswith("buffer_") for key in keys):
        stacked = Counter(form_of(lines[position]) for position in stack_accesses(lines, arch))
        counts -= stacked
        counts.update({on_the_stack(form): count for form, count in stacked.items()})
    # A matrix instruction ignores the EXEC mask, so nothing but a branch can keep it from working.
    unguarded = sum(count for form, count in counts.items() if form.matrix)
    return Census(tuple(counts), tuple(counts.values()), unguarded)


def _body(offsets: Iterable[int], packed: bytes, rest: Body) -> Body:
    return replace(rest, texts=list(zip(offsets, zlib.decompress(packed).decode().split("\n"), strict=True)))

"""Reads `nvdisasm -json`, which has neither offsets nor jump tables."""

import json
import re
from functools import partial
from typing import Any

from sassinspect.isa.nvidia.arch import FIRST_WIDE, WORD_BYTES, sm_number
from sassinspect.isa.nvidia.branches import Target, branch_in
from sassinspect.model.arch import Arch
from sassinspect.model.code import Body
from sassinspect.model.instruction import Flow
from sassinspect.model.program import Program
from sassinspect.phrases import listed as in_words
from sassinspect.readers.io.checked import DamageError
from sassinspect.readers.io.source import Request, Source
from sassinspect.readers.listing import subroutines
from sassinspect.readers.listing.body import offset_after
from sassinspect.readers.listing.tally import Listed, Tally, callee_of, link_all
from sassinspect.readers.listing.uncalled import without_uncalled
from sassinspect.readers.text import encoding

_START = re.compile(r'^[ \t]*+\[\s*\{\s*"[\w.-]+"\s*:', re.MULTILINE)
_COMMA = re.compile(r", ?(?![^\[\]{}]{0,200}+[\]}])")
_TARGET_SYMBOL = re.compile(r"(?<![^ ])(?!U?R\d+$|0x|-|c\[)[^ ,`]+$")


def recognises(data: memoryview) -> bool:
    text = encoding.head(data)
    return '"SchemaVersion"' in text and bool(_START.search(text))


def read(source: Source, request: Request) -> Program:
    text = encoding.whole(source.data)
    start = _START.search(text)
    unplaced: list[str] = []
    try:
        (header, functions), _ = json.JSONDecoder().raw_decode(text[start.start() if start else 0 :].lstrip())
        version = header["SM"]["version"]
        arch = Arch(f"sm_{int(version['major'])}{int(version['minor'])}")
        if not request.wants(arch):
            return Program(source.name, "listing", skipped=(arch,))
        listed = [_function(function, arch, unplaced) for function in functions]
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise DamageError(f"nvdisasm's JSON is cut off or damaged ({error})") from error
    if cut := [each.function.name for each in listed if not each.complete]:
        request.warn(source, f"the JSON lacks some instructions of {in_words(cut, 3)}")
    if unplaced:
        message = f"the JSON does not show where the subroutines of {in_words(unplaced, 3)} start"
        request.warn(source, f"{message}; their calls are not followed")
    return Program(source.name, "listing", tuple(link_all(list(map(without_uncalled, listed)))))


def _function(record: dict[str, Any], arch: Arch, unplaced: list[str]) -> Listed:
    name = str(record["function-name"])
    tally = Tally()
    texts = []
    offset = None
    for instruction in record["sass-instructions"]:
        if not instruction["opcode"] and (sm_number(arch) or 0) < FIRST_WIDE:
            continue  # a control word
        offset = offset_after(offset, arch)
        texts.append((offset, _text(instruction)))
        tally.add_text(texts[-1][1])
    callees = {at: callee for at, text in texts if (callee := callee_of(text))}
    symbols = subroutines.called_symbols(texts)
    inner = subroutines.place(texts, symbols)
    # Before sm_70, nvdisasm 12.9 leaves out a section's subroutines.
    complete = int(record.get("length", 0)) <= (offset or 0) + WORD_BYTES
    if complete and symbols and not inner:
        unplaced.append(name)
    labels = {name: 0, **inner}
    body = partial(
        Body,
        texts=texts,
        labels=labels,
        subroutines={at: symbol for symbol, at in inner.items()},
        relocations={at: callee for at, callee in callees.items() if callee not in labels},
    )
    return tally.listed(name, arch, body, labels={name, *symbols})._replace(complete=complete)


def _text(instruction: dict[str, Any]) -> str:
    """As the plain listing spells it."""
    opcode = instruction["opcode"]
    operands = _COMMA.sub(", ", instruction.get("operands", ""))
    if (line := branch_in(opcode)).flow in (Flow.CALL, Flow.RETURN) or line.target is Target.REGISTER:
        operands = _TARGET_SYMBOL.sub(r"`(\g<0>)", re.sub(r"(R\d+), ", r"\1 ", operands))
    return " ".join(filter(None, (instruction.get("predicate"), opcode, operands)))

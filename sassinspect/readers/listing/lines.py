"""What one line of a listing can be, in every dialect."""

import re
from typing import NamedTuple

from sassinspect.isa.nvidia.branches import branch_in
from sassinspect.isa.nvidia.forms import opcodes
from sassinspect.isa.nvidia.text import split
from sassinspect.model.arch import Arch
from sassinspect.model.instruction import Control, Flow

_LEAD = re.compile(
    r"""
    (?P<control>\[B[-\d]+:[-:\w]+\]\s* | [-\w]{2}(?::[-\w]){3}:\w+\s+)?   # CuAssembler; Triton and maxas
    (?:/\*\s*(?P<offset>[0-9a-fA-F]{4,16})\s*\*/
      | (?:=>\s*)?0x[0-9a-f]+\s+<[^<>+]*\+(?P<decimal>\d{1,10})>:)?       # cuda-gdb
    \s*(?:/\*\s*0x[0-9a-f]+\s*\*/)?               # the word came first until CUDA 5
    """,
    re.VERBOSE,
)
# Nearly every line that NVIDIA's tools print. It has no note and no comment inside, so one match settles it.
_USUAL = re.compile(
    r"/\*([0-9a-f]{4,16})\*/ +((?:@!?U?P\d )?[A-Z][A-Z0-9_]*+(?:\.\w+)*+((?: [-+!~|\w.,\[\]]++)*+)) ?;"
    r"(?: +/\* 0x[0-9a-f]{16} \*/)?"
)
_CONTROL = re.compile(r"\[B([-0-5]{6}):R([-0-5]):W([-0-5]):([-Y]):S(\d\d)\]")
_COMMENT = re.compile(r"/\*(?:[^*/]++|\*(?!/)|/(?!\*))*+\*/|//.*")
_WORD = re.compile(r"/\* 0x([0-9a-f]{16}) \*/")
_LABEL = re.compile(r"([\w.$]+|[\w$][^;\"]*\)):")
_OPERAND = r"[-+!~|]*(?:[A-Z\d\[`]|(?:c|cx|a|desc|gdesc|tmem|idesc|gsb\d)\b)"
_OPERANDS = re.compile(rf"(?!.*\b[a-z]{{2,}} )(?:{_OPERAND}|$)")
_REGISTER = re.compile(r"U?[RP][\dZT]")
_SUSPECT = re.compile(r"MMA(?:\.\w|\s+U?R\d)|\bU?R\d+(?:\.\w+)?\s*,|^\s*/\*[0-9a-f]{4,}\*/\s*[^.\s]")
# Directives and names may hold anything, but an instruction may have slipped up behind a label.
_NEVER_CODE = re.compile(r"\.(?!L\w*:)\w|Function ?: ?\S")
_ARCH = re.compile(r"(?:code for|\.target)\s+(sm_\d{2,3}[af]?)\b")
_FLAGS_ARCH = re.compile(r"[\" ]EF_CUDA_SM(\d{2,3})\b")


class Statement(NamedTuple):
    """An instruction, and the offset that its line gives."""

    offset: int | None
    text: str  # as printed, with nvdisasm's note on branch targets
    control: Control | None = None


def statement(line: str) -> Statement | None:
    """The instruction on a stripped line. Prose that starts with a capital word is not one."""
    if (usual := _USUAL.fullmatch(line)) and "MMA." not in usual[3]:
        return Statement(int(usual[1], 16), usual[2])
    lead = _LEAD.match(line)
    assert lead  # every part is optional
    text, semicolon, tail = _COMMENT.sub(" ", line[lead.end() :]).partition(";")
    parts = split(text)
    if parts is None or (tail and _SUSPECT.search(tail)):
        return None
    offset = int(lead["offset"], 16) if lead["offset"] else int(lead["decimal"]) if lead["decimal"] else None
    if offset is None and not lead["control"]:
        plausible = (semicolon or parts.opcode in opcodes()) and _OPERANDS.match(parts.operand_text)
        if not plausible and not (semicolon and _REGISTER.match(parts.operand_text)):
            return None
    if "MMA." in parts.operand_text:
        return None  # another instruction, whose line break was lost
    return Statement(offset, text.strip(), _control(lead["control"] or ""))


def _control(text: str) -> Control | None:
    """CuAssembler's notation. maxas and Triton look alike and number the scoreboards differently."""
    if not (fields := _CONTROL.match(text)):
        return None
    on_read, on_write = (None if each == "-" else int(each) for each in fields.group(2, 3))
    return Control(
        int(fields[5]), fields[4] == "Y", on_write, on_read, tuple(map(int, fields[1].replace("-", "")))
    )


def suspect(line: str) -> bool:
    """Whether a line that is no `statement` might still be an instruction."""
    return bool(_SUSPECT.search(line))


def is_unreadable(line: str, code: str) -> bool:
    """Whether a line that is no `statement` counts as an instruction. `code` is it `without_comments`."""
    return bool(code) and suspect(line) and not (_NEVER_CODE.match(code) or label(code))


def without_comments(line: str) -> str:
    """What is left of a line that is no `statement`. CUDA.jl starts its comments with a semicolon."""
    if line.startswith((";", "#")):
        return ""
    return _COMMENT.sub(" ", line).strip()


def words(line: str) -> list[str]:
    return _WORD.findall(line)


def label(code: str) -> str | None:
    """Compiler Explorer demangles labels, so one may be a whole signature."""
    match = _LABEL.fullmatch(code)
    return match[1] if match else None


def is_local(name: str) -> bool:
    """Whether a label only marks a branch target. nvdisasm writes .L_x_1 and Triton LBB1."""
    return name.startswith((".", "LBB"))


def architecture(code: str) -> Arch | None:
    if match := _ARCH.match(code):
        return Arch(match[1])
    if code.startswith(".headerflags") and (match := _FLAGS_ARCH.search(code)):
        return Arch(f"sm_{match[1]}{'a' if 'EF_CUDA_ACCELERATORS' in code else ''}")
    return None


def can_end_function(text: str) -> bool:
    """Whether nothing need follow this instruction: it is padding, or control does not pass it."""
    line = branch_in(text)
    return text.startswith("NOP") or not (line.conditional or line.flow in (Flow.NEXT, Flow.CALL))

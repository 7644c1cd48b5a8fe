"""Cuts an instruction's text into guard, mnemonic and operands, which is all that counting needs."""

import re
from typing import NamedTuple

# Braces mark dual issue; `&wr=0x0` and `?trans1` are scheduling notes; `(*"…"*)` is nvdisasm's comment.
_NOTES = re.compile(r"\(\*(?:(?!\(\*).)*?\*\)|\s[&?]\w\S*|^\s*\{")
_INSTRUCTION = re.compile(r"(?:@(!?U?P(?:\d+|T)) )?([A-Z][A-Z0-9_]*)((?:\.\w+)*)(?: (.*))?")


class Parts(NamedTuple):
    text: str
    guard: str | None  # "!P0"; None for a guard that is always true
    opcode: str
    modifiers: tuple[str, ...]
    operand_text: str


def clean(text: str) -> str:
    """The text with single spaces, and without its semicolon and notes."""
    text = text.partition(";")[0]
    if "(*" in text or "&" in text or "?" in text or "{" in text or "}" in text:
        text = _NOTES.sub("", text)
        if "{" not in text:  # DEPBAR has an operand in braces
            text = text.rstrip().removesuffix("}")
    return " ".join(text.split())


def split(text: str) -> Parts | None:
    """None if the text is not an instruction."""
    match = _INSTRUCTION.fullmatch(text := clean(text))
    if not match:
        return None
    guard, opcode, modifiers, operands = match.groups()
    if guard in ("PT", "UPT"):
        guard = None
    return Parts(text, guard, opcode, tuple(modifiers.split(".")[1:]), operands or "")

"""Finds where a section's subroutines start, for `nvdisasm -json`, which names them only in calls."""

from collections.abc import Sequence
from itertools import accumulate

from sassinspect.isa.nvidia.branches import Target, branch_in
from sassinspect.model.instruction import Flow

Texts = Sequence[tuple[int, str]]


def called_symbols(texts: Texts) -> set[str]:
    lines = (branch_in(text) for _, text in texts if "($" in text)
    return {line.symbol for line in lines if line.flow is Flow.CALL and line.symbol}


def place(texts: Texts, symbols: set[str]) -> dict[str, int]:
    """The entry of each symbol, or of none if the code does not fall into as many routines."""
    if not symbols:
        return {}
    pieces = _pieces(texts)[1:]
    if len(pieces) != len(symbols):
        # The cases of a jump table that the text lacks are pieces too.
        pieces = [piece for piece in pieces if any(branch_in(text).flow is Flow.RETURN for _, text in piece)]
    if len(pieces) != len(symbols):
        return {}
    # ptxas lays subroutines out in the order of their own names, as in $kernel$name and $__internal_7_$name.
    ordered = sorted(symbols, key=lambda symbol: symbol.rpartition("$")[2])
    return {symbol: piece[0][0] for symbol, piece in zip(ordered, pieces, strict=True)}


def _pieces(texts: Texts) -> list[Texts]:
    """The code, cut wherever no branch crosses and nothing falls through. Padding starts no piece."""
    position = {offset: index for index, (offset, _) in enumerate(texts)}
    crossings = [0] * (len(texts) + 1)  # as differences
    filler = set()
    for index, (_, text) in enumerate(texts):
        target, line = None, branch_in(text)
        if line.target is Target.RELATIVE and line.flow is not Flow.RETURN and line.offset is not None:
            # A target may name the control word before an instruction.
            target = position.get(line.offset, position.get(line.offset + 8))
        if target == index or text == "NOP":
            filler.add(index)
        elif target is not None:
            crossings[min(index, target) + 1] += 1
            crossings[max(index, target) + 1] -= 1
    starts = [0]
    falls_in = True
    for index, ((_, text), crossed) in enumerate(zip(texts, accumulate(crossings), strict=False)):
        if index not in filler:
            if not falls_in and not crossed:
                starts.append(index)
            falls_in = (line := branch_in(text)).conditional or line.flow in (Flow.NEXT, Flow.CALL)
    return [texts[start:stop] for start, stop in zip(starts, [*starts[1:], len(texts)], strict=True)]

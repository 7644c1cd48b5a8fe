"""Leaves out the functions that lie behind a kernel which calls nothing: it only takes their addresses."""

from dataclasses import replace
from functools import partial

from sassinspect.isa.nvidia.arch import FIRST_WIDE, sm_number
from sassinspect.isa.nvidia.branches import Line, Target, branch_in
from sassinspect.model.code import Body
from sassinspect.model.instruction import Flow
from sassinspect.readers.listing.tally import UNREADABLE, Listed, Tally


def without_uncalled(listed: Listed) -> Listed:
    """The kernel alone, if its whole listing shows that it cannot reach the routines after it."""
    function = listed.function
    if (
        not (listed.complete and listed.returns_after_exit)
        or (sm_number(function.arch) or FIRST_WIDE) < FIRST_WIDE
    ):
        return listed
    body = function.body()
    if not (size := _own_size(body)) or not _only_routines(body, size):
        return listed
    tally = Tally()
    for _, text in (body.texts or ())[:size]:
        tally.add_text(text)
    own = tally.listed(function.name, function.arch, partial(_first, body, size))
    kernel = replace(function, census=own.function.census, body=own.function.body)
    return listed._replace(function=kernel, calls=(), callable=False)


def _own_size(body: Body) -> int | None:
    """The instructions that control can reach from the first. None if it may leave them."""
    texts, furthest = body.texts or (), 0
    for size, (offset, text) in enumerate(texts, 1):
        line = branch_in(text)
        is_plain = line.flow not in (Flow.CALL, Flow.RETURN) and line.target in (Target.NONE, Target.RELATIVE)
        if text == UNREADABLE or not is_plain:
            return None
        if line.target is Target.RELATIVE:
            if (target := _target(line, body)) is None:
                return None
            furthest = max(furthest, target)
        if line.flow is not Flow.NEXT and not line.conditional and furthest <= offset:
            return size
    return None


def _only_routines(body: Body, start: int) -> bool:
    """Whether the rest is as a compiler lays out routines: no EXIT, and a branch to itself last."""
    rest = [(offset, text) for offset, text in (body.texts or ())[start:] if not text.startswith("NOP")]
    if not rest or any("EXIT" in text for _, text in rest):
        return False
    return rest[-1][0] == _target(branch_in(rest[-1][1]), body)


def _target(line: Line, body: Body) -> int | None:
    return body.labels.get(line.symbol) if line.symbol else line.offset


def _first(body: Body, size: int) -> Body:
    texts = (body.texts or ())[:size]
    last = texts[-1][0]
    return Body(
        texts=texts,
        labels={label: offset for label, offset in body.labels.items() if offset <= last},
        controls={offset: control for offset, control in body.controls.items() if offset <= last},
        source_lines=body.source_lines,
    )

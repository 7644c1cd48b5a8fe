"""Matching instructions: under a heading for each kernel on a terminal, and each line whole in a pipe."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from sassinspect.match.patterns import Matcher
from sassinspect.model.kernel import Kernel
from sassinspect.names import display_names
from sassinspect.render.documents import Json
from sassinspect.render.terminal import Line, Piece, table

if TYPE_CHECKING:
    from sassinspect.analysis.function import Heat


class Context(NamedTuple):
    before: int = 0
    after: int = 0


def match_lines(
    kernel: Kernel,
    heat: Heat,
    matches: list[int],
    label: str,
    matcher: Matcher,
    context: Context,
    *,
    headed: bool,
) -> Iterator[Line]:
    function = heat.graph.function
    if function is not kernel.functions[0]:
        label += f" > {display_names([function.name])[function.name]}"
    positions = _with_context(matches, len(heat.graph.instructions), context)
    matching = set(matches)
    executed = heat.counts.executed
    rows = []
    for position in positions:
        instruction = heat.graph.instructions[position]
        is_match = position in matching
        row: list[Piece] = [
            (f"{instruction.offset:#06x}{':' if is_match else '-'}", "green" if is_match else "dim")
        ]
        row.append((f"depth {_depth(heat, position)}", "dim"))
        row += [] if executed is None else [f"{executed[position]:,}×"]
        rows.append([*row, ""])
    if headed:
        yield [(label, "bold magenta")]
    for number, line in enumerate(table(rows, "<<" + ">" * (executed is not None) + "<")):
        position = positions[number]
        if any(context) and number and positions[number - 1] != position - 1:
            yield ["--"]
        text = heat.graph.instructions[position].text
        shown = _highlighted(text, matcher) if position in matching else [(text, "dim")]
        yield (
            [*line, *shown]
            if headed
            else [(label, "magenta"), ":" if position in matching else "-", *line, *shown]
        )


def matches_json(
    kernel: Kernel, heat: Heat, matches: list[int], display_name: str, context: Context
) -> Iterator[Json]:
    instructions, executed = heat.graph.instructions, heat.counts.executed
    for position in matches:
        instruction = instructions[position]
        match = entry_json(kernel, display_name) | {
            "function": heat.graph.function.name,
            "offset": instruction.offset,
            "text": instruction.text,
            "opcode": instruction.opcode,
            "class": instruction.form.class_.value,
            "loop_depth": _depth(heat, position),
            "executed": None if executed is None else int(executed[position]),
        }
        if any(context):
            before = instructions[max(position - context.before, 0) : position]
            after = instructions[position + 1 : position + 1 + context.after]
            for name, around in (("before", before), ("after", after)):
                match[name] = [{"offset": each.offset, "text": each.text} for each in around]
        yield match


def entry_json(kernel: Kernel, display_name: str) -> Json:
    return {
        "name": kernel.name,
        "display_name": display_name,
        "arch": kernel.arch,
        "file": kernel.file,
        "launches": [launch.id for launch in kernel.launches],
    }


def _depth(heat: Heat, position: int) -> int:
    loop = heat.graph.loop_of(position)
    return loop.depth if loop else 0


def _with_context(matches: list[int], size: int, context: Context) -> list[int]:
    positions: list[int] = []
    for at in matches:
        start = max(at - context.before, positions[-1] + 1 if positions else 0)
        positions += range(start, min(at + context.after + 1, size))
    return positions


def _highlighted(text: str, matcher: Matcher) -> list[Piece]:
    found = next((match for pattern in matcher.patterns if (match := pattern.search(text))), None)
    if not found:
        return [text]
    return [text[: found.start()], (found[0], "bold red"), text[found.end() :]]

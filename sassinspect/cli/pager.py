"""Long output goes through a pager on a terminal, and straight out anywhere else."""

import os
import shutil
from collections.abc import Iterable
from itertools import chain, islice

import click

from sassinspect.render.text.terminal import Line, Terminal

_LINES_AT_ONCE = 256


def page(lines: Iterable[Line], terminal: Terminal) -> None:
    remaining = iter(lines)
    height = shutil.get_terminal_size().lines
    first = list(islice(remaining, height))
    remaining = chain(first, remaining)
    if terminal.width is None or len(first) < height or os.environ.get("PAGER") == "":
        terminal.write(remaining)
        return
    # Keep colours, and scroll sideways rather than wrap a line through the gutter.
    os.environ.setdefault("LESS", "-RSX")
    batches = iter(lambda: list(islice(remaining, _LINES_AT_ONCE)), [])
    click.echo_via_pager(
        (terminal.render(batch) for batch in batches), color=None if terminal.styled else False
    )

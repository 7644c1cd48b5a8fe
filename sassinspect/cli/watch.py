"""`sassinspect watch`."""

from __future__ import annotations

import json
import math
import shutil
import sys
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING

import click

from sassinspect.cli.options import print_warnings

if TYPE_CHECKING:
    from sassinspect.model.activity import Snapshot

_A_DAY = 86_400


def _gpu_numbers(_context: click.Context, _option: click.Parameter, texts: Sequence[str]) -> set[int]:
    try:
        return {int(number) for text in texts for number in text.split(",")}
    except ValueError:
        raise click.BadParameter("give the numbers that nvidia-smi shows, such as 0 or 0,2") from None


@click.command("watch")
@click.option(
    "--interval",
    type=click.FloatRange(0.1, _A_DAY),
    default=1.0,
    show_default=True,
    metavar="SECONDS",
    help="The time that each reading covers.",
)
@click.option("--count", type=click.IntRange(1), metavar="N", help="Stop after N readings.")
@click.option("--gpu", multiple=True, callback=_gpu_numbers, metavar="N", help="Only this GPU.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each reading.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, as in a pipe.")
def command(interval: float, count: int | None, gpu: set[int], as_json: bool, as_csv: bool) -> None:
    """Show the tensor activity of whole GPUs, live.

    It sees every process and slows none down. It needs a GPU from Hopper on. Ctrl-C ends it.

    \b
    Example:
      sassinspect watch
      sassinspect watch --gpu 0 --interval 0.5 --count 120 --csv > activity.csv
    """
    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    if math.isnan(interval):
        raise click.BadParameter("it is not a number", param_hint="--interval")
    from sassinspect.live.watch import watch

    warnings: list[str] = []

    def warn(message: str) -> None:
        warnings.append(message)
        print_warnings([message])

    with closing(watch(gpu, interval, count, warn)) as snapshots, suppress(KeyboardInterrupt):
        if as_json:
            _print_json(snapshots, warnings)
        elif as_csv or not sys.stdout.isatty():
            _print_csv(snapshots)
        else:
            _draw(snapshots)


def _print_json(snapshots: Iterable[Snapshot], warnings: Sequence[str]) -> None:
    from sassinspect.render.json.activity import snapshot_json

    for snapshot in snapshots:
        print(json.dumps(snapshot_json(snapshot, warnings)), flush=True)


def _print_csv(snapshots: Iterable[Snapshot]) -> None:
    from sassinspect.render.text.activity import CSV_HEADER, snapshot_rows
    from sassinspect.render.text.spreadsheet import write_csv

    for number, snapshot in enumerate(snapshots):
        write_csv([*([] if number else [CSV_HEADER]), *snapshot_rows(snapshot)])
        sys.stdout.flush()


def _draw(snapshots: Iterable[Snapshot]) -> None:
    """Each picture replaces the one before, and the last one stays on the screen."""
    from sassinspect.render.text.activity import HISTORY, screen_lines
    from sassinspect.render.text.terminal import Terminal

    terminal = Terminal()
    history: deque[Snapshot] = deque(maxlen=HISTORY)
    erase = ""
    for snapshot in snapshots:
        history.append(snapshot)
        lines = screen_lines(history, shutil.get_terminal_size(), unicode=terminal.unicode)
        sys.stdout.write(erase + terminal.render(lines))
        sys.stdout.flush()
        erase = f"\x1b[{len(lines)}F\x1b[J"

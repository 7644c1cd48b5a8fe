"""Turns DOT into SVG or PNG, with the Graphviz that comes inside pygraphviz."""

import re
import sys
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Literal

from sassinspect import limits, processes, workers
from sassinspect.errors import ToolError
from sassinspect.render.styles import PALETTE

_WORKER = Path(__file__).with_name("worker.py")
_ADVICE = "draw less (-k, a lower --nodes, no --full), or write a .dot file"

_NAMES = {colour.light: colour.name for colour in PALETTE}
# Graphviz repeats each node's name in a comment and a tooltip, and does not escape entities there.
_ASIDES = re.compile(r"<!--.*?-->\n?|<title>.*?</title>\n?", re.DOTALL)
_SHAPE = re.compile(r"<(?:polygon|polyline|path|ellipse|text)\b([^<>]*?)(?=/?>)")
_PAINT = re.compile(r' (fill|stroke)="(#[0-9a-f]{6})"')


class LayoutError(ToolError):
    """Its message advises on the options of `cfg`. `cause` is for callers that have none of them."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}: {_ADVICE}")
        self.cause = cause


def render(dot: str, format_: Literal["svg", "png"], seconds: int | None = None) -> bytes:
    """An SVG is one `<svg>` element, fit for a file or a page. Several threads may call this at once."""
    seconds = seconds or limits.MAX_LAYOUT_SECONDS
    if format_ == "svg" and workers.in_worker():  # starting Python anew would take longer than most layouts
        import pygraphviz

        with workers.at_risk(seconds):
            return _with_classes(
                pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot").decode()
            ).encode()
    # -P keeps the script's folder off the import path.
    command = [sys.executable, "-P", str(_WORKER), format_, str(seconds + 5)]
    try:
        worker = processes.run(command, seconds, stdin=dot.encode())
    except TimeoutExpired:
        raise LayoutError(f"Graphviz did not finish within the limit of {seconds} s") from None
    picture, complaints = worker.stdout, worker.stderr
    if worker.returncode or not picture:
        lines = complaints.decode(errors="replace").splitlines()
        causes = [line for line in lines if line.strip() and not line.startswith("Fontconfig")]
        cause = causes[-1][:200] if causes else f"status {worker.returncode}"
        raise LayoutError(f"Graphviz failed ({cause})")
    return _with_classes(picture.decode()).encode() if format_ == "svg" else picture


def _with_classes(svg: str) -> str:
    def classed(shape: re.Match[str]) -> str:
        paints = _PAINT.findall(shape[1])
        classes = " ".join(f"{paint}-{_NAMES[value]}" for paint, value in paints if value in _NAMES)
        return f'{shape[0]} class="{classes}"' if classes else shape[0]

    svg = _ASIDES.sub("", svg)
    return _SHAPE.sub(classed, svg[svg.index("<svg") :])


def stylesheet() -> str:
    """CSS that paints the SVGs in a page from the variables `--<name>`, one for each of `PALETTE`."""
    return "".join(
        f"svg .{paint}-{colour.name}{{{paint}:var(--{colour.name},{colour.light})}}"
        for colour in PALETTE
        for paint in ("fill", "stroke")
    )

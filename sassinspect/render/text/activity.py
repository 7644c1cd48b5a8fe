"""A GPU's activity as bars with a short history, as JSON lines and as CSV."""

import os
from collections.abc import Iterator, Sequence

from sassinspect.model.activity import PIPES, Activity, Process, Snapshot
from sassinspect.phrases import listed
from sassinspect.render.text.terminal import Line, Piece, printable, table, text_of

HISTORY = 60  # snapshots

_LABELS = {
    "sm": "SMs busy",
    "tensor": "tensor",
    "hmma": "  HMMA fp16 bf16 tf32 fp8",
    "imma": "  IMMA int8",
    "dmma": "  DMMA fp64",
    "fp16": "scalar fp16",
    "fp32": "scalar fp32",
    "fp64": "scalar fp64",
}
_STYLES = {"sm": "", "tensor": "bold green"} | dict.fromkeys(("hmma", "imma", "dmma"), "green")
_BAR = 20
_LEVELS, _ASCII_LEVELS = "▁▂▃▄▅▆▇█", ".:-=+*%#"
_IDLE = 0.05  # percent; what rounds to 0.0
_ROWS_FOR_A_GPU = len(PIPES) + 3


def screen_lines(history: Sequence[Snapshot], size: os.terminal_size, *, unicode: bool) -> list[Line]:
    """The last snapshot with those before it. It always fits, so that it can be drawn over."""
    levels = _LEVELS if unicode else _ASCII_LEVELS
    pasts = list(zip(*(snapshot.gpus for snapshot in history), strict=True))
    if len(pasts) * _ROWS_FOR_A_GPU <= size.lines:
        lines = [line for past in pasts for line in ([], *_panel(past, size.columns, levels))][1:]
    else:
        lines = list(_overview(pasts, levels))
    return [_clipped(line, size.columns - 1) for line in lines[: max(size.lines - 1, 1)]]


def _panel(past: Sequence[Activity], width: int, levels: str) -> Iterator[Line]:
    now = past[-1]
    yield [(f"GPU {now.number}", "bold"), f"  {now.name}"]
    label_width = max(map(len, _LABELS.values()))
    room = width - label_width - _BAR - len(" 100.0%    ") - 1
    for pipe in PIPES:
        value = now.percent[pipe]
        style = _STYLES.get(pipe, "cyan")
        filled = 0 if value is None or value < _IDLE else min(max(round(value / 100 * _BAR), 1), _BAR)
        yield [
            f"{_LABELS[pipe]:{label_width}} {_percent(value):>6}  ",
            ("█" * filled, style),
            ("░" * (_BAR - filled), "dim"),
            "  ",
            (_sparkline(past[-room:] if room > 0 else (), pipe, levels), style),
        ]
    yield [("processes  ", "dim"), _processes(now.processes)]


def _overview(pasts: Sequence[Sequence[Activity]], levels: str) -> Iterator[Line]:
    """One row for each GPU, where there is no room for more."""
    rows: list[Sequence[Piece]] = [[(name, "bold") for name in ("gpu", *PIPES, "history", "processes")]]
    for past in pasts:
        now = past[-1]
        history = (_sparkline(past[-10:], "tensor", levels), "green")
        cells = (_percent(now.percent[pipe]) for pipe in PIPES)
        rows.append([str(now.number), *(f"{cell:>6}" for cell in cells), history, _processes(now.processes)])
    return table(rows, ">" * (len(PIPES) + 1) + "<<", gap=1)


def _sparkline(past: Sequence[Activity], pipe: str, levels: str) -> str:
    values = (activity.percent[pipe] for activity in past)
    return "".join(
        "?" if value is None else " " if value < _IDLE else levels[min(int(value / 100 * len(levels)), 7)]
        for value in values
    )


def _percent(value: float | None) -> str:
    return "?" if value is None else f"{value:.1f}%"


def _processes(processes: Sequence[Process] | None) -> str:
    if processes is None:
        return "not listed by the driver"
    return listed(map(_process, processes), 4) or "none visible"


def _process(process: Process) -> str:
    memory = f", {process.memory_bytes / 2**30:.1f} GiB" if process.memory_bytes else ""
    return f"{os.path.basename(process.name or '?')} ({process.pid}{memory})"


def _clipped(line: Line, room: int) -> Line:
    pieces: list[Piece] = []
    for piece in line:
        text = printable(text_of(piece))[: max(room, 0)]
        pieces.append(text if isinstance(piece, str) else (text, piece[1]))
        room -= len(text)
    return pieces


def rounded(activity: Activity) -> dict[str, float | None]:
    return {pipe: None if value is None else round(value, 1) for pipe, value in activity.percent.items()}


def timestamp(snapshot: Snapshot) -> str:
    return snapshot.time.isoformat(timespec="milliseconds")


CSV_HEADER = ("time", "gpu", "name", *PIPES, "pids")


def snapshot_rows(snapshot: Snapshot) -> Iterator[Sequence[object]]:
    for gpu in snapshot.gpus:
        percent = rounded(gpu)
        pids = " ".join(str(process.pid) for process in gpu.processes or ())
        yield timestamp(snapshot), gpu.number, gpu.name, *(percent[pipe] for pipe in PIPES), pids

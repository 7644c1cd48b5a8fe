"""Writes styled lines to a terminal, and the same lines as plain text to a pipe.

Text is never parsed as markup, and control characters in it are spelled out, so a kernel's name stays text.
"""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TextIO

#: Text, or text with a rich style such as "bold green".
Piece = str | tuple[str, str]
Line = Sequence[Piece]

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Each stand-in is one column wide, so that tables stay aligned.
_ASCII = str.maketrans("…×·–→│─┌┐└┘├┤┬┴┼╭╮╰╯▶◀▲▼█░•", "~x.->|-+++++++++++++><^v#.*")
_CODE, _JOINER = re.compile(r"`[^`]{1,100}`"), "\0"  # no printable text has that character
_LINES_AT_ONCE = 512
_WIDEST_PROSE = 110


def printable(text: str) -> str:
    return text if text.isprintable() else _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def text_of(piece: Piece) -> str:
    return piece if isinstance(piece, str) else piece[0]


class Terminal:
    """`width` is None in a pipe, where nothing is shortened or wrapped."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self.stream = stream or sys.stdout
        interactive = self.stream.isatty()
        self.width = shutil.get_terminal_size().columns if interactive else None
        self.styled = (interactive or bool(os.environ.get("FORCE_COLOR"))) and not os.environ.get("NO_COLOR")
        self.unicode = (self.stream.encoding or "utf-8").lower().startswith("utf")
        # Python writes UTF-8 in the C locale too, which the terminal or the pager may then garble.
        if interactive and sys.flags.utf8_mode and "PYTHONIOENCODING" not in os.environ:
            self.unicode = (os.environ.get("LC_ALL") or os.environ.get("LANG")) not in ("C", "POSIX")

    def write(self, lines: Iterable[Line]) -> None:
        remaining = iter(lines)
        while batch := list(islice(remaining, _LINES_AT_ONCE)):
            self.stream.write(self.render(batch))
            self.stream.flush()

    def render(self, lines: Iterable[Line]) -> str:
        if self.styled:
            text = self._with_styles(lines)
        else:
            text = "".join(printable("".join(map(text_of, line))).rstrip() + "\n" for line in lines)
        return text if self.unicode else text.translate(_ASCII).encode("ascii", "backslashreplace").decode()

    def prose(
        self, text: str, indent: int = 0, style: str = "", prefix: Piece = "", tag: str = ""
    ) -> Iterator[Line]:
        """A paragraph, wrapped to the terminal. `prefix` opens its first line, and a dim `tag` ends it.

        Neither a word nor a line of code in backticks is ever split, since it may be there to copy.
        """
        hang = len(text_of(prefix))
        rows = [f"{text} {tag}" if tag else text]
        if self.width:
            room = max(min(self.width, _WIDEST_PROSE) - indent - hang, 20)
            joined = _CODE.sub(lambda code: code[0].replace(" ", _JOINER), printable(rows[0]))
            rows = textwrap.wrap(joined, room, break_long_words=False, break_on_hyphens=False)
            rows = [row.replace(_JOINER, " ") for row in rows]
        for number, row in enumerate(rows, 1):
            end = tag if number == len(rows) and row.endswith(tag) else ""
            start = prefix if number == 1 else " " * hang
            yield [" " * indent, start, (row.removesuffix(end), style), (end, "dim")]

    def beside(self, cells: Line, text: str, style: str = "", tag: str = "") -> Iterator[Line]:
        """A row whose last column is `text`. What does not fit goes on below, in that column."""
        indent = sum(len(text_of(cell)) for cell in cells)
        for number, (margin, *pieces) in enumerate(self.prose(text, indent, style, tag=tag)):
            yield [margin, *pieces] if number else [*cells, *pieces]

    def _with_styles(self, lines: Iterable[Line]) -> str:
        from rich.console import Console
        from rich.segment import Segment, Segments
        from rich.style import Style

        segments = []
        for line in lines:
            for piece in line:
                text, style = (piece, "") if isinstance(piece, str) else piece
                segments.append(Segment(printable(text), Style.parse(style) if style else None))
            segments.append(Segment.line())
        console = Console(file=self.stream, force_terminal=True)
        with console.capture() as captured:
            console.print(Segments(segments), crop=False, end="")
        return captured.get()


def table(rows: Sequence[Sequence[Piece]], align: str, gap: int = 2) -> Iterator[Line]:
    """Rows in columns. `align` has "<" or ">" for each. The last column is not padded on its right."""
    widths = [max(len(text_of(row[column])) for row in rows) for column in range(len(align))]
    last = len(align) - 1
    for row in rows:
        line: list[Piece] = []
        for column, cell in enumerate(row):
            fill = " " * (widths[column] - len(text_of(cell)))
            if align[column] == ">":
                line += (fill, cell)
            else:
                line += (cell, fill) if column < last else (cell,)
            if column < last:
                line.append(" " * gap)
        yield line

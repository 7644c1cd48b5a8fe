"""The branch arrows in a listing's gutter."""

from collections.abc import Iterable

_CORNERS = {  # by whether the lane goes on upwards and downwards
    (False, True): "╭",
    (True, False): "╰",
    (True, True): "├",
    (False, False): "─",
}


class Arrows:
    """Rows are numbered from 0. All jumps to one row share a lane, and the shortest get the inner lanes.

    A jump that finds no lane, or whose other end is not shown, has only its direction marked.
    """

    def __init__(self, rows: int, jumps: Iterable[tuple[int, int]], most_lanes: int) -> None:
        self._targets: set[int] = set()
        self._loose: dict[int, str] = {}
        # For each lane and row: whether the lane goes on from that row to the next.
        self._lanes: list[bytearray] = []
        self._ends: list[set[int]] = []
        sources: dict[int, list[int]] = {}
        for source, target in jumps:
            if 0 <= target < rows:
                sources.setdefault(target, []).append(source)
            else:
                self._loose[source] = "▲" if target < 0 else "▼"
        groups = [[target, *found] for target, found in sources.items()]
        for target, *found in sorted(groups, key=lambda ends: max(ends) - min(ends)):
            self._targets.add(target)
            if not self._place([target, *found], rows, most_lanes):
                self._loose.update({source: "▲" if target <= source else "▼" for source in found})
        self.width = len(self._lanes) + 1 if sources or self._loose else 0

    def _place(self, ends: list[int], rows: int, most_lanes: int) -> bool:
        top, bottom = min(ends), max(ends)
        for number in range(most_lanes):
            if number == len(self._lanes):
                self._lanes.append(bytearray(rows))
                self._ends.append(set())
            lane = self._lanes[number]
            if lane.find(1, max(top - 1, 0), bottom + 1) < 0:
                lane[top:bottom] = b"\1" * (bottom - top)
                self._ends[number].update(ends)
                return True
        return False

    def at(self, row: int) -> str:
        if not self.width:
            return ""
        cells = []
        joined = False
        for lane, ends in zip(reversed(self._lanes), reversed(self._ends), strict=True):
            if row in ends:
                cells.append("┼" if joined else _CORNERS[bool(row and lane[row - 1]), bool(lane[row])])
                joined = True
            else:
                cells.append("│" if lane[row] else "─" if joined else " ")
        tip = "▶" if row in self._targets else self._loose.get(row) or ("─" if joined else " ")
        return "".join(cells) + tip

    def above(self, row: int) -> str:
        """The gutter for a line of text between this row and the one before."""
        return "".join("│" if row and lane[row - 1] else " " for lane in reversed(self._lanes)).ljust(
            self.width
        )

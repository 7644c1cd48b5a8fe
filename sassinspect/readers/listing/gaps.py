"""Notices instructions that a listing lacks, as after `grep` or `head`."""

from dataclasses import dataclass

from sassinspect.isa.nvidia.arch import FIRST_WIDE, WORD_BYTES, sm_number
from sassinspect.isa.nvidia.branches import Target, branch_in
from sassinspect.model.arch import Arch
from sassinspect.model.code import Body
from sassinspect.readers.listing.lines import is_local

_NARROW_BYTES = 8


@dataclass(slots=True)
class Offsets:
    """Follows the offsets of one function's lines, where they have any."""

    first: int | None = None
    has_gap: bool = False
    _latest: int | None = None
    _since: int = 0  # instructions from the latest offset on

    def add(self, first: int | None, last: int | None, count: int, arch: Arch | None) -> None:
        """Take in `count` lines. Their ends are enough to check them, which keeps long runs cheap."""
        if first is not None:
            self._arrive(first, arch)
        self._since += count - 1
        if last is not None:
            self._arrive(last, arch)
        self._since += 1

    def _arrive(self, offset: int, arch: Arch | None) -> None:
        if self._latest is None:
            self.first = offset - self._since * WORD_BYTES
        elif not _lie_apart(self._latest, offset, self._since, arch):
            self.has_gap = True
        self._latest, self._since = offset, 0

    @property
    def starts_late(self) -> bool:
        return self.first is not None and self.first > _NARROW_BYTES


def _lie_apart(start: int, end: int, instructions: int, arch: Arch | None) -> bool:
    number = sm_number(arch)
    if (number or FIRST_WIDE) >= FIRST_WIDE and end - start == instructions * WORD_BYTES:
        return True
    if (number or 0) >= FIRST_WIDE:
        return False
    # A control word leads each bundle, though old toolkits leave it out of the padding.
    bundle_bytes = 64 if number and number < 50 else 32
    words = (end - start) // _NARROW_BYTES
    return words - (end // bundle_bytes - start // bundle_bytes) <= instructions <= words


def branches_past_end(body: Body) -> bool:
    texts = body.texts or ()
    branches = [line for _, text in texts if (line := branch_in(text)).target is Target.RELATIVE]
    labels = {line.symbol for line in branches if line.symbol and is_local(line.symbol)}
    return not labels <= body.labels.keys() or any((line.offset or 0) > texts[-1][0] for line in branches)

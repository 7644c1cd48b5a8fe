"""The name of an architecture."""

import re

_TYPED = re.compile(r"(?:sm_?|compute_)?(\d+)\.?(\d[af]?)")


class Arch(str):
    """A target such as "sm_90a" or "gfx942". Those of one vendor sort oldest first."""

    __slots__ = ()

    @classmethod
    def typed(cls, text: str | int | None) -> "Arch | None":
        """The architecture that a user means, who may also write "90", "9.0" and "SM90"."""
        if text is None:
            return None
        number = _TYPED.fullmatch(name := str(text).lower())
        return cls(f"sm_{number[1]}{number[2]}" if number else name)

    @property
    def gpu(self) -> "Arch":
        """sm_90a is a target for the same GPU as sm_90. The letter of gfx90a is a digit."""
        return Arch(self.rstrip("af")) if self.startswith("sm_") else self

    def includes(self, other: "Arch | None") -> bool:
        """Asking for sm_90 gives sm_90a too, but asking for sm_90a does not give sm_90."""
        return other is not None and self in (other, other.gpu)

    def __lt__(self, other: str) -> bool:
        return (self[:2], len(self.gpu), str(self)) < (other[:2], len(Arch(other).gpu), str(other))

    def __gt__(self, other: str) -> bool:
        return Arch(other) < self

    def __le__(self, other: str) -> bool:
        return not self > other

    def __ge__(self, other: str) -> bool:
        return not self < other

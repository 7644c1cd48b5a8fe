"""How much arithmetic was done, and how well that is known."""

from collections.abc import Mapping
from typing import NamedTuple

from sassinspect.model.instruction import Matrix


class Multiply(NamedTuple):
    """What one matrix instruction multiplies. None where the bits of its descriptor are not known."""

    m: int | None
    n: int | None
    k: int | None  # a sparse instruction has its full K
    input_type: str | None
    accumulator_type: str | None
    sparse: bool | None
    operations: int | None  # of one warp-level execution

    @classmethod
    def of(cls, matrix: Matrix) -> "Multiply":
        m, n, k = (size or None for size in matrix.shape or (0, 0, 0))
        sparse = matrix.sparse if k or matrix.sparse else None
        return cls(m, n, k, matrix.input_type, matrix.accumulator_type, sparse, matrix.operations)

    @property
    def shape(self) -> tuple[int, int, int] | None:
        return (self.m, self.n, self.k) if self.m and self.n and self.k else None

    @property
    def sizes(self) -> str:
        """As in "128×256×16" and "128×256×?". Empty where neither M nor N is known."""
        return "×".join(str(size or "?") for size in self[:3]) if self.m or self.n else ""

    def __str__(self) -> str:
        """As in "128×256×16 bf16". Empty without the sizes."""
        return self.sizes and " ".join(
            filter(None, (self.sizes, self.input_type, "sparse" if self.sparse else None))
        )


class Work(NamedTuple):
    """A kind of matrix work, as far as its rate depends on it. None may be any."""

    opcode: str | None
    input_type: str
    accumulator: str | None
    sparse: bool | None


class Operations(NamedTuple):
    """Adds and multiplies by number type, on the matrix units or off them. A multiply-add is two."""

    by_type: Mapping[str, int] | None = None  # all above zero: {} is none, None is unknown
    method: str | None = None  # "per-instruction counts"
    at_most: frozenset[str] = frozenset()  # types whose figure is an upper bound
    unmeasured: frozenset[str] = frozenset()  # types with work that the figures may leave out
    notes: tuple[str, ...] = ()  # sentences
    collect: tuple[str, ...] = ()  # the metrics that would measure what is left out
    estimated: bool = False  # worked back from a rate
    confirmed_by: str | None = None  # a second method that gave the same figures
    #: The matrix operations again, each part under the kinds that it may be of. Empty where types are all.
    by_work: Mapping[frozenset[Work], int] = {}

    @property
    def total(self) -> int | None:
        return None if self.by_type is None else sum(self.by_type.values())

    @property
    def is_exact(self) -> bool:
        return self.by_type is not None and not (self.at_most or self.unmeasured or self.estimated)

    def noting(self, *notes: str) -> "Operations":
        return self._replace(notes=(*self.notes, *notes))

"""What a network's layer has to compute, by its shapes alone."""

from enum import StrEnum
from typing import NamedTuple

from sassinspect.model.instruction import bits_of


class Family(StrEnum):
    """The kinds of layer that multiply matrices. Frameworks have a switch for each."""

    MATMUL = "matmul"
    CONVOLUTION = "convolution"
    ATTENTION = "attention"
    RECURRENT = "recurrent"


class Problem(NamedTuple):
    """The products of one run of a layer. None is not known."""

    family: Family
    shape: tuple[int, int, int] | None = None  # M, N and K of one product; a convolution's as a GEMM
    number_type: str | None = None
    flops: int | None = None  # a multiply and an add are two
    least_flops: int = 0  # that it takes even with Winograd's trick, or a causal mask
    elements: int | None = None  # in its operands and results
    widths: tuple[int, ...] = ()  # those of M, N and K that are known to be the length of rows in memory
    is_depthwise: bool = False

    @property
    def is_matrix_vector(self) -> bool:
        if self.family is Family.ATTENTION or self.is_depthwise:
            return False
        return self.shape is not None and 1 in self.shape[:2]

    def bytes(self, number_type: str | None = None) -> int | None:
        """The size of its operands and results, in its own type or else in this one."""
        name = self.number_type or number_type
        return self.elements * bits_of(name) // 8 if name and self.elements else None

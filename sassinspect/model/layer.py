"""The layers of a network, and what each has to compute by its shapes alone."""

from enum import StrEnum
from typing import NamedTuple

from sassinspect.model.arch import Arch
from sassinspect.model.instruction import NUMBER_TYPES, bits_of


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
        return self.elements * bits_of(name) // 8 if name in NUMBER_TYPES and name and self.elements else None


class Step(NamedTuple):
    """A layer of a compiled network, as the engine runs it. The copies of an unrolled loop are one step."""

    name: str  # as the network's author gave it, where that can be told
    operation: str | None = None  # "MatMul", "Convolution", "Reformat"
    problem: Problem | None = None  # None if it multiplies no matrices
    number_type: str | None = None
    inputs: tuple[tuple[int | None, ...], ...] | None = None  # None within is a size that is set at run time
    kernels: tuple[str, ...] = ()  # the symbols or the tactics' names
    library: str | None = None  # that has its code, which the file then lacks: "cuBLAS", "cuDNN", "TensorRT"
    region: str | None = None  # the top-level layer that it is part of, such as a ForeignNode
    runs: int = 1  # how often the graph holds it
    duration_ns: float | None = None  # in one inference, by TensorRT's own profile


class Network(NamedTuple):
    """The layers of a TensorRT engine, in the order in which they run."""

    steps: tuple[Step, ...]
    arch: Arch | None = None  # that it was built for
    allows_tf32: bool | None = None
    unknown: tuple[
        tuple[str, int], ...
    ] = ()  # the operations in its graph that are not understood, with counts

"""Small kernels written as text, with counts, for the tests of heat, listings and pictures."""

import numpy as np

from sassinspect.analysis.cfg.graph import graphs_of
from sassinspect.analysis.function import analysis_of
from sassinspect.model.code import Body, Function
from sassinspect.model.launch import InstructionCounts


def analysis_from(texts, name="kernel", sources=None, **columns):
    """Instructions lie 0x10 apart. `columns` are `executed`, `threads` and `samples`."""
    body = Body(texts=[(16 * at, text) for at, text in enumerate(texts)], source_lines=lambda: sources or {})
    function = Function(name, "sm_90", None, lambda: body)
    counts = InstructionCounts(**{key: np.array(values) for key, values in columns.items()})
    return analysis_of(graphs_of([function])[function], counts)


def nest(depth):
    """Loops inside each other, around one matrix instruction."""
    latches = [f"@P0 BRA {16 * level:#x}" for level in reversed(range(depth))]
    return [*["FADD R0, R0, R1"] * depth, "HMMA.16816.F32 R4, R8, R12, R4", *latches, "EXIT"]

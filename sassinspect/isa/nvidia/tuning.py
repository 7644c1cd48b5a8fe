"""Nsight Compute's stall reasons, the instructions that wait, and advice on feeding tensor cores."""

from functools import cache

from sassinspect.isa.nvidia.arch import sm_number
from sassinspect.model.instruction import Awaited
from sassinspect.model.tuning import Stall, Step, Tuning

_FIRST_WITH_CP_ASYNC = 80
_FIRST_WITH_TMA = 90

_STALLS = {
    "long_scoreboard": Stall(Awaited.GLOBAL_LOAD, "a global-memory access or a fence"),
    "short_scoreboard": Stall(Awaited.SHARED_LOAD, "data from shared memory, or a slow instruction"),
    "barrier": Stall(Awaited.BLOCK, "the block's other warps"),
    "gmma": Stall(Awaited.MATRIX, "a matrix instruction to finish"),
    "warpgroup_arrive": Stall(Awaited.BLOCK, "the warpgroup's other warps"),
    "math_pipe_throttle": Stall(Awaited.OTHER_PIPE, "a busy arithmetic pipe"),
    "lg_throttle": Stall(Awaited.GLOBAL_QUEUE, "room in the queue of global and local accesses"),
    "tex_throttle": Stall(Awaited.GLOBAL_QUEUE, "room in the queue of texture accesses"),
    "mio_throttle": Stall(Awaited.SHARED_QUEUE, "room in the queue of shared-memory accesses"),
    "imc_miss": Stall(Awaited.COLD_CACHE, "instructions or constants that are not in the cache"),
    "no_instructions": Stall(Awaited.COLD_CACHE, "instructions or constants that are not in the cache"),
    "membar": Stall(Awaited.STORE, "a memory fence"),
    "drain": Stall(Awaited.STORE, "its last stores to finish"),
    "sleeping": Stall(Awaited.OTHER, "a sleep to end"),
}
_NAMES = {"UTMALDG": "TMA", "UBLKCP": "TMA", "LDGSTS": "cp.async", "LDSM": "ldmatrix"}

_ADVICE = {
    Step.MORE_BLOCKS: "Give it more blocks: use smaller tiles, split K, or batch several products into one "
    "launch. A library has chosen its tiles already, so there only a larger problem helps.",
    Step.ALIGN: "Align the operands, so that a thread can load 16 bytes at once. For a library, pad each "
    "dimension to a multiple of 16 bytes (8 of fp16, 16 of int8). In your own kernel, copy the tiles to "
    "shared memory as uint4.",
    Step.MATRIX_LOADS: "Load whole fragments with ldmatrix or load_matrix_sync, which can transpose too.",
    Step.CONVERT_ONCE: "Store the operands in the type that is multiplied, or convert them once before this "
    "kernel. If they are narrow to save bandwidth, use each converted value for more products.",
    Step.FREE_REGISTERS: "Allow more registers (__launch_bounds__, -maxrregcount) or shrink the warp's tile. "
    "An array that is indexed at run time also lives on the stack: unroll the loops over it.",
    Step.LARGER_TILE: "Give each warp a larger tile, so that each load and address serves more products.",
    Step.PREFETCH: "Fetch the next tile into registers while this one is multiplied.",
    Step.MORE_STAGES: "Start each copy earlier: if shared memory has room for another buffer, keep more "
    "tiles in flight. A larger tile also needs fewer bytes for each product.",
    Step.OVERLAP: "Keep a multiply in flight: issue the next tile's before waiting for the last one's "
    "(wgmma.wait_group 1), or let two warpgroups take turns. If it does that already, use a larger N in "
    "each wgmma.",
    Step.FEWER_BARRIERS: "Do more between barriers: take a deeper slice of K in each pass, and use two "
    "buffers so that one barrier is enough.",
    Step.SHARED_LAYOUT: "Pad or swizzle the rows in shared memory if they have bank conflicts (Nsight "
    "Compute's source page shows them), and give each warp a larger tile, so that it loads less.",
    Step.FASTER_MATRIX: "Move from mma.sync or wmma to wgmma, which needs no ldmatrix and runs while the "
    "next tile is copied; on Hopper the older ones reach two thirds of its rate at best. Take an N of 256 "
    "and swizzled rows of 128 bytes, or let CUTLASS 3 or Triton write it. To stay with mma.sync, look "
    "for bank conflicts on Nsight Compute's source page.",
    Step.EPILOGUE: "Write the result in the narrowest type that will do, 16 bytes a thread, and fuse what "
    "reads it into this kernel. With a short K there is little to hide the stores behind.",
    Step.PROLOGUE: "Give each block more to do after it starts: a longer K, or several tiles in turn, with "
    "the next one's loads under way.",
}


@cache
def tuning(arch: str | None) -> Tuning:
    number = sm_number(arch) or 0
    advice = dict(_ADVICE)
    if number >= _FIRST_WITH_CP_ASYNC:
        ways = "cp.async (__pipeline_memcpy_async)" + (" or TMA" if number >= _FIRST_WITH_TMA else "")
        advice[Step.PREFETCH] = (
            f"Copy the next tile with {ways} into a second buffer in shared memory while this one is "
            "multiplied, so that no register waits for it."
        )
    asynchronous = number >= _FIRST_WITH_CP_ASYNC
    return Tuning(_STALLS, _NAMES, advice, asynchronous, "SM")

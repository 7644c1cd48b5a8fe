"""The launches of reports/owned_kernels.ncu-rep: Triton's GEMM of benchmarks/fixes, and kernels of reuse.cu.

Run it beside copies of those files, under the ncu command of record_tuning.sh with --nvtx,
--profile-from-start off and --import-source no.
"""

from functools import partial
from pathlib import Path

import cupy
import torch
from triton_gemm import gemm

module = cupy.RawModule(code=Path("reuse.cu").read_text())
a, b, c = (cupy.ones(1 << 28, "f") for _ in range(3))


def cuda(name, grid, block, *sizes):
    return partial(module.get_function(name), grid, block, (a, b, c, *map(cupy.int32, sizes)))


fp32 = partial(gemm, (2048, 2048, 2048), operands=torch.float, result=torch.float)
steps = {
    "good": gemm(tile=(128, 256, 64), num_warps=8),
    "small blocks": gemm(tile=(32, 32, 32)),
    "one stage": gemm(num_stages=1),
    "ieee": fp32((64, 64, 32), precision="ieee"),
    "tf32": fp32((128, 128, 32), num_warps=8),
    "streaming": cuda("vector_warp_for_each_row", (2048,), (256,), 16384, 1, 4096),
    "one column": cuda("matrix_warp_for_each_result", (1, 16384), (32,), 16384, 1, 4096),
    "naive": cuda("matrix_naive", (32, 128), (32, 8), 1024, 1024, 1024),
    "depthwise": cuda("vector_depthwise", (8, 32, 256), (32, 8), 256, 256, 7),
}
for step in steps.values():
    step()
torch.cuda.profiler.start()
for name, step in steps.items():
    with torch.cuda.nvtx.range(name):
        step()
torch.cuda.synchronize()

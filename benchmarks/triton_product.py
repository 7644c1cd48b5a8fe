"""A matrix product in Triton, for workloads.py."""

import torch
import triton
import triton.language as tl


@triton.jit
def product(a, c, size, PRECISION: tl.constexpr):
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    columns = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, size, 32):
        k = start + tl.arange(0, 32)
        left, right = tl.load(a + rows * size + k[None, :]), tl.load(a + k[:, None] * size + columns)
        total = tl.dot(left, right, total, input_precision=PRECISION)
    tl.store(c + rows * size + columns, total)


def multiply(a, precision):
    c = torch.empty_like(a)
    product[(len(a) // 64,) * 2](a, c, len(a), precision)
    return c

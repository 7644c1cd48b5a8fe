"""Triton's own kernels, compiled and run on a GPU."""

import re

import pytest

import sassinspect
from tests.commands import run

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SIZE = 256


@triton.jit
def matmul(a, b, out, size, precision: tl.constexpr):
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)
    columns = tl.program_id(1) * 64 + tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, size, 32):
        inner = start + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * size + inner[None, :])
        right = tl.load(b + inner[:, None] * size + columns[None, :])
        total = tl.dot(left, right, total, input_precision=precision)
    tl.store(out + rows[:, None] * size + columns[None, :], total)


def launched(precision):
    """The compiled kernel, and its largest error against an fp64 product."""
    torch.manual_seed(0)
    a, b, out = torch.randn(3, SIZE, SIZE, device="cuda")
    compiled = matmul[SIZE // 64, SIZE // 64](a, b, out, SIZE, precision)
    return compiled, (out - a.double() @ b.double()).abs().max().item()


def test_tf32_runs_on_tensor_cores():
    compiled, error = launched("tf32")
    assert 1e-3 < error < 1, "a 10-bit mantissa shows in the result"
    sassinspect.assert_kernels(compiled, require=["tensor", "MMA.*TF32"], in_loop=True)
    (kernel,) = sassinspect.load(compiled).kernels
    assert (kernel.name, kernel.verdict, kernel.registers) == ("matmul", "present", compiled.n_regs)
    assert sum(kernel.matrix_opcodes.values()) == len(re.findall(r"\bHG?MMA\.", compiled.asm["sass"]))


def test_ieee_does_not():
    compiled, error = launched("ieee")
    assert error < 1e-3
    assert not re.search(r"\bHG?MMA\.", compiled.asm["sass"])
    with pytest.raises(AssertionError, match=r"FFMA.*\[fma-product\]"):
        sassinspect.assert_kernels(compiled, require="tensor")


def test_diff_of_the_two(tmp_path):
    paths = [tmp_path / f"{precision}.cubin" for precision in ("tf32", "ieee")]
    for path in paths:
        path.write_bytes(launched(path.stem)[0].asm["cubin"])
    assert run("diff", *paths).stdout.startswith("1 kernel lost the use of tensor cores.")


def test_a_kernel_that_is_not_compiled_yet():
    with pytest.raises(TypeError, match="launch it or warm it up"):
        sassinspect.load(matmul)

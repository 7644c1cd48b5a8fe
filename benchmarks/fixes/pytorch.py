"""The fixes that the owner of a PyTorch model can make. Each gives the step before it and after it."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import linear, scaled_dot_product_attention

Step = Callable[[], object]
Trial = tuple[str, str, Step, Step]  # the fix's code, what is changed, and the two steps

noise = partial(torch.randn, device="cuda")
backends = torch.backends


def training(model: nn.Module, x: torch.Tensor, autocast: bool = False) -> Step:
    model = model.to("cuda", x.dtype)

    def step() -> None:
        with torch.autocast("cuda", torch.bfloat16) if autocast else nullcontext():
            y = model(x)
        y = y[0] if isinstance(y, tuple) else y
        y.backward(y.detach())

    return step


def switched(step: Step, *on: object) -> Step:
    """The step with TF32 allowed by these switches alone."""

    def run() -> None:
        for switch in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn):
            switch.fp32_precision = "tf32" if switch in on else "ieee"
        step()

    return run


def mlp(width: int = 4096) -> nn.Module:
    return nn.Sequential(nn.Linear(1024, width), nn.GELU(), nn.Linear(width, 1024))


def convnet() -> nn.Module:
    return nn.Sequential(*(part for _ in range(3) for part in (nn.Conv2d(128, 128, 3, padding=1), nn.ReLU())))


def precision() -> Iterator[Trial]:
    x = noise(32768, 1024)  # enough that the time is the GPU's, not Python's
    dense = training(mlp(), x)
    convolutions = training(convnet(), noise(32, 128, 56, 56))
    recurrent = training(nn.LSTM(1024, 1024), noise(32, 256, 1024))
    for what, step, switch in (
        ("MLP, cuda.matmul", dense, backends.cuda.matmul),
        ("convolutions, cudnn.conv", convolutions, backends.cudnn.conv),
        ("convolutions, cuda.matmul (the wrong switch)", convolutions, backends.cuda.matmul),
        ("LSTM, cudnn.rnn", recurrent, backends.cudnn.rnn),
    ):
        yield "allow-tf32", what, switched(step), switched(step, switch)
    yield "set-precision", "MLP, fp32 to autocast", switched(dense), training(mlp(), x, True)


def shapes() -> Iterator[Trial]:
    x = noise(4096, 768, dtype=torch.bfloat16, requires_grad=True)
    heads = (training(nn.Linear(768, size, bias=False), x) for size in (50257, 50304))
    yield "pad-dimensions", "vocabulary, 50257 to 50304", *heads
    x = noise(65536, 1024, dtype=torch.half)
    yield "pad-dimensions", "MLP width, 2730 to 2736", *(training(mlp(width), x) for width in (2730, 2736))


def layouts() -> Iterator[Trial]:
    def depthwise(taps: int, stride: int) -> nn.Module:
        return nn.Conv2d(96, 96, taps, stride, taps // 2, groups=96, bias=False)

    def steps(model: Callable[[], nn.Module], x: torch.Tensor) -> tuple[Step, Step]:
        last = {"memory_format": torch.channels_last if x.dim() == 4 else torch.channels_last_3d}
        other = x.detach().to(**last).requires_grad_(x.requires_grad)
        return training(model(), x), training(model().to(**last), other)

    yield "channels-last", "fp16 convolutions", *steps(convnet, noise(32, 128, 56, 56, dtype=torch.half))
    volumes = noise(8, 64, 32, 56, 56, dtype=torch.half, requires_grad=True)
    yield "channels-last", "fp16 Conv3d", *steps(partial(nn.Conv3d, 64, 64, 3, padding=1), volumes)
    for name, dtype in (("fp16", torch.half), ("bf16", torch.bfloat16), ("fp32", torch.float)):
        for taps, stride in ((3, 2), (7, 1)):
            x = noise(128, 96, 56, 56, dtype=dtype, requires_grad=True)
            what = f"{name} depthwise {taps}×{taps}, stride {stride}"
            yield "channels-last", what, *steps(partial(depthwise, taps, stride), x)


def vectors() -> Iterator[Trial]:
    weights, x = noise(16384, 4096), noise(16, 4096)
    narrow, y = weights.bfloat16(), x.bfloat16()
    yield (
        "batch-or-quantize",
        "16 vectors, one by one to a batch",
        lambda: [linear(row, narrow) for row in y.split(1)],
        lambda: linear(y, narrow),
    )
    in_bf16 = partial(linear, y[:1], narrow)
    yield "batch-or-quantize", "weights, fp32 to bf16", partial(linear, x[:1], weights), in_bf16
    fp8, one = torch.float8_e4m3fn, torch.ones((), device="cuda")
    in_fp8 = partial(torch._scaled_mm, x[:1].to(fp8), weights.to(fp8).T, one, one, out_dtype=torch.bfloat16)
    yield "batch-or-quantize", "weights, bf16 to fp8", in_bf16, in_fp8


def attention() -> Iterator[Trial]:
    def step(backend: SDPBackend, q: torch.Tensor) -> None:
        with sdpa_kernel(backend):
            y = scaled_dot_product_attention(q, q, q, is_causal=True)
        y.backward(y.detach())

    for length, width in ((1024, 64), (4096, 128)):
        q = noise(8, 16, length, width, dtype=torch.bfloat16, requires_grad=True)
        steps = (partial(step, each, q) for each in (SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION))
        yield "attention-backend", f"{length} tokens, heads of {width}, flash to cuDNN", *steps


def trials() -> Iterator[Trial]:
    for group in (precision, shapes, layouts, vectors, attention):
        yield from group()

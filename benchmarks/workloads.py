"""Programs for tracing.py, which need a GPU: python workloads.py NAME

Each warms up, runs one step between cudaProfilerStart and cudaProfilerStop, and prints a checksum of its
result.
"""

import ctypes
import sys


def eager():
    """A training step of GPT-2 with one layer."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config(n_layer=1, use_cache=False)).train()
    optimizer = torch.optim.AdamW(model.parameters(), 0.0)
    tokens = torch.randint(0, 50257, (4, 1024), device="cuda")

    def step():
        with torch.cuda.nvtx.range("forward"), torch.autocast("cuda", torch.bfloat16):
            loss = model(tokens, labels=tokens).loss
        with torch.cuda.nvtx.range("backward"):
            loss.backward()
        with torch.cuda.nvtx.range("optimizer"):
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    return step


def _perceptron():
    import torch
    from torch import nn

    torch.manual_seed(0)
    layers = (nn.LayerNorm(2048), nn.Linear(2048, 8192), nn.GELU(), nn.Linear(8192, 2048))
    model = nn.Sequential(*layers * 4).cuda().bfloat16()
    return torch, model, torch.randn(8192, 2048, device="cuda", dtype=torch.bfloat16)


def compiled():
    torch, model, x = _perceptron()
    model = torch.compile(model)

    def step():
        loss = model(x).float().square().mean()
        loss.backward()
        model.zero_grad()
        return loss.item()

    return step


def dynamic():
    """Compiled for any length, which runs operators on symbolic tensors, and given nested tensors too."""
    torch, model, x = _perceptron()
    model = torch.compile(model[:4], dynamic=True)

    def step():
        with torch.cuda.nvtx.range("step"):
            for layout in (torch.strided, torch.jagged):
                nested = torch.nested.nested_tensor([x[:3], x[:5]], layout=layout).relu()
            loss = sum(model(x[:rows]).float().square().mean() for rows in (1000, 1500))
            loss.backward()
            return loss.item() + nested.values().sum().item()

    return step


def graph():
    torch, model, x = _perceptron()
    torch.set_grad_enabled(False)
    model(x)
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        result = model(x).float().square().mean()
    return lambda: captured.replay() or result.item()


def jax():
    import jax
    import jax.numpy as jnp

    # XLA picks its kernels by timing them, so all runs must share one choice to be compared.
    jax.config.update("jax_compilation_cache_dir", "jax_cache")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    x = jax.random.normal(jax.random.key(0), (4096, 4096), jnp.bfloat16)

    def loss(w):
        return jax.nn.softmax(jax.nn.gelu(x @ w) @ w).astype(jnp.float32).var()

    gradient = jax.jit(lambda w: jnp.abs(jax.grad(loss)(w)).astype(jnp.float32).sum())
    weights = x / 64
    return lambda: float(gradient(weights))


def triton():
    """One kernel, built in ieee and in tf32 under one name."""
    import torch
    from triton_product import multiply

    torch.manual_seed(0)
    a = torch.randn(2048, 2048, device="cuda")
    return lambda: sum(multiply(a, each).sum().item() for each in ("ieee", "tf32", "tf32", "ieee"))


def main(name):
    step = {each.__name__: each for each in (eager, compiled, dynamic, graph, jax, triton)}[name]()
    for _ in range(3):
        step()
    driver = ctypes.CDLL("libcuda.so.1")
    if name == "jax":  # it leaves no context current, and the profiler's calls need one
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context := ctypes.c_void_p()), 0)
        driver.cuCtxSetCurrent(context)
    driver.cuProfilerStart()
    result = step()
    driver.cuProfilerStop()
    print("result", result)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Ten models' steps as first written, for tracing.py. It needs a GPU, transformers, peft and diffusers.

python models.py NAME

It warms up and prints a line. Then it answers each line of its input with a line. To `time` it answers the
seconds that a step takes, and to `profiled` the same under torch.profiler. `save FILE` saves a trace of
torch.profiler, and `free` gives the GPU's memory back.
"""

import os
import sys
import time

import torch
from torch import nn
from torch.nn import functional

BF16 = torch.bfloat16


def inference(forward):
    return torch.no_grad()(forward)


def training(model, loss):
    optimizer = torch.optim.AdamW([each for each in model.train().parameters() if each.requires_grad], 1e-5)

    def step():
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def tokens(*sizes):
    return torch.randint(0, 30000, sizes)


def decode():
    """One token of a Llama-like decoder, with 512 tokens in its cache."""
    width, inner, heads, count = 2048, 5504, 16, 12
    shapes = dict.fromkeys("qkvo", (width, width)) | dict.fromkeys(("gate", "up"), (width, inner))
    shapes["down"] = (inner, width)
    layers = nn.ModuleList(
        nn.ModuleDict({name: nn.Linear(*shape, bias=False, dtype=BF16) for name, shape in shapes.items()})
        for _ in range(count)
    )
    embedding, head = nn.Embedding(32000, width, dtype=BF16), nn.Linear(width, 32000, bias=False, dtype=BF16)
    keys, values = (torch.randn(count, 1, heads, 512, 128, dtype=BF16) for _ in range(2))
    cos, sin, token = torch.randn(128, dtype=BF16), torch.randn(128, dtype=BF16), tokens(1, 1)

    def norm(x):
        return (x.float() * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)

    def rotated(x):
        return x * cos + torch.cat((-x[..., 64:], x[..., :64]), -1) * sin

    def forward():
        x = embedding(token)
        for number, layer in enumerate(layers):
            y = norm(x)
            q, k, v = (layer[name](y).view(1, 1, heads, -1).transpose(1, 2) for name in "qkv")
            keys[number, :, :, -1:] = rotated(k)
            values[number, :, :, -1:] = v
            attended = functional.scaled_dot_product_attention(rotated(q), keys[number], values[number])
            x = x + layer["o"](attended.reshape(1, 1, -1))
            y = norm(x)
            x = x + layer["down"](functional.silu(layer["gate"](y)) * layer["up"](y))
        return head(norm(x)).argmax(-1)

    return inference(forward)


def lora():
    import peft
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 2048, "intermediate_size": 5504, "vocab_size": 32001}
    base = LlamaForCausalLM(LlamaConfig(**sizes, num_hidden_layers=3, num_attention_heads=16)).to(BF16)
    model, x = peft.get_peft_model(base, peft.LoraConfig(r=8, target_modules="all-linear")), tokens(4, 1024)
    return training(model, lambda: model(input_ids=x, labels=x, use_cache=False).loss)


def moe():
    from transformers import AutoModelForCausalLM, MixtralConfig

    config = MixtralConfig(
        hidden_size=1024,
        intermediate_size=512,
        num_hidden_layers=2,
        num_attention_heads=8,
        num_key_value_heads=4,
        num_local_experts=32,
        num_experts_per_tok=4,
    )
    model = AutoModelForCausalLM.from_config(config, experts_implementation="eager").to(BF16).eval()
    x = tokens(4, 512)
    return inference(lambda: model(input_ids=x, use_cache=False))


def longattn():
    from transformers import AutoModel, LlamaConfig

    config = LlamaConfig(hidden_size=1024, intermediate_size=2816, num_hidden_layers=3, num_attention_heads=8)
    model, x = AutoModel.from_config(config, attn_implementation="eager").to(BF16).eval(), tokens(1, 4096)
    return inference(lambda: model(input_ids=x, use_cache=False))


def whisper():
    from transformers import WhisperConfig, WhisperModel

    config = WhisperConfig(
        d_model=768,
        encoder_layers=4,
        decoder_layers=1,
        encoder_attention_heads=12,
        decoder_attention_heads=12,
        encoder_ffn_dim=3072,
    )
    model, x = WhisperModel(config).encoder.eval(), torch.randn(8, 80, 3000)
    return inference(lambda: model(x))


def tuned():
    """Three large products, which leave nothing to gain."""
    model = nn.Sequential(*[nn.Linear(8192, 8192, bias=False, dtype=BF16) for _ in range(3)])
    x = torch.randn(8192, 8192, dtype=BF16)
    return inference(lambda: model(x))


def unet():
    from diffusers import UNet2DConditionModel

    model = UNet2DConditionModel(
        block_out_channels=(320, 640),
        layers_per_block=1,
        cross_attention_dim=768,
        down_block_types=("CrossAttnDownBlock2D",) * 2,
        up_block_types=("CrossAttnUpBlock2D",) * 2,
    )
    model = model.half().eval()
    inputs = (torch.randn(8, 4, 64, 64).half(), torch.full((8,), 500), torch.randn(8, 77, 768).half())
    return inference(lambda: model(*inputs))


def fp8():
    """Three perceptrons in fp8, which scale their inputs as they go."""
    kind, weight_scale = torch.float8_e4m3fn, torch.tensor(0.01)
    layers = [[torch.randn(shape).to(kind) for shape in ((8192, 2048), (2048, 8192))] for _ in range(3)]
    first = torch.randn(8192, 2048, dtype=BF16)

    def linear(x, weight):
        scale = x.abs().max().float().clamp(min=1e-6) / 448
        scaled = (x.float() / scale).clamp(-448, 448).to(kind)
        return torch._scaled_mm(scaled, weight.t(), scale, weight_scale, out_dtype=BF16)

    def forward():
        x = first
        for up, down in layers:
            x = linear(functional.gelu(linear(x, up)), down)

    return inference(forward)


def cell():
    model, inputs = nn.LSTMCell(512, 512), torch.randn(64, 32, 512)

    def forward():
        state = None
        for x in inputs:
            state = model(x, state)

    return inference(forward)


def feed():
    """A training step of ResNet-18, whose batch comes from pageable memory."""
    from torchvision.models import resnet18

    model, host = resnet18(), torch.randn(128, 3, 224, 224, device="cpu")
    x, labels = host.cuda(), torch.randint(0, 1000, (128,))
    return training(model, lambda: functional.cross_entropy(model(x.copy_(host.cuda())), labels))


def seconds(step):
    """Return the mean time of five steps. One more comes first, to fill the caches after a pause."""
    step()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(5):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / 5


def profiled(step):
    with torch.profiler.profile(record_shapes=True):
        return seconds(step)


def save(step, path):
    schedule = torch.profiler.schedule(wait=0, warmup=2, active=2, repeat=1)
    with torch.profiler.profile(record_shapes=True, schedule=schedule) as profile:
        for _ in range(4):
            step()
            profile.step()
    profile.export_chrome_trace(path)


def free(_):
    torch.cuda.empty_cache()


def main(name):
    torch.manual_seed(0)
    with torch.device("cuda"):
        step = globals()[name]()
    for _ in range(3):
        step()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    print("ready", flush=True)
    for order, *path in map(str.split, sys.stdin):
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, sorted(cores)[-1:])  # cores differ in speed, so every process gets the same
        result = {"time": seconds, "profiled": profiled, "save": save, "free": free}[order](step, *path)
        os.sched_setaffinity(0, cores)
        print(result or 0, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])

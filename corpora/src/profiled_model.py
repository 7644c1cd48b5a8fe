"""Writes model.trace.json.gz and model.flops.json: one training step under torch.profiler, and its FLOPs.

The model has each kind of product: Linear, convolutions, attention and an LSTM. The trace loses the events
that nothing reads, and the machine's paths. The FLOPs are torch.utils.flop_counter's, for each call in order.
"""

import gzip
import json

import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention
from torch.profiler import profile, record_function
from torch.utils.flop_counter import FlopCounterMode


class Attention(nn.Module):
    def __init__(self, causal):
        super().__init__()
        self.causal = causal
        self.qkv = nn.Linear(256, 768)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, 64)).permute(2, 0, 3, 1, 4)
        return scaled_dot_product_attention(q, k, v, is_causal=self.causal).transpose(1, 2).flatten(2)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.strided = nn.Conv2d(16, 64, 3, stride=2, padding=1)
        self.grouped = nn.Conv2d(64, 128, 3, padding=1, groups=4)
        self.transposed = nn.ConvTranspose2d(128, 256, 4, stride=2, padding=1)
        self.attention = nn.Sequential(Attention(causal=True), Attention(causal=False))
        self.lstm = nn.LSTM(256, 128, batch_first=True)
        self.head = nn.Linear(128, 1001)

    def forward(self, images):
        with torch.autocast("cuda", torch.bfloat16):
            x = self.transposed(self.grouped(self.strided(images)))
            x = self.attention(x.flatten(2).transpose(1, 2))
        return self.head(self.lstm(x[:, :4].float())[0])


class Counter(FlopCounterMode):
    def __init__(self):
        super().__init__(display=False)
        self.calls = []

    def _count_flops(self, operator, result, arguments, options):
        before = self.get_total_flops()
        result = super()._count_flops(operator, result, arguments, options)
        if operator in self.flop_registry or "rnn" in str(operator):
            flops = self.get_total_flops() - before if operator in self.flop_registry else None
            inputs = [list(each.shape) if torch.is_tensor(each) else [] for each in arguments]
            self.calls.append(
                {"operator": str(operator).replace(".", "::"), "inputs": inputs, "flops": flops}
            )
        return result


def step():
    with record_function("forward"):
        loss = model(images).square().mean()
    with record_function("backward"):
        loss.backward()
    model.zero_grad()
    torch.cuda.synchronize()


def is_read(event):
    if event.get("cat") == "python_function":
        return event["name"].startswith("nn.Module: ")
    return event.get("ph") == "X"


torch.manual_seed(0)
model, images = Model().cuda(), torch.randn(32, 16, 32, 32, device="cuda")
for _ in range(3):
    step()
with profile(record_shapes=True, with_modules=True, with_stack=True) as profiler:
    step()
profiler.export_chrome_trace("model.whole.json")
with open("model.whole.json") as file:
    trace = json.load(file)
trace |= {"traceEvents": list(filter(is_read, trace["traceEvents"])), "traceName": "model.trace.json"}
with gzip.open("model.trace.json.gz", "wt") as file:
    json.dump(trace, file)

with Counter() as counter:
    step()
with open("model.flops.json", "w") as file:
    calls = ",\n".join(map(json.dumps, counter.calls))
    file.write(f'{{"torch": "{torch.__version__}", "calls": [\n{calls}\n]}}\n')

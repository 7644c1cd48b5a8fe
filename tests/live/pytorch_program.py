"""A PyTorch program for the CPU, some of whose operators launch a kernel on the stand-in for CUDA.

python pytorch_program.py               for `trace`
python pytorch_program.py TRACE.json    under torch.profiler, which is the oracle for the arguments
"""

import ctypes
import sys
import threading
import warnings
import zlib

import torch

warnings.simplefilter("ignore")  # about replacing a kernel
cuda = None if sys.argv[1:] else ctypes.CDLL("libcuda.so.1")


def call(verb, text=""):
    if cuda:
        function = zlib.crc32(text.encode())  # each kernel has a handle of its own
        cuda.replay_line(f"{verb} {function} 1000 1 1 {text}\n".encode())


def convolution(x, weight, *rest):
    call("launch", "convolution")
    return x.new_zeros(x.shape[0], weight.shape[0], 4, 4)


library = torch.library.Library("aten", "IMPL")
library.impl("_convolution", convolution, "CPU")
own = torch.library.Library("own", "DEF")
own.define("work(Tensor x, Tensor? y, Tensor[] more, int[] list, float a, float b, bool c, str text) -> ()")
own.impl("work", lambda x, y, more, *rest: call("launch", rest[-1]), "CompositeExplicitAutograd")


def work(x, text):
    torch.ops.own.work(x, None, [x], [-1, 2], 1.0, 1e-5, True, text)


def main():
    image = torch.ones(2, 3, 8, 8, dtype=torch.bfloat16).contiguous(memory_format=torch.channels_last)
    with torch.no_grad(), torch.profiler.record_function("forward"):
        torch.conv2d(image, torch.ones(5, 3, 3, 3, dtype=torch.bfloat16), stride=2, padding=1)
    reals = "float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2"
    for name in f"{reals} int64 int32 int16 int8 uint8 bool".split():
        work(torch.empty(4, 6, dtype=getattr(torch, name)).t(), "hunter2")


def hard_cases():
    call("push", "outer")
    work(torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]).to_padded_tensor(0), "after_nested")
    work(torch.ones(2, 2).to_sparse(), "sparse")
    torch.compile(lambda x: x.sin() + 1, dynamic=True, backend="aot_eager")(torch.ones(5, 7))
    work(torch.ones(3), "after_symbolic")
    call("pop")
    (thread := threading.Thread(target=work, args=(torch.ones(9), "on_a_thread"))).start()
    thread.join()
    for batch in torch.utils.data.DataLoader([1.0, 2.0], num_workers=1):
        with torch.profiler.profile() if batch == 2 else torch.no_grad():
            work(batch, "batch")


if cuda:
    call("init")
    main()
    hard_cases()
else:
    with torch.profiler.profile(record_shapes=True) as profile:
        main()
    profile.export_chrome_trace(sys.argv[1])

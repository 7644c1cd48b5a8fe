"""Builds small TensorRT engines around the project's own cubins, and the JSON that goes with them."""

import json
import struct
from functools import cache

from sassinspect.loading import load
from tests.binaries import cubin, entry, fatbin
from tests.paths import CORPORA

LSTM_REPORT = CORPORA / "reports" / "int8_lstm_five_counters.ncu-rep"
REGION = "{ForeignNode[embedding...state]}"
REFORMAT, CONVOLUTION, MYELIN, NO_OP, POOLING = 0x06, 0x09, 0x23, 0x2C, 0x2F
FLOAT, HALF, INT8 = 0, 1, 2
_LOOP = "$$myelin$$(Unnamed Loop_ 0)_U0^"


# Myelin's graph


def tensor(name, dims, *, strides="1 1", type_="float", constant=False):
    payload = "const_payload_size=4 " if constant else ""
    return f'  tensor={{ {payload}dims={{ {dims} }} name="{name}" strides={{ {strides} }} type={type_} }}'


def weights(name, k, n, type_="float"):
    return tensor(name, f"{k} {n}", strides=f"1 {k}", type_=type_, constant=True)


def _quoted(names):
    return " ".join(f'"{name}"' for name in names)


def onnx(*layers):
    return "\x1f".join(f"[ONNX Layer: {layer}]" for layer in layers)


def function(symbol, inputs, output, *layers, listed=None):
    arguments = f'input_args={{ {_quoted(inputs)} }} output_args={{ "{output}" }} grid = {{ 1 1 1 }}'
    return f'  function={{ name={symbol} fqn={symbol} {arguments} layers="{listed or onnx(*layers)}" }}'


def fully_connected(name, inputs, output, *, shape=(0, 0, 0), how="algo_id=13 tf32_used=false", listed=None):
    sizes = "m={} n={} k={}".format(*shape)
    operands = f'output={{"{output}" }} input={{{_quoted(inputs)} }}'
    return f'  fully_connected={{ name="{name}" {operands} {sizes} {how} layers="{listed or name}" }}'


def graph(*records, tf32=1, sm=90):
    tensors = [record for record in records if record.startswith("  tensor=")]
    header = ["header {", "  version = 4", f"  tf32={tf32}", f"  accelerators={{sm{sm} }}", "}"]
    main = ["main {", " label bb0: ", *(record for record in records if record not in tensors), "}"]
    return "\n".join([*header, "descriptors {", *tensors, "}", *main, ""])


def lstm_graph(batch=1, *, unrolled=False, extra=()):
    """The graph of the stand-in in corpora/, whose products would be calls of cuBLAS."""

    def body(suffix):
        how = f"algo_id=13 tf32_used={'true' if batch > 1 else 'false'}"
        for name in ("hidden_product", "input_product"):
            label = f"{_LOOP}{name}_matrix_multiply_U0{suffix}"
            yield fully_connected(label, ["w", "h"], "gates", shape=(1024, batch, 256), how=how)
        yield function(cell, ["gates"], "h", listed=f"{_LOOP}cell{suffix}+sr_div")
        yield function("__myl_bb5_5_Mov", ["h"], "h", listed=f"{_LOOP}state{suffix}")

    cell = next(name for name in lstm_code()[1] if name.startswith("__myl_bb5_1_"))
    copies = [each for suffix in ("_unroll_0", "_unroll_1", "_unroll_2", "") for each in body(suffix)]
    return graph(
        tensor("w", "1024 256"),
        tensor("h", f"256 {batch}"),
        tensor("gates", f"1024 {batch}"),
        '  wait={ name="-1_async_input_wait^stream_0" stream=0 event=1 }',
        function("__myl_bb0_6_Gat", ["w"], "h", listed="embedding"),
        function("__myl_bb0_2_Add", ["h"], "h", listed="bias"),
        *(copies if unrolled else [" label bb5: ", *body("")]),
        *([] if unrolled else [" label bb9: "]),
        function("__myl_bb9_2_ResResCon", ["h"], "h", listed="output"),
        *extra,
    )


@cache
def lstm_code():
    """The stand-in's cubin, and the names in it."""
    image = next(
        each for each in load([str(LSTM_REPORT)]).programs[0].images if "__myl_bb0_6_Gat" in each.names
    )
    return bytes(image.load()), image.names


# The plan's tagged values

_TYPES = {"B": 2, "i": 7, "q": 8, "Q": 9, "?": 10, "I": 6, "c": 12}


def _open(record):
    return struct.pack("<HH", 0x8000 | record, 1)


def _record(record, *parts):
    return _open(record) + b"".join(parts) + struct.pack("<H", 0x7FFF - record)


def _number(value, letter="i"):
    return _open(_TYPES[letter]) + struct.pack(f"<{letter}", value)


def _array(letter, count, content):
    return b"\x01\x80" + _open(_TYPES[letter]) + struct.pack("<Q", count) + content


def _text(text):
    return (
        _open(0x18) + struct.pack("<Q", len(text.encode())) + _array("c", len(text.encode()), text.encode())
    )


def _dims(dims):
    return _record(0x11, _number(len(dims)), _array("i", len(dims), struct.pack(f"<{len(dims)}i", *dims)))


def _tensors(tensors):
    parts = (_text(name) + _dims([0] * len(dims)) + _dims(dims) for name, dims in tensors)
    return _number(len(tensors), "q") + b"".join(_record(0x6C, part) for part in parts)


def layer(runner, name, image, result, *settings):
    """Its input is the tensor "x"."""
    runs = _open(0x0F) + _number(runner - (1 << 31))
    ends = _tensors([("x", image)]) + _tensors([("y", result)])
    return runs + _record(0x94, ends, _text(name), runs, _number(7, "q"), _number(-1), *settings)


def convolution(name, image, result, tactic, *, taps=3, pad=1, stride=1, groups=1, runner=CONVOLUTION):
    """`tactic` is its place in the engine's table."""
    sizes = [_dims([each] * 2) for each in (pad, pad, stride, 1)]
    count = result[1] * image[1] // groups * taps * taps
    numbers = [_number(result[1]), _number(groups), _number(0), _number(count, "Q")]
    window = _record(0x61, _dims([taps] * 2), _number(0), *sizes, *numbers)
    return layer(runner, name, image, result, window, _number(tactic))


def myelin(text, *code, name=REGION):
    blob = b"NLYM" + text.encode() + struct.pack("<I", len(code)) + b"".join(code)
    return layer(MYELIN, name, [4], [4], _array("B", len(blob), blob))


def tactic(name, code=b"", *, padded=True):
    """A row of the table of tactics, as TensorRT 8.5 or else as 10 has it."""
    head = name.encode().ljust(1024, b"\0") if padded else struct.pack(">Q", len(name)) + name.encode()
    return _record(0xC0, _number(1), _array("B", len(head + code), head + code))


def plan(*layers, tactics=(), version=(8, 5, 3), sm=90, type_=FLOAT, weights=b"", wrapped=False):
    """An engine. From TensorRT 8.6 it is `wrapped` in a table of sections."""
    body = b"".join(
        [
            *(_number(each, "B") for each in (*version, 1)),
            _record(0x10, _number(sm // 10), _number(sm % 10), _number(1_980_000)),
            _record(0xBB, _number(len(weights), "Q"), weights),
            _text("Unnamed Network 0"),
            _text("x") + _open(0x0E) + _number(type_),
            *tactics,
            _number(len(layers), "q"),
            *layers,
            _number(0, "q") + _number(0x8B8D8B8F, "I") + bytes(16),
        ]
    )
    inner = struct.pack("<4s4xQQ", b"ptrt", 232, len(body)) + body
    outer = struct.pack(
        "<4s4xQQ4B4x4s4xQQ", b"ftrt", 1, 56 + len(inner), *version, 0, b"NGNE", 56, len(inner)
    )
    return outer + inner if wrapped else inner


def lstm(batch=1, **options):
    return plan(myelin(lstm_graph(batch, **options), lstm_code()[0]))


def convnet(**options):
    """Two convolutions on a kernel with HMMA that is built for three GPUs, and one in a library."""
    builds = fatbin(*(entry(cubin(f"matrix.sm_{sm}"), sm) for sm in (75, 80, 86)))
    return plan(
        layer(REFORMAT, "Reformatting CopyNode for Input Tensor 0 to stem", [8, 3, 32, 32], [8, 3, 32, 32]),
        convolution("stem", [8, 3, 32, 32], [8, 16, 16, 16], 0, stride=2),
        convolution("body", [8, 16, 16, 16], [8, 16, 16, 16], 1),
        layer(NO_OP, "reshape_before_/head/Gemm", [8, 16, 16, 16], [1, 32768, 1, 1]),
        convolution("/head/Gemm", [1, 32768, 1, 1], [1, 10, 1, 1], 1, taps=1, pad=0),
        tactics=[tactic("ampere_scudnn_128x64_relu_small_nn_v1"), tactic("f16_m16n8k8", builds)],
        **{"sm": 89, "type_": HALF} | options,
    )


# The inspector's JSON, and trtexec's times


def inspected(name, type_, inputs, outputs, *, number_type="Half", tactic="", **fields):
    def tensors(sizes):
        return [{"Name": "t", "Dimensions": dims, "Format/Datatype": number_type} for dims in sizes]

    row = {"Name": name, "LayerType": type_, "Inputs": tensors(inputs), "Outputs": tensors(outputs)}
    return row | {"TacticName": tactic} | fields


def layer_list(*rows):
    return json.dumps({"Layers": rows, "Bindings": ["x", "y"]}, indent=1).encode()


def layer_times(milliseconds):
    rows = [{"name": name, "timeMs": 10 * each, "averageMs": each} for name, each in milliseconds.items()]
    return json.dumps([{"count": 10}, *rows], indent=1).encode()


def classifier_list():
    """As TensorRT 10 lists a convolution and a Myelin region."""
    window = {"Kernel": [3, 3], "PrePadding": [1, 1], "PostPadding": [1, 1], "OutMaps": 16, "Groups": 1}
    return layer_list(
        inspected(
            "body", "CaskConvolution", [[8, 16, 16, 16]], [[8, 16, 16, 16]], tactic="f16_m16n8k8", **window
        ),
        inspected(
            "__myl_Res_myl1_0",
            "kgen",
            [[1, 4, 8]],
            [[1, 32]],
            tactic="__myl_Res_0x1",
            Metadata=onnx("/Flatten"),
        ),
        inspected(
            "/fc_1/Gemm_myl1_1",
            "gemm",
            [[1, 32], [32, 10], [1], [1], [1, 10]],
            [[1, 10]],
            tactic="sm50_xmma_cublas_gemvx_f16f16_f32_f32_tn_n",
            Metadata=onnx("/fc.1/Gemm", "/Relu"),
        ),
    )


CLASSIFIER_TIMES = {"body": 0.02, "__myl_Res_myl1_0": 0.004, "/fc_1/Gemm_myl1_1": 0.25}


def written(folder, **files):
    """Each content as a file, named by its keyword with dots for underscores."""
    paths = [folder / name.replace("_", ".") for name in files]
    for path, content in zip(paths, files.values(), strict=True):
        path.write_bytes(content)
    return list(map(str, paths))

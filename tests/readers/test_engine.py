"""TensorRT engines: their kernels, and the layers that Myelin's graph gives each."""

import json
import struct

import pytest

from sassinspect.model.code import Layer
from sassinspect.readers.binary import binary
from sassinspect.readers.tensorrt import myelin_graph
from tests.binaries import LZ4, cubin, engine, entry, fatbin, read
from tests.engines import function, graph, tensor, weights
from tests.paths import SHARED, needs_shared

ENGINES = SHARED / "public" / "engines"


def layers_by_kernel(text):
    return myelin_graph.read(text).layers


def test_the_product_goes_to_the_gemm_that_no_other_kernel_does():
    found = layers_by_kernel(
        graph(
            weights("w1", 64, 16, "half"),
            weights("w2", 16, 1),
            tensor("bias", "1 16", constant=True),
            tensor("hidden", "2 3 16"),
            tensor("out", "6 1"),
            function("__myl_AddMulSum_0x2", ["bias", "w2", "hidden"], "out", "/a/Gemm", "/b/Gemm", "Relu_3"),
            function("__myl_MulSum_0x1", ["w1"], "hidden", "/a/Gemm"),
        )
    )
    assert found["__myl_MulSum_0x1"] == (Layer("/a/Gemm", "Gemm", "fp16", (6, 16, 64), (64, 16)),)
    assert found["__myl_AddMulSum_0x2"] == (
        Layer("/a/Gemm", "Gemm", elsewhere=True),
        Layer("/b/Gemm", "Gemm", "fp32", (6, 1, 16), (16, 1)),
        Layer("Relu_3", "Relu"),
    )


def test_both_gemms_get_the_shape_where_nothing_chooses():
    records = (
        weights("w", 8, 4),
        tensor("y", "1 4"),
        function("MulSum", ["w"], "y", "Gemm_1", "node_linear_2"),
    )
    layers = layers_by_kernel(graph(*records))["MulSum"]
    assert [(layer.operation, layer.shape) for layer in layers] == [("Gemm", (1, 4, 8))] * 2


def test_a_batch_that_is_set_at_run_time_leaves_only_the_weights():
    records = (weights("w", 8, 4), tensor("y", '"sp__mye0" 4'), function("MulSum", ["w"], "y", "/MatMul"))
    assert layers_by_kernel(graph(*records))["MulSum"] == (Layer("/MatMul", "MatMul", "fp32", None, (8, 4)),)


@pytest.mark.parametrize(
    ("symbol", "constant"),
    [
        ("__myl_MulSumAdd", tensor("c", "8 4", strides="4 1", constant=True)),  # added to the output
        ("__myl_MulSumAdd", weights("c", 8, 5)),  # not the output's width
        ("__myl_AddRelu", weights("c", 16, 4)),  # no product in the kernel
    ],
)
def test_no_shape_without_evidence(symbol, constant):
    records = (constant, tensor("y", "8 4"), function(symbol, ["c"], "y", "/MatMul"))
    assert layers_by_kernel(graph(*records))[symbol] == (Layer("/MatMul", "MatMul"),)


@pytest.mark.parametrize("metadata", [None, {"stride": 32, "names": {"0": "person"}}])
def test_each_cubin_takes_its_layers_from_the_graph_before_it(metadata):
    bare = cubin("undefined_callee.sm_80")
    graphs = [graph(function("calls_nothing", [], "y", layer)).encode() for layer in ("/Relu", "/Tanh")]
    data = engine(fatbin(entry(cubin("lineinfo.sm_80"), 80, flags=LZ4)), graphs[0], bare, graphs[1], bare)
    if metadata:
        data = struct.pack("<I", len(json.dumps(metadata))) + json.dumps(metadata).encode() + data
    program, warnings = read(data)
    assert (program.kind, len(program.images), warnings) == ("engine", 3, [])
    assert [layer.name for code in program.codes for layer in code.layers] == ["/Relu", "/Tanh"]
    assert "the engine is cut off" in read(data[: -len(bare)])[1][0]


def test_text_is_no_engine():
    assert not binary.recognises(memoryview(b"ptrtoint is an LLVM instruction"))


@needs_shared
def test_the_gemms_of_a_real_engine():
    program, warnings = read((ENGINES / "trt10.7_myelin_mlp_sm89.engine").read_bytes())
    products = [
        [(layer.name.split("/")[-2], layer.number_type, layer.shape) for layer in code.layers if layer.shape]
        for code in program.codes
    ]
    # K × N × 4 is each weight's `const_payload_size`, and N is the number of warps or blocks in each grid.
    assert products == [
        [("mlp_encoder.0", "fp32", (1, 512, 330))],
        [("mlp_encoder.2", "fp32", (1, 256, 512))],
        [],
        [("mlp_encoder.5", "fp32", (1, 128, 256))],
        [],
        [("mlp_encoder.8", "fp32", (1, 26, 128))],
        [("actor.0", "fp32", (1, 512, 59))],
        [("actor.2", "fp32", (1, 256, 512))],
        [("actor.4", "fp32", (1, 128, 256))],
        [("actor.6", "fp32", (1, 8, 128))],
    ]
    assert not warnings


@needs_shared
@pytest.mark.parametrize(
    ("file", "has_matrix"),
    [
        ("trt8.6_myelin_move_sm86.plan", False),
        ("trt8.6_xmma_conv.trt", True),
        ("trt10.15_xmma_conv_sm86.engine", True),
    ],
)
def test_real_engines_without_layers(file, has_matrix):
    program, warnings = read((ENGINES / file).read_bytes())
    assert any(code.matrix() for code in program.codes) == has_matrix
    assert not warnings and not any(code.layers for code in program.codes)

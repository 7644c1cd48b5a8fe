"""What `explain`, `kernels` and `check` say of TensorRT engines."""

import json

import pytest

import sassinspect
from tests import engines
from tests.binaries import cubin
from tests.commands import codes, run
from tests.engines import (
    convolution,
    fully_connected,
    function,
    graph,
    myelin,
    onnx,
    plan,
    tactic,
    tensor,
    weights,
)
from tests.paths import SHARED, needs_shared


@pytest.fixture
def on(tmp_path):
    def run_on(data, command, *arguments):
        return run(command, *engines.written(tmp_path, model_engine=data), *arguments)

    return run_on


def explained(on, data, *arguments):
    return json.loads(on(data, "explain", "--json", *arguments).stdout)


def elsewhere(found):
    return next(finding["message"] for finding in found["findings"] if finding["code"] == "code-elsewhere")


def only_in_a_library():
    size = [1, 8, 4, 4]
    return plan(*(convolution(name, size, size, 0) for name in "ab"), tactics=[tactic("volta_scudnn_128x32")])


def test_products_in_cublas_are_no_absence(on):
    found = explained(on, engines.lstm())
    assert found["summary"].startswith(
        "The engine cannot tell whether it uses tensor cores: 2 layers have no code"
    )
    assert (
        elsewhere(found)
        == "2 layers run in cuBLAS, as matrix-vector products in fp32: hidden_product and input_product."
    )
    assert found["framework"] == {"name": "TensorRT", "version": "8.5.3"}
    assert "in TF32" in elsewhere(explained(on, engines.lstm(64)))


def test_kernels_chosen_by_name_are_spoken_of_alone(on):
    assert "code-elsewhere" not in codes(explained(on, engines.lstm(), "-k", "__myl_"))


def test_the_headline_counts_them_beside_matrix_kernels(on):
    summary = explained(on, engines.convnet())["summary"]
    assert (
        summary.startswith("Tensor-core instructions in")
        and "1 convolution has no code in the file" in summary
    )


def test_an_unknown_operation_is_shown_and_cannot_pass(on):
    data = plan(
        myelin(graph(function("__myl_bb0_2_Add", [], "y"), '  scan={ name="s" }'), engines.lstm_code()[0])
    )
    found = explained(on, data)
    assert "1 operation is not understood" in found["summary"] and "1 scan" in elsewhere(found)
    assert on(data, "check", "--forbid", "tensor").exit_code == 2


@pytest.mark.parametrize("lost", [b"header {", b"fully_connected={"])
def test_a_damaged_graph_is_no_absence_either(on, lost):
    found = explained(on, engines.lstm().replace(lost, b"?" * len(lost)))
    assert found["summary"].startswith("The engine cannot tell") and found["kernels"]


def test_an_engine_without_kernels(on):
    result = on(only_in_a_library(), "explain")
    assert result.exit_code == 0 and "2 convolutions have no code in the file" in result.stdout
    assert explained(on, only_in_a_library())["kernels"] == []
    for command in (["kernels"], ["check", "--forbid", "tensor"]):
        result = on(only_in_a_library(), *command)
        assert result.exit_code == 2 and "`sassinspect layers`" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("--forbid tensor", 2),
        ("--forbid tensor -k .", 2),
        ("--forbid tensor --allow-partial", 0),
        ("--forbid tensor -k __myl_", 0),
        ("--require tensor", 1),
    ],
)
def test_check_cannot_pass_on_what_it_has_not_seen(on, arguments, status):
    assert on(engines.lstm(), "check", *arguments.split()).exit_code == status


def test_the_assertion_does_the_same():
    with pytest.raises(sassinspect.UndecidedError, match="hidden_product"):
        sassinspect.assert_kernels(engines.lstm(), forbid="tensor")
    sassinspect.assert_kernels(sassinspect.load(engines.lstm()).kernel("__myl_bb0_2_Add"), forbid="tensor")


def test_a_kernel_appears_once_for_the_engines_gpu(on):
    def archs(command, *arguments):
        found = json.loads(on(engines.convnet(), command, "--json", "-k", "^f16_m16n8k8$", *arguments).stdout)
        return [kernel["arch"] for kernel in found["kernels"]]

    assert archs("explain") == ["sm_86"]  # the newest that an sm_89 runs
    assert archs("explain", "--arch", "sm_75") == ["sm_75"]
    assert archs("kernels") == ["sm_75", "sm_80", "sm_86"]
    assert "sm_80" not in on(engines.convnet(), "kernels").stdout


def test_each_layer_of_a_shared_kernel_has_its_row(on):
    operands = (tensor("x", "64 32", type_="half"), weights("w", 32, 16, "half"), tensor("y", "64 16"))
    calls = (
        fully_connected(name, "xw", "y", how="kernel=f16_m16n8k8", listed=onnx(name))
        for name in ("/a/Gemm", "/b/Gemm")
    )
    result = on(plan(myelin(graph(*operands, *calls), cubin("matrix.sm_80")), sm=80), "explain")
    rows = [line.split() for line in result.stdout.splitlines() if line.startswith(("/", "or "))]
    assert rows == [[name, "fp16", "64×32", "by", "32×16", "HMMA"] for name in ("/a/Gemm", "/b/Gemm")]


@needs_shared
def test_real_engines():
    assert run("check", SHARED / "tensorrt/lstm_batch_fp16.engine", "--forbid", "tensor").exit_code == 2
    assert "sm_5" not in run("explain", SHARED / "tensorrt/convnet_int8.engine").output
    text = run("explain", SHARED / "public/tensorrt/convolutions_elsewhere.engine").stdout
    assert "12 convolutions have no code in the file" in text and "No tensor-core" not in text

"""Recovers the names that a network's author gave its layers, and what those say of the operation."""

import re
from collections.abc import Iterable

from sassinspect.model.code import Layer
from sassinspect.model.layer import Family

_ONNX_LAYER = re.compile(r'\[ONNX Layer: ((?:(?!\[ONNX Layer: )[^\x1e\x1f"]){0,4096})\]')
# Exporters name a node "/encoder/fc1/Gemm", "Gemm_12" or, from PyTorch's dynamo, "node_linear_3".
_OPERATION = re.compile(
    r"(?:^|/|^node_)([A-Z][a-z]+[A-Za-z]*|LSTM|GRU|RNN|(?<=node_)[a-z][a-z0-9]*)(?:_\d+)*$"
    r"|^\(Unnamed Layer\* \d+\) \[([\w ]+)\]$"
)
_ALIASES = {
    **dict.fromkeys(("linear", "addmm", "Fully Connected"), "Gemm"),
    **dict.fromkeys(("matmul", "mm", "bmm", "Matrix Multiply"), "MatMul"),
}
_FAMILIES = {
    **dict.fromkeys(("Gemm", "MatMul"), Family.MATMUL),
    **dict.fromkeys(("Conv", "ConvTranspose", "Convolution", "Deconvolution"), Family.CONVOLUTION),
    **dict.fromkeys(("conv1d", "conv2d", "conv3d"), Family.CONVOLUTION),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), Family.RECURRENT),
}

#: Up to TensorRT 8.6, Myelin lists its own operations, whose names it makes from those of the layers.
_COPY = re.compile(r"_unroll_\d+$")
_DECORATION = re.compile(r"^\$\$myelin\$\$(?:[^^]*_U\d+\^)?|\^.*|_(?:slice|reshape)$")
_PRODUCT = re.compile(r"(.+)_matrix_multiply(?:_U\d+)?(?:_alpha)?")
_TRANSPOSE = re.compile(r"shuffle_(?:input_\d+|output)_(.+)_(?:first|second)_transpose")
_MADE_UP = re.compile(r"__mye|^sr_|\[LoopOutput\] copy|^(?:min|clamp|round|cast)_.*(?:\.\d+|_min|_clamp)$")
_MOST_JOINED = 3


def operation_of(name: str) -> str | None:
    """The operation that an exporter, or TensorRT itself, named a layer after."""
    match = _OPERATION.search(name[-256:])
    word = match and (match[1] or match[2])
    return _ALIASES.get(word, word) if word else None


def family_of(operation: str | None) -> Family | None:
    return _FAMILIES.get(operation or "")


def onnx_layers(metadata: str) -> list[Layer]:
    return [Layer(name, operation_of(name)) for name in _ONNX_LAYER.findall(metadata)]


def myelin_layers(operations: str) -> list[Layer]:
    """The author's layers behind a list such as "$$myelin$$(Unnamed Loop_ 0)_U0^gate_unroll_2+sr_div"."""
    layers = []
    for text in operations.split("+"):
        name = _DECORATION.sub("", _COPY.sub("", text[:4096])).replace("(Unnamed Layer_ ", "(Unnamed Layer* ")
        if not name or _MADE_UP.search(name):
            continue
        if product := _PRODUCT.fullmatch(name):
            layers.append(Layer(product[1], "MatMul"))
        elif transpose := _TRANSPOSE.fullmatch(name):
            is_own = name.startswith("shuffle_output_") and operation_of(transpose[1]) == "Shuffle"
            own = Layer(transpose[1], "Shuffle")
            layers.append(own if is_own else Layer(f"transpose for {transpose[1]}", "Transpose"))
        else:
            layers.append(Layer(name, operation_of(name)))
    return list(dict.fromkeys(layers))


def is_unrolled(operations: str) -> bool:
    return "_unroll_" in operations


def joined(layers: Iterable[Layer]) -> str:
    """One name for layers that run as one, as TensorRT writes it: "a + b", or for many "a...z"."""
    names = list(dict.fromkeys(layer.name for layer in layers))
    if len(names) > _MOST_JOINED:
        names = [name for name in names if not name.startswith("(Unnamed ")] or names
    return " + ".join(names) if len(names) <= _MOST_JOINED else f"{names[0]}...{names[-1]}"


def title(layers: list[Layer], family: Family | None) -> tuple[str, str | None]:
    """The name and the operation of a kernel's layers. One with a product goes by those that multiply."""
    if family:
        layers = [layer for layer in layers if family_of(layer.operation)] or layers
    operations = {layer.operation for layer in layers}
    if family is Family.MATMUL:
        return joined(layers), "Gemm" if operations == {"Gemm"} else "MatMul"
    if family:
        return joined(layers), family.capitalize()
    is_plain = len(operations) == 1 and not family_of(next(iter(operations)))
    return joined(layers), (operations.pop() if is_plain else None) or "Fusion"

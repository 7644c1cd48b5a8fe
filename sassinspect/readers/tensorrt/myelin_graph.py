"""Reads the plain-text graph that TensorRT's Myelin compiler stores in an engine, for each kernel's layers.

A record is one line: `tensor={ dims={ 512 256 } name="…" type=float … }`, or
`function={ fqn=SYMBOL input_args={ "…" } output_args={ "…" } layers="[ONNX Layer: …]" … }`.
"""

import math
import re
from typing import NamedTuple

from sassinspect.model.code import Layer

START = b"header {\n  version"

_TENSOR = re.compile(r"^ *(?:sub_)?tensor=\{(.*)", re.MULTILINE)
_SYMBOL = re.compile(r"\b(?:fqn=|function = )([\w$]+)")  # the second form is a variant, such as `…_com`
_LAYER = re.compile(r'\[ONNX Layer: ([^\x1e\x1f"]{0,4096})\]')
# Exporters name a node "/encoder/fc1/Gemm", "Gemm_12" or, from PyTorch's dynamo, "node_linear_3".
_OPERATION = re.compile(r"(?:^|/|^node_)([A-Z][a-z]+[A-Za-z]*|(?<=node_)[a-z][a-z0-9]*)(?:_\d+)*$")
_ONNX_NAMES = {"linear": "Gemm", "addmm": "Gemm", "matmul": "MatMul", "mm": "MatMul", "bmm": "MatMul"}
_PRODUCTS = ("Gemm", "MatMul")
_MULTIPLIES = re.compile(r"MulSum|Fc(?![a-z])|gemm")
_NUMBER_TYPES = {
    "double": "fp64",
    "float": "fp32",
    "half": "fp16",
    "bfloat16": "bf16",
    "bf16": "bf16",
    "fp8": "fp8",
    "int8": "int8",
    "int4": "int4",
}


class _Tensor(NamedTuple):
    dims: tuple[int | None, ...]  # None for one that is set at run time
    strides: tuple[int | None, ...]
    number_type: str | None
    constant: bool


class _Product(NamedTuple):
    number_type: str | None
    shape: tuple[int, int, int] | None
    weights: tuple[int, int]


class _Call(NamedTuple):
    symbols: list[str]
    layers: list[Layer]
    product: _Product | None


def layers_by_kernel(graph: str) -> dict[str, tuple[Layer, ...]]:
    """A kernel that the graph calls for several layers has them all."""
    tensors = {_text(record, "name"): _tensor(record) for record in _TENSOR.findall(graph)}
    calls = [_call(line, tensors) for line in graph.split("\n") if "fqn=" in line]
    owners = _owners(calls)
    found: dict[str, dict[Layer, None]] = {}
    for number, call in enumerate(calls):
        owns_one = any(owners.get(layer.name) == number for layer in call.layers)
        for layer in call.layers:
            if owners.get(layer.name, number) != number:
                layer = layer._replace(elsewhere=True)
            elif call.product and layer.operation in _PRODUCTS and (layer.name in owners or not owns_one):
                layer = Layer(layer.name, layer.operation, *call.product)
            for symbol in call.symbols:
                found.setdefault(symbol, {})[layer] = None
    return {symbol: tuple(layers) for symbol, layers in found.items()}


def _owners(calls: list[_Call]) -> dict[str, int]:
    """Which call does each layer's product, where that can be told.

    A layer's bias may be fused into the next kernel, which then lists two Gemms. A call with weights and one
    Gemm that no other call accounts for does that Gemm.
    """
    owners: dict[str, int] = {}
    undecided = {number: call for number, call in enumerate(calls) if call.product}
    while True:
        claims: dict[str, list[int]] = {}
        for number, call in undecided.items():
            names = {layer.name for layer in call.layers if layer.operation in _PRODUCTS}
            if len(open_ := [name for name in names if name not in owners]) == 1:
                claims.setdefault(open_[0], []).append(number)
        decided = {name: numbers[0] for name, numbers in claims.items() if len(numbers) == 1}
        if not decided:
            return owners
        owners |= decided
        for number in decided.values():
            del undecided[number]


def _call(record: str, tensors: dict[str, _Tensor]) -> _Call:
    symbols = _SYMBOL.findall(record)
    layers = [Layer(name, _operation(name)) for name in _LAYER.findall(record)]
    inputs, outputs = (
        [tensors[name] for name in dict.fromkeys(_items(record, key)) if name in tensors]
        for key in ("input_args", "output_args")
    )
    multiplies = symbols and _MULTIPLIES.search(symbols[0])
    return _Call(symbols, layers, _product(inputs, outputs) if multiplies else None)


def _operation(name: str) -> str | None:
    match = _OPERATION.search(name)
    return _ONNX_NAMES.get(match[1], match[1]) if match else None


def _product(inputs: list[_Tensor], outputs: list[_Tensor]) -> _Product | None:
    """The one constant K × N matrix among the inputs whose N is an output's width, if there is just one."""
    products = set()
    for tensor in inputs:
        if not tensor.constant or len(tensor.dims) < 2 or any(size != 1 for size in tensor.dims[:-2]):
            continue
        k, n = tensor.dims[-2:]
        if not k or not n or k == 1:  # a single row is a bias or a scale
            continue
        for output in outputs:
            rows = [size for size in output.dims[:-1] if size]
            m = math.prod(rows) if len(rows) == len(output.dims) - 1 else None
            # A constant of the output's own shape and order is added to it, like a position embedding.
            added = m == k and tensor.strides[-1:] == (1,)
            if output.dims[-1:] == (n,) and not added:
                products.add(_Product(tensor.number_type, (m, n, k) if m else None, (k, n)))
    return products.pop() if len(products) == 1 else None


def _tensor(record: str) -> _Tensor:
    dims, strides = (
        tuple(int(item) if re.fullmatch(r"[0-9]{1,18}", item) else None for item in _items(record, key))
        for key in ("dims", "strides")
    )
    number_type = _NUMBER_TYPES.get(_text(record, "type"))
    return _Tensor(dims, strides, number_type, "const_payload_size=" in record)


def _text(record: str, key: str) -> str:
    match = re.search(rf' {key}=(?:"([^"]*)"|(\w+))', record)
    return (match[1] or match[2] or "") if match else ""


def _items(record: str, key: str) -> list[str]:
    match = re.search(rf' {key}=\{{((?:"[^"]*"|[^"}}])*+)\}}', record)
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', match[1])] if match else []

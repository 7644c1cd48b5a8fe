"""Reads what an engine says of itself: its version, its GPU, its layers and its table of tactics.

A layer is a record of its inputs, its outputs, its name, the runner that executes it and its settings.
The numbers of most records change with each release, so values are told by their order and their form.
"""

import re
import struct
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from sassinspect.model.arch import Arch
from sassinspect.readers.tensorrt import stream
from sassinspect.readers.tensorrt.products import Tensor, Window
from sassinspect.readers.tensorrt.stream import Closed, Text, Value

_HEADER_BYTES = 32  # within which the version starts
_DEVICE = 0x10
_BYTE_TAG, _INT32_TAG = struct.pack("<HH", 0x8002, 1), struct.pack("<HH", 0x8007, 1)
_NUMBER_TYPES = {
    0: "fp32",
    1: "fp16",
    2: "int8",
    6: "fp8",
    7: "bf16",
    9: "int4",
    10: "fp4",
}  # nvinfer1::DataType
#: A tactic's name is padded with zeros up to TensorRT 8.5. Later it follows its length, and maybe its family.
_TACTIC = re.compile(rb"(?:\0{7}.\w+/\w+)?\0{7}(.)(?=\w)|([A-Za-z]\w{7,})\0{8}", re.DOTALL)
_TACTIC_BYTES = 1024
_CUBIN = b"\x7fELF"
_MOST_VALUES = 1 << 20  # of one layer


class Tactic(NamedTuple):
    name: str | None  # None for a bare cubin
    start: int  # of the bytes that hold its code, if the engine has it
    end: int


class PlanLayer(NamedTuple):
    at: int
    runner: int
    name: str
    metadata: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    windows: tuple[Window, ...]  # of its convolutions
    last_number: int | None  # for a runner of tactics, the place of its tactic in the table
    own_tactic: Tactic | None
    properties: dict[str, str]  # what the inspector shows, if the engine was built to keep it


class Plan(NamedTuple):
    version: tuple[int, ...] = ()
    arch: Arch | None = None
    layers: Sequence[PlanLayer] = ()
    declared: int | None = None  # layers
    tactics: Sequence[Tactic] = ()
    extent: tuple[int, int] | None = None  # of the description, which leaves out the weights


def read(data: memoryview, start: int) -> Plan:
    """`start` is where the magic "ptrt" is."""
    first_tag = bytes(data[start : start + _HEADER_BYTES]).find(_BYTE_TAG)
    start += max(first_tag, 0)
    header = list(islice(stream.values(data[: start + 1024], start), 40))
    version = tuple(each.content for each in header[:3] if type(each.content) is int)
    if len(version) < 3 or first_tag < 0:
        return Plan()
    types: dict[str, str | None] = {}
    tactics: list[Tactic] = []
    layers: list[PlanLayer] = []
    runs = _runs(stream.values(data, start))
    before = run = next(runs)
    name = None
    for value in before:
        if tactic := _tactic(value):
            tactics.append(tactic)
        elif isinstance(value.content, Text):
            name = str(value.content)
        elif value.record == stream.DATA_TYPE and name and isinstance(value.content, int):
            types.setdefault(name, _NUMBER_TYPES.get(value.content))
    for run in runs:
        layers += filter(None, [_layer(run, types)])
    count = before[-1].content if layers and before else None
    first = next((each.at for each in before if isinstance(each.content, Text)), start)
    return Plan(
        version,
        _arch(header, data),
        _with_properties(layers, run),
        count if isinstance(count, int) else None,
        tactics,
        (first, run[-1].at) if layers and len(layers) == count else None,
    )


def _arch(header: Sequence[Value], data: memoryview) -> Arch | None:
    """The compute capability leads the device's record up to TensorRT 10.3, and nearly ends it from 10.7."""
    first = next((at for at, each in enumerate(header) if each.record == _DEVICE), None)
    if first is None:
        return None
    fields = [
        each.content for each in takewhile(lambda each: each.content != Closed(_DEVICE), header[first:])
    ]
    leads = data[header[first].at :][: len(_INT32_TAG)] == _INT32_TAG
    match fields[:2] if leads else fields[-3:-1]:
        case [int(major), int(minor)] if 3 <= major < 30 and 0 <= minor < 10:
            return Arch(f"sm_{major}{minor}")
    return None


def _runs(values: Iterator[Value]) -> Iterator[list[Value]]:
    """What comes before the layers, and then each layer, which has its runner first and after its name."""
    run: list[Value] = []
    for value in values:
        if value.record == stream.RUNNER and not (run and isinstance(run[-1].content, Text)):
            yield run
            run = []
        if len(run) < _MOST_VALUES:
            run.append(value)
    yield run


def _tactic(value: Value) -> Tactic | None:
    content = value.content.content if isinstance(value.content, Text) else value.content
    if not isinstance(content, memoryview):
        return None
    head, end = bytes(content[:_TACTIC_BYTES]), value.at + len(content)
    if head.startswith(_CUBIN):
        return Tactic(None, value.at, end)
    if not (match := _TACTIC.match(head)):
        return None
    name = match[2] or head[match.end() : match.end() + ord(match[1])]
    return Tactic(str(name, "ascii", "replace"), value.at, end)


def _layer(run: Sequence[Value], types: dict[str, str | None]) -> PlanLayer | None:
    second = next((at for at, each in enumerate(run) if at and each.record == stream.RUNNER), None)
    if second is None or not isinstance(run[0].content, int) or not isinstance(run[1].content, int):
        return None
    head = [each.content for each in run[2:second] if not isinstance(each.content, Closed)]
    tensors, texts = [], []
    for at, content in enumerate(head):
        match head[at : at + 5]:
            case [Text(), int(), tuple(), int(), tuple()] if (dims := _sizes(head[at + 4])) is not None:
                sizes = tuple(size if size >= 0 else None for size in dims)
                tensors.append(Tensor(sizes, types.get(str(content))))
            case [Text(), *_]:
                texts.append(str(content))
    if not texts:
        return None
    body = list(takewhile(lambda each: each.content != Closed(run[1].record or 0), run[second:]))
    settings = [each.content for each in body if not isinstance(each.content, Closed)]
    count = max(run[1].content, 0)
    return PlanLayer(
        run[0].at,
        run[0].content & 0xFFFF,
        texts[0],
        "".join(texts[1:]),
        tuple(tensors[:count]),
        tuple(tensors[count:]),
        tuple(_windows(settings)),
        next((each for each in reversed(settings) if type(each) is int), None),
        next(filter(None, map(_tactic, body)), None),
        {},
    )


def _windows(settings: Sequence[object]) -> Iterator[Window]:
    """Each list of sizes follows its length. The padding's mode comes after the kernel."""
    for at in (at for at, each in enumerate(settings) if type(each) is tuple):
        match settings[at : at + 14]:
            case [
                tuple(taps), int(), int(), tuple(before), int(), tuple(after), int(), tuple(stride),
                int(), tuple(dilation), int(maps), int(groups), int(), int(),
            ] if all(type(size) is int for size in (*taps, *before, *after, *stride, *dilation)):  # fmt: skip
                window = Window(taps, before, after, stride, dilation, maps, groups)
                if window.is_sound:
                    yield window


def _sizes(content: object) -> tuple[int, ...] | None:
    return content if type(content) is tuple and all(type(each) is int for each in content) else None


def _with_properties(layers: list[PlanLayer], last: Sequence[Value]) -> list[PlanLayer]:
    """After the layers come all their keys and values, each ended by a zero, and where each layer's start."""
    for text, starts in pairwise(each.content for each in last):
        bounds = _sizes(starts) or ()
        if not isinstance(text, Text) or len(bounds) != len(layers) + 1:
            continue
        if bounds[0] == 0 and bounds[-1] == len(text.content) and sorted(bounds) == list(bounds):
            parts = (str(Text(text.content[start:end])).split("\0") for start, end in pairwise(bounds))
            return [
                layer._replace(properties=dict(zip(words[::2], words[1::2], strict=False)))
                for layer, words in zip(layers, parts, strict=True)
            ]
    return layers

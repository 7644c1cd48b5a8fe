"""How a report's results are numbered and attributed, on recordings rearranged as larger runs write them.

The expected values are what `ncu --import` prints for the same bytes.
"""

import struct

import pytest

from sassinspect.loading import load
from sassinspect.readers.ncu.report import schema
from tests.paths import CORPORA
from tests.traces import AUTOGRAD

SHAPES, ZOO = 1557, 1571  # the process ids in the recording
SCALE = "_Z5scalePff"


def framed(message):
    return struct.pack("<I", len(message)) + message


def recording():
    """The file's start, and its blocks as [header, record]. No block of it has more than one record."""
    data = (CORPORA / "reports" / "two_processes.ncu-rep").read_bytes()
    at = 8 + struct.unpack_from("<I", data, 4)[0]
    start, blocks = data[:at], []
    while at < len(data):
        end = at + 4 + struct.unpack_from("<I", data, at)[0]
        header = schema.parse("BlockHeader", data[at + 4 : end])
        at = end + header.payload_size
        blocks.append([header, data[end + 4 : at]])
    return start, blocks


@pytest.fixture
def read(tmp_path):
    def launches(start, blocks):
        parts = [start]
        for header, record in blocks:
            payload = framed(record) if record else b""
            header.payload_size = len(payload)
            parts += framed(header.SerializeToString()), payload
        path = tmp_path / "rearranged.ncu-rep"
        path.write_bytes(b"".join(parts))
        return load([str(path)]).programs[0].launches

    return launches


def results(blocks):
    return [block for block in blocks if block[0].kernels]


def test_interleaved_processes_are_numbered_one_after_the_other(read):
    start, blocks = recording()
    launches = read(start, blocks + results(blocks)[1:])
    assert [(each.id, each.process) for each in launches] == list(enumerate([SHAPES] * 3 + [ZOO] * 2))


def test_the_lowest_process_id_comes_first(read):
    start, blocks = recording()
    for header, _ in blocks:
        if header.process.id == ZOO:
            header.process.id = 7
    assert [(each.id, each.name) for each in read(start, blocks)] == [(0, "imma_s8"), (1, SCALE), (2, SCALE)]


def test_a_damaged_result_keeps_its_number(read):
    start, blocks = recording()
    damaged = [results(blocks)[1][0], b"\xff" * 16]
    assert [each.id for each in read(start, [*blocks, damaged])] == [0, 1, 3]


def test_a_block_without_a_process_belongs_to_the_first(read):
    start, blocks = recording()
    header = schema.message_class("BlockHeader")(kernels=1)
    launch = read(start, [*blocks, [header, results(blocks)[0][1]]])[2]
    assert (launch.name, launch.process, launch.code.function.name) == (SCALE, SHAPES, SCALE)


@pytest.mark.parametrize(("own", "scope", "ranges"), [(True, 0, ("a",)), (False, 0, ()), (False, 1, ("a",))])
def test_the_range_of_another_thread_applies_only_with_process_scope(read, own, scope, ranges):
    start, blocks = recording()
    block = results(blocks)[0]
    result = schema.parse("Kernel", block[1])
    result.nvtx.scope = scope
    result.nvtx.threads.add(id=result.thread + (not own)).push_pop.add().ranges.add(name=b"a")
    block[1] = result.SerializeToString()
    assert read(start, blocks)[0].ranges == ranges


def test_a_backward_pass_is_inside_the_ranges_of_its_caller(read):
    start, blocks = recording()
    block = results(blocks)[0]
    result = schema.parse("Kernel", block[1])
    result.nvtx.threads.add(id=result.thread + 1).push_pop.add().ranges.add(name=b"backward")
    result.nvtx.threads.add(id=result.thread).push_pop.add().ranges.add(name=AUTOGRAD.encode())
    block[1] = result.SerializeToString()
    assert read(start, blocks)[0].ranges == ("backward", AUTOGRAD)


@pytest.mark.parametrize(("green", "multiprocessors"), [(1, 16), (0, 132)])
def test_a_green_context_has_only_its_own_multiprocessors(read, green, multiprocessors):
    start, blocks = recording()
    block = results(blocks)[0]
    changes = {b"launch__uses_green_context": green, b"launch__sm_count": 16}
    result = schema.parse("Kernel", block[1])
    for position, name_id in enumerate(schema.parse("KernelColumns", block[1]).metrics.names):
        if (name := block[0].strings.values[name_id]) in changes:
            metric = schema.parse("Scalar", result.metrics[position])
            metric.value.Clear()
            metric.value.u64 = changes[name]
            result.metrics[position] = metric.SerializeToString()
    block[1] = result.SerializeToString()
    assert read(start, blocks)[0].device.multiprocessors == multiprocessors

"""What `trace` records beside the kernels: the host's calls, copies, memsets and data loading."""

import sys
from collections import defaultdict

import pytest

from sassinspect.model.timeline import CallKind, TransferKind
from tests.live.stand_in import recording
from tests.live.traced import NAME, SECOND, START, launch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="tracing needs Linux")

#: CUpti_ActivityMemcpyKind and CUpti_ActivityMemoryKind.
TO_DEVICE, TO_HOST, ON_DEVICE, ON_HOST, TO_PEER = 1, 2, 8, 9, 10
PAGEABLE, PINNED, DEVICE = 1, 2, 3
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


def test_copies_and_memsets(trace):
    copies = [
        ("copy", 10, TO_DEVICE, PAGEABLE, DEVICE),
        ("copy", 20, TO_DEVICE, PINNED, DEVICE),
        ("copy", 30, TO_HOST, DEVICE, PAGEABLE),
        ("copy", 40, ON_DEVICE, DEVICE, DEVICE),
        ("copy", 50, TO_PEER, DEVICE, DEVICE),
        ("copy", 60, ON_HOST, PAGEABLE, PINNED),
    ]
    program = trace(*START, *copies, launch(), ("memset", 1 << 33)).program
    transfers = program.timeline.transfers
    assert [(x.kind, x.bytes, x.is_pageable, x.duration_ns, x.call.name) for x in transfers] == [
        (TransferKind.TO_GPU, 10, True, 500, "cuMemcpyAsync"),
        (TransferKind.TO_GPU, 20, False, 500, "cuMemcpyAsync"),
        (TransferKind.TO_HOST, 30, True, 500, "cuMemcpyAsync"),
        (TransferKind.ON_GPU, 40, None, 500, "cuMemcpyAsync"),
        (TransferKind.BETWEEN_GPUS, 50, None, 500, "cuMemcpyAsync"),
        (TransferKind.MEMSET, 1 << 33, None, 300, "cuMemsetD8Async"),
    ]
    [kernel] = program.launches
    assert {(x.process, x.gpu, x.stream) for x in transfers} == {(kernel.process, kernel.gpu, 9)}
    assert transfers[4].start_ns < kernel.start_ns == 0 < transfers[5].start_ns


def test_the_host_s_calls_are_on_the_clock_of_the_kernels(trace):
    calls = ("allocate", ("push", "step"), launch(), ("sleep", 200), "wait", "pop", "wait-for-all", "replay")
    program = trace(*START, *calls, launch(5, verb="node")).program
    allocation, launching, wait, _, replay = calls = program.timeline.calls
    assert [(x.kind, x.ranges) for x in calls] == [
        (CallKind.ALLOCATE, ()),
        (CallKind.LAUNCH, ()),
        (CallKind.WAIT_FOR_STREAM, ("step",)),
        (CallKind.WAIT_FOR_DEVICE, ()),
        (CallKind.GRAPH_LAUNCH, ()),
    ]
    assert [x.call for x in program.launches] == [launching, replay]
    assert allocation.start_ns <= allocation.end_ns <= launching.start_ns <= launching.end_ns
    assert -1e9 < launching.start_ns < 1e8
    assert wait.start_ns - launching.end_ns >= 200e6


def test_only_the_window_is_recorded(trace):
    step = (("memset", 1), launch(), "wait")
    outcome = trace(*START, *step, "start", *step, "stop", *step, options=["--profile-from-start", "off"])
    assert (len(outcome.program.timeline.calls), len(outcome.program.timeline.transfers)) == (3, 1)


def test_data_loading_is_kept_though_it_calls_no_cuda(trace):
    waiting = (("open", LOADER), ("sleep", 50), "close", ("open", "idle"), "close")
    program = trace(*START, *waiting, ("open", "forward"), "pop", launch(), "close").program
    [span] = program.timeline.loading
    assert (span.name, span.end_ns - span.start_ns >= 50e6, span.end_ns < 0) == (LOADER, True, True)
    assert program.launches[0].ranges == ("forward",)


def test_the_program_s_own_names_for_steps_and_loading(trace):
    step = (("push", "step"), ("push", "load_data"), ("sleep", 1), "pop", launch(), "pop")
    timeline = trace(*START, *step, *step).program.timeline
    assert [each.name for each in timeline.steps + timeline.loading] == ["step"] * 2 + ["load_data"] * 2


def test_a_backward_thread_has_its_caller_s_ranges_without_any_operator(trace):
    backward = ("thread", ("name", "pt_autograd_0"), launch(), "join")
    outcome = trace(*START, ("push", "backward"), launch(), *backward, "thread", launch(), "join")
    assert outcome.each("ranges") == [("backward",), ("backward",), ()]


def test_a_kernel_that_ends_before_its_call_returns_is_one_launch(trace):
    outcome = trace(*START, *SECOND, ("push", "first"), ("overtaken", 11, NAME), "pop", launch(21, 2000))
    assert outcome.each("duration_ns") == [1000, 2000]
    assert (outcome.each("ranges"), outcome.has_matrix) == ([("first",), ()], [True, False])


def test_threads_that_launch_at_once_keep_their_own_launches_and_ranges(trace, tmp_path):
    threads, count = 8, 3000
    calls = [call for each in range(count) for call in (("push", f"part {each}"), launch(), "pop")]
    outcome = trace(*START, "attach", ("together", threads, recording(tmp_path / "thread.txt", *calls)))
    by_thread = defaultdict(list)
    for each in outcome.program.launches:
        by_thread[each.call.thread].append((each.ranges, each.duration_ns))
    assert list(by_thread.values()) == [[((f"part {each}",), 1000) for each in range(count)]] * threads


def test_dropped_records_are_counted(trace):
    outcome = trace(*START, launch(), ("drop", 2), "flush", ("drop", 3))
    assert "CUPTI dropped 5 records" in outcome.stderr[-1]


def test_the_end_of_a_context_loses_no_time(trace):
    outcome = trace(*START, launch(), "reset", ("raise", 9), status=2)
    assert outcome.each("duration_ns") == [1000]


@pytest.mark.parametrize("capture", ["capture", "capture-to-graph"])
def test_a_graph_has_the_operators_and_ranges_of_its_capture(trace, capture):
    product = (("enter", 64, "aten::mm"), ("push", "layer"), ("creates", 1), launch(), "pop", "leave")
    build = (("push", "setup"), capture, *product, ("creates", 2), ("memset", 0), "end-capture", "pop")
    replay = ("replay", launch(1, verb="node"))
    calls = (*START, "attach", *build, "start", *replay, *replay)
    first, second = trace(*calls, options=["--profile-from-start", "off"]).program.launches
    assert [(x.name, x.sizes) for x in first.operators] == [("aten::mm", ((64,),))]
    assert (first.ranges, second.operators) == (("layer",), first.operators)
    assert first.replay != second.replay

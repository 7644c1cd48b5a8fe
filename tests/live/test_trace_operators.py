"""`trace` records operators in only some steps, and gives the other steps those of their twins.

The stand-in plays a model whose every operator is known, so each launch can be held to the truth.
"""

import random
import sys
from itertools import groupby
from zlib import crc32

import pytest

from sassinspect.analysis.timeline.lanes import lanes_of
from sassinspect.analysis.timeline.steps import has_operators, steps_of
from sassinspect.model.timeline import CallKind
from tests.live.traced import START

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="tracing needs Linux")


class Model:
    """Collects calls for the stand-in, and for each launch its step and its true operators."""

    def __init__(self):
        self.calls, self.truth = [*START, "attach"], []
        self._open, self._count, self.step = [], 0, 0

    def operator(self, name, size, *parts):
        """A part is a stand-in's call, a function that runs more, or a kernel's name, blocks and time."""
        self._count += 1
        self._open.append((name, size, self._count))
        self.calls.append(("enter", size, name))
        for part in parts:
            if callable(part):
                part()
            elif part[0].endswith("_kernel"):
                function = crc32(part[0].encode())  # each kernel has a handle of its own
                self.calls.append(("launch", function, (*part, 1000)[2], part[1], 128, part[0]))
                self.truth.append((self.step, tuple(self._open)))
            else:
                self.calls.append(part)
        self.calls.append("leave")
        self._open.pop()

    def linear(self, rows):
        """As in cuBLAS, one grid serves many sizes."""
        kernels = (("gemm_kernel", -(-rows // 128)), ("reduce_kernel", 1))
        self.operator("aten::linear", rows, lambda: self.operator("aten::mm", rows, *kernels))

    def forward(self, rows=256, layers=12, attended=512, pace=100):
        self.operator("aten::embedding", rows, ("gather_kernel", rows))
        for _ in range(layers):
            self.operator("aten::layer_norm", rows, ("norm_kernel", rows))
            for _ in range(4):
                self.linear(rows)
            self.operator("aten::attention", attended, ("attention_kernel", 16, attended * pace))
            self.operator("aten::clone", rows, ("copy_kernel", rows))
            self.operator("aten::to", rows, ("copy_kernel", rows))
            self.operator("aten::view", rows)
        self.operator("aten::argmax", rows, ("argmax_kernel", 1))
        self.operator("aten::item", 1, ("copy", 8, 2, 3, 2), ("wait",))
        self.step += 1


def checked(model, program):
    """Fails on any operator that is not the true one. Returns the steps' launches."""
    assert len(program.launches) == len(model.truth)
    ours, theirs = {}, {}
    for launch, (_, truth) in zip(program.launches, model.truth, strict=True):
        # Recording may have begun inside the outer operators.
        for operator, (name, size, number) in zip(launch.operators[::-1], truth[::-1], strict=False):
            assert operator.name == name
            assert operator.sizes in (None, ((size,),))
            assert ours.setdefault(operator.call, number) == number
            assert not operator.sizes or theirs.setdefault(number, operator.call) == operator.call
    steps = groupby(zip(program.launches, model.truth, strict=True), key=lambda pair: pair[1][0])
    return [[launch for launch, _ in pairs] for _, pairs in steps]


def is_timed(step):
    return not any(launch.call.recorded for launch in step)


def has_sizes(step):
    return all(launch.operators and all(each.sizes for each in launch.operators) for launch in step)


def test_of_five_steps_the_last_runs_at_full_speed_and_has_every_operator(trace):
    model = Model()
    for _ in range(3000):  # autotuning makes the first step far longer than the others
        model.operator("aten::convolution", 1, ("trial_kernel", 1))
    for _ in range(5):
        model.forward(layers=60)
    steps = checked(model, trace(*model.calls).program)
    assert is_timed(steps[4])
    assert all(map(has_sizes, steps[1:]))
    last = steps[4][2].operators[-1]
    assert (last.name, last.types, last.strides, last.scalars) == ("aten::mm", ("fp32",), ((1,),), ("",))


def test_a_long_run_is_recorded_in_few_steps_and_its_waits_have_their_cause(trace):
    model = Model()
    for _ in range(140):
        model.forward()
    outcome = trace(*model.calls)
    program = outcome.program
    steps = checked(model, program)
    assert all(map(has_sizes, steps)) and "--all-operators" not in str(outcome.stderr)
    assert sum(map(is_timed, steps)) > 115
    assert not all(map(is_timed, steps[100:]))  # it looks again, in case the sizes have changed
    causes = {x.operators[0].name for x in program.timeline.calls if x.kind is not CallKind.LAUNCH}
    assert causes == {"aten::item"}


def test_a_step_that_allocates_is_not_taken_for_one_without_operators(trace):
    """The count of recorded operators goes to the next call, whichever that is."""
    model = Model()
    for step in range(30):
        allocation = [("allocate",)] * (step in (20, 21))
        model.operator("aten::mm", 256, *allocation, ("gemm_kernel", 2, 1_000_000))
    (lane,) = lanes_of(trace(*model.calls).program)
    steps = steps_of(lane)
    assert len(steps.timed) > 2 and all(has_operators(lane, step) for step in steps.steady)


def test_sizes_that_the_grids_do_not_show_are_not_guessed(trace):
    model = Model()
    for step in range(40):
        model.forward(attended=512 + step)
    outcome = trace(*model.calls)
    *_, step = checked(model, outcome.program)
    lacking = sum(not x.operators[-1].sizes for x in outcome.program.launches)
    assert f"{lacking} of 5,840 launches lack their operators' sizes" in outcome.stderr[1]
    assert is_timed(step)
    assert {x.operators[-1].name for x in step if not x.operators[-1].sizes} == {"aten::attention"}


@pytest.mark.parametrize("late", [256, 768])
@pytest.mark.parametrize("count", [1, 10])
def test_a_size_that_changes_late_with_the_same_grids_is_not_lent(trace, late, count):
    model = Model()
    for attended in [512] * 30 + [late] * count + [512] * 5:
        model.forward(attended=attended)
    steps = checked(model, trace(*model.calls).program)
    assert all(map(is_timed, steps[25:]))
    lacking = [x.operators[-1].name for step in steps for x in step if not x.operators[-1].sizes]
    assert lacking == ["aten::attention"] * 12 * count


def test_a_lower_clock_takes_no_sizes_away(trace):
    model = Model()
    for pace in [100] * 30 + [120] * 10:
        model.forward(pace=pace)
    assert all(map(has_sizes, checked(model, trace(*model.calls).program)))


def test_a_smaller_last_batch_does_not_get_the_sizes_of_the_others(trace):
    model = Model()
    for rows in [256] * 30 + [250] + [256] * 10 + [251]:
        model.linear(rows)  # the same kernels and grids, and nothing before them shows the difference
        model.forward(rows)
    steps = checked(model, trace(*model.calls).program)
    assert has_sizes(steps[25]) and is_timed(steps[25])


def test_experts_whose_rows_vary_get_names_without_sizes(trace):
    model, rows = Model(), random.Random(0)
    for _ in range(60):
        for _ in range(32):
            model.operator("aten::nonzero", 2048, ("select_kernel", 1), ("copy", 4, 2, 3, 2), ("wait",))
            model.linear(rows.randint(240, 270))
        model.step += 1
    *_, step = checked(model, trace(*model.calls).program)
    assert is_timed(step)
    assert all(x.operators for x in step)
    assert not any(x.operators[-1].sizes for x in step if x.name == "gemm_kernel")


def test_a_new_phase_is_recorded_though_it_begins_inside_an_operator(trace):
    model = Model()
    for rows in [256] * 25 + [1000] * 15:
        model.operator("Torch-Compiled Region", 1, lambda rows=rows: model.forward(rows))
    steps = checked(model, trace(*model.calls).program)
    assert is_timed(steps[-1]) and has_sizes(steps[-1])
    assert {x.operators[0].name for x in steps[-1]} == {"Torch-Compiled Region"}


def test_all_operators(trace):
    model = Model()
    for step in range(30):
        model.forward(attended=step + 1)
    steps = checked(model, trace(*model.calls, options=["--all-operators"]).program)
    assert all(map(has_sizes, steps)) and not any(map(is_timed, steps))

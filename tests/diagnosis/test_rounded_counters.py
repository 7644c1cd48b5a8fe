"""Tensor counters that a log prints as 0.00."""

import pytest

from tests.commands import codes, document

SHARE = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed"


def explained(tmp_path, capability, *rows):
    path = tmp_path / "log.csv"
    lines = [f'"{id_}","k{id_}","{capability}","{name}","","{value}"\n' for id_, name, value in rows]
    path.write_text('"ID","Kernel Name","CC","Metric Name","Metric Unit","Metric Value"\n' + "".join(lines))
    found = document("explain", path)
    assert "counter-not-collected" not in codes(found)
    return next(kernel for kernel in found["kernels"] if kernel["name"] == "k0")


@pytest.mark.parametrize(("value", "bound"), [("0.00", "0.005"), ("0.000000", "0.0000005")])
def test_the_finding_gives_the_bound(tmp_path, value, bound):
    kernel = explained(tmp_path, "8.6", (0, SHARE, value))
    assert (kernel["verdict"], codes(kernel)) == ("unknown", {"counter-rounded", "code-missing"})
    (finding,) = (each for each in kernel["findings"] if each["code"] == "counter-rounded")
    assert f"it is below {bound}," in finding["message"]
    assert "sm__inst_executed_pipe_tensor.sum" in finding["command"]


@pytest.mark.parametrize(("capability", "verdict"), [("8.6", "used"), ("9.0", "unknown")])
def test_beside_a_true_zero_it_is_above_zero(tmp_path, capability, verdict):
    """On sm_90, HFMA2.MMA raises the counter too."""
    assert explained(tmp_path, capability, (0, SHARE, "0.00"), (1, SHARE, "0"))["verdict"] == verdict


@pytest.mark.parametrize(("multiprocessors", "verdict"), [(40, "none"), (400, "unknown")])
def test_an_average_too_small_for_one_instruction_is_zero(tmp_path, multiprocessors, verdict):
    rows = (0, "sm__inst_executed_pipe_tensor.avg", "0.00"), (0, "launch__sm_count", multiprocessors)
    assert explained(tmp_path, "7.5", *rows)["verdict"] == verdict

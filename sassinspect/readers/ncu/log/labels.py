"""The metrics behind the labels of the details page, where a label can mean only one."""

import re

from sassinspect.isa.nvidia.arch import sm_number
from sassinspect.model.arch import Arch

_LABELS = {
    "duration": "gpu__time_duration.sum",
    "elapsed cycles": "gpc__cycles_elapsed.max",
    "sm active cycles": "sm__cycles_active.avg",
    "executed instructions": "smsp__inst_executed.sum",
    "block size": "launch__block_size",
    "grid size": "launch__grid_size",
    "registers per thread": "launch__registers_per_thread",
    "waves per sm": "launch__waves_per_multiprocessor",
    "# sms": "launch__sm_count",
    "compute (sm) throughput": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "achieved occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
}
_PIPES = {"tensor (fp)": "hmma", "tensor (int)": "imma", "tensor (dp)": "dmma", "tensor (warp group)": "gmma"}
_FULL_NAME = re.compile(r"(?>[a-z][a-z0-9_]*?__)[\w.]++")
_TABLE = re.compile(r"% of (?:(elapsed|active) cycles|peak instructions executed(?: over (\w+) cycles)?)")

#: A regular expression for the labels that `metric_name` knows.
KNOWN = "|".join(map(re.escape, [*_LABELS, *_PIPES, "tensor (all)"]))


def metric_name(label: str, table: str, arch: Arch | None) -> str | None:
    """The metric behind a label. `table` is the title above its row, from `--print-details all`."""
    if _FULL_NAME.fullmatch(label):
        return label
    label = label.lower()
    if label.startswith("tensor ("):
        return _tensor_metric(label, table, arch)
    return _LABELS.get(label)


def _tensor_metric(label: str, table: str, arch: Arch | None) -> str | None:
    """The same labels stand in several tables. The names are those of the ComputeWorkloadAnalysis section."""
    title, number = _TABLE.search(table), sm_number(arch)
    if not title or not number:
        return None
    cycles = title[1]
    suffix = f".avg.pct_of_peak_sustained_{cycles or title[2] or 'active'}"
    version = "_v2" if number == 89 else ""
    if label == "tensor (all)":
        return f"sm__pipe_tensor_cycles_active{version}{suffix}" if cycles else None
    if label not in _PIPES:
        return None
    pipe = f"{'subpipe' if number >= 100 else 'op'}_{_PIPES[label]}"
    if cycles:
        return f"sm__pipe_tensor_{pipe}_cycles_active{version}{suffix}"
    return f"sm__inst_executed_pipe_tensor_{pipe}{version}{suffix}"

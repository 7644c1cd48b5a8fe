"""The metrics behind the labels of the details page, where a label can mean only one."""

import re

from sassinspect.isa.nvidia.arch import sm_number
from sassinspect.model.arch import Arch

_LABELS = {
    "duration": "gpu__time_duration.sum",
    "elapsed cycles": "gpc__cycles_elapsed.max",
    "sm active cycles": "sm__cycles_active.avg",
    "executed instructions": "smsp__inst_executed.sum",
    "executed warp-level instructions by basic sass opcode": "sass__inst_executed_per_opcode",
    "device name": "device__attribute_display_name",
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
#: What `--print-metric-name label-name` puts after a label.
NAME_AFTER_LABEL = re.compile(rf" \(({_FULL_NAME.pattern})\)")
_TABLE = re.compile(r"% of (?:(elapsed|active) cycles|peak instructions executed(?: over (\w+) cycles)?)")
#: The labels of a throughput's breakdown are the words of a metric's name.
_BREAKDOWN = r"sm: (?:inst executed )?pipe (?:tensor|tc)(?: \w+)*?(?=  |$)"

#: A regular expression for the labels that `metric_name` knows.
KNOWN = "|".join([*map(re.escape, [*_LABELS, *_PIPES, "tensor (all)"]), _BREAKDOWN])


def metric_name(label: str, table: str, arch: Arch | None) -> str | None:
    """The metric behind a label. `table` is the title above its row, from `--print-details all`."""
    if _FULL_NAME.fullmatch(label):
        return label
    if label.endswith(")") and (named := NAME_AFTER_LABEL.search(label)):
        return named[1]
    label = label.lower()
    if label.startswith("sm: ") and re.fullmatch(_BREAKDOWN, label):
        return f"sm__{'_'.join(label.split()[1:])}.avg.pct_of_peak_sustained_elapsed"
    # The same labels stand in several tables.
    if label.startswith("tensor (") and arch and (title := _TABLE.search(table)):
        return pipe_metric(label, bool(title[1]), title[1] or title[2] or "active", arch)
    return _LABELS.get(label)


def pipe_metric(pipe: str, of_cycles: bool, over: str, arch: Arch | None) -> str | None:
    """The metric for a pipe of the ComputeWorkloadAnalysis section, over "active" or "elapsed" cycles."""
    number = sm_number(arch) or 0
    suffix = f"{'_v2' if number == 89 else ''}.avg.pct_of_peak_sustained_{over}"
    if pipe in _PIPES:
        name = f"tensor_{'subpipe' if number >= 100 else 'op'}_{_PIPES[pipe]}"
    elif pipe == "tc" or (pipe in ("tensor", "tensor (all)") and of_cycles):
        name = pipe.split()[0]
    else:
        return None
    return f"sm__pipe_{name}_cycles_active{suffix}" if of_cycles else f"sm__inst_executed_pipe_{name}{suffix}"

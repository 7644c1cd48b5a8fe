"""Holds the counter tables to what Nsight Compute knows of each chip. Needs no GPU.

Usage: python scripts/check_counters.py [NCU]. Prints each disagreement, and exits with 1 if there is one.
"""

import re
import subprocess
import sys
from collections.abc import Iterator

from sassinspect.model.launch import Device
from sassinspect.profilers.ncu import glossary
from sassinspect.profilers.ncu.chips import Architecture, architectures, read_table
from sassinspect.profilers.ncu.counters import MEMORY_SHARE
from sassinspect.profilers.ncu.coverage import coverage, parse

TENSOR_COUNTER = re.compile(r"(inst_executed_)?pipe_(tensor|tc)(?!.*_pred_)|ops_path_tensor")
NAMED_OPCODE = re.compile(r"HFMA2\.MMA|\b(?:UTC)?[HIBDQO]G?MMA\b")


def ask(ncu: str, *options: str) -> str:
    return subprocess.run([ncu, *options], check=True, capture_output=True, text=True).stdout


def descriptions(ncu: str, chip: str) -> dict[str, str]:
    lines = re.sub(r"\n +", " ", ask(ncu, "--query-metrics", "--chips", chip)).splitlines()
    return dict(line.partition(" ")[::2] for line in lines)


def counter_faults(entry: Architecture, offered: dict[str, str]) -> Iterator[str]:
    for counter in sorted({counter for other in architectures() for counter in other.counters}):
        listed = counter in entry.counters
        if (f"sm__{counter}" in offered) != listed:
            yield f"sm__{counter} is {'listed but absent' if listed else 'there but not listed'}"
    for metric, description in offered.items():
        name = parse(metric)
        if not name or not TENSOR_COUNTER.match(name.counter):
            continue
        seen = coverage(name.counter, entry)
        named = set(NAMED_OPCODE.findall(description))
        if seen is None:
            yield f"{metric} is not understood"
        elif named and not name.realtime and named != {*seen.opcodes, *seen.also}:
            yield f"{metric} sees {sorted(named)}, not {sorted({*seen.opcodes, *seen.also})}"


def memory_faults(entry: Architecture, offered: dict[str, str]) -> Iterator[str]:
    if (MEMORY_SHARE.partition(".")[0] in offered) != entry.memory_share:
        yield f"{MEMORY_SHARE} is {'listed but absent' if entry.memory_share else 'there but not listed'}"


def successor_faults(entry: Architecture, offered: dict[str, str]) -> Iterator[str]:
    for old in read_table("glossary")["legacy"]:
        for metric in glossary.explain_metric(old, Device(arch=f"sm_{entry.numbers[0]}")).collect:
            if metric.partition(".")[0] not in offered:
                yield f"{metric}, the successor of {old}, is absent"


def main(ncu: str = "ncu") -> int:
    available = set(re.findall(r"\w+", ask(ncu, "--list-chips")))
    checked = faults = 0
    for family in architectures():
        for entry in (family, *(one for one in family.products().values() if one.chips != family.chips)):
            for chip in entry.chips:
                if chip not in available:
                    print(f"{chip}: skipped, this ncu does not know it")
                    continue
                offered = descriptions(ncu, chip)
                checked += 1
                checks = (counter_faults, memory_faults, successor_faults)
                for fault in (fault for check in checks for fault in check(entry, offered)):
                    faults += 1
                    print(f"{chip}: {fault}")
    print(f"{checked} chips checked, {faults} disagreements")
    return 1 if faults or not checked else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))

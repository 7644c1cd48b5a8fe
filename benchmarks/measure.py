"""Runs commands as whole processes, and prints what they cost beside a peer."""

import compileall
import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import sassinspect

SASSINSPECT = [sys.executable, "-m", "sassinspect"]


class Cost(NamedTuple):
    wall: float
    cpu: float  # its children's included
    heap: float  # peak megabytes of memory that no file backs, its children's included; 0 without /proc


def run(command: Sequence[str | Path], runs: int = 1) -> Cost:
    """The fastest of some runs, each with an empty cache."""
    return run_in_turn({"": command}, runs)[""]


def run_in_turn(
    commands: Mapping[str, Sequence[str | Path]], rounds: int, again: Collection[str] = ()
) -> dict[str, Cost]:
    """The fastest run of each. They take turns, so that a slow spell of the machine hits all alike.

    Each starts with an empty cache. Those in `again` run a second time, with the cache that they left.
    Only the first round samples the heap, since that takes time from a command that uses every core.
    """
    # As pip does. A checkout would else be compiled in every run where PYTHONDONTWRITEBYTECODE is set.
    compileall.compile_dir(Path(sassinspect.__file__).parent, quiet=1)
    costs = defaultdict(list)
    for number, (name, command) in product(range(rounds), commands.items()):
        with tempfile.TemporaryDirectory() as cache:
            for row in (name, f"{name}, again") if name in again else (name,):
                costs[row].append(_once(list(map(str, command)), cache, with_heap=number == 0))
    return {row: min(own)._replace(heap=own[0].heap) for row, own in costs.items()}


def show(costs: Mapping[str, Cost], peer: str) -> None:
    """Each cost, and how many times as fast as the peer it is."""
    width = max(map(len, costs)) + 2
    print(f"{'':{width}}{'wall s':>9}{'CPU s':>9}{'heap MB':>9}{'speed':>9}")
    for name, cost in costs.items():
        ratio = costs[peer].wall / cost.wall
        print(f"{name:{width}}{cost.wall:9.2f}{cost.cpu:9.2f}{cost.heap:9.0f}{ratio:8.2f}×")
    print(flush=True)


def _once(command: list[str], cache: str, *, with_heap: bool) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"SASSINSPECT_CACHE_DIR": cache},
    )
    samples = [0.0]
    ended = threading.Event()
    if with_heap:
        threading.Thread(target=_sample_heap, args=(process.pid, samples, ended), daemon=True).start()
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    ended.set()
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):  # 1 is a negative answer
        sys.exit(f"{shlex.join(command)} failed")
    return Cost(wall, usage.ru_utime + usage.ru_stime, max(samples))


def _sample_heap(pid: int, samples: list[float], ended: threading.Event) -> None:
    """A new peak is read twice: until a child has started its program, it shows all its parent's memory."""
    while not ended.wait(0.1):
        if (heap := _heap(pid)) > max(samples):
            samples.append(min(heap, _heap(pid)))


def _heap(pid: int) -> float:
    """A page that forked workers share counts once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = " ".join(each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/children"))
    except OSError:
        return 0
    own = sum(int(line.split()[1]) / 1024 for line in lines if line.startswith("Pss_Anon:"))
    return own + sum(map(_heap, map(int, children.split())))

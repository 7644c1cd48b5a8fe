"""Holds `trace` to Nsight Compute, and times it. It needs a GPU, and what its programs import.

python benchmarks/tracing.py FOLDER check [WORKLOAD...]   the programs of workloads.py, against ncu
python benchmarks/tracing.py FOLDER time [MODEL...]       the steps of models.py, beside torch.profiler
python benchmarks/tracing.py FOLDER fixes [MODEL...]      their first fixes, from the traces of both

For `time`, the variables COPIES and ROUNDS set how many processes and rounds a figure rests on.
"""

import json
import os
import re
import statistics
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path

from measure import SASSINSPECT

from sassinspect.analysis.profile.counters import counter_evidence
from sassinspect.loading import load
from sassinspect.model.launch import Launch

HERE = Path(__file__).absolute().parent
WORKLOADS = ("eager", "compiled", "dynamic", "graph", "jax", "triton")
MODELS = ("cell", "decode", "feed", "fp8", "longattn", "lora", "moe", "tuned", "unet", "whisper")
#: These wait for the CPU, and then two processes can differ by more than a tracer costs.
_UNSTEADY = ("cell", "decode", "moe", "unet")
_COPIES = int(os.environ.get("COPIES", "3"))
_ROUNDS = int(os.environ.get("ROUNDS", "20"))
_WAYS = {
    "plain": None,
    "trace": (),
    "--no-operators": ("--no-operators",),
    "--all-operators": ("--all-operators",),
}
_LATE = ("--profile-from-start", "off")


def _command(name: str) -> list[str]:
    if name == "c++":  # corpora/src/record_trace.sh builds it
        return ["./traced"]
    if name == "two":
        return ["sh", "-c", f"./traced && {sys.executable} {HERE}/workloads.py triton"]
    return [sys.executable, str(HERE / "workloads.py"), name]


def _result(folder: Path, *command: str) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        print(*command, "failed:", done.stderr[-1500:], flush=True)
    return " ".join(re.findall(r"^result (.*)", done.stdout, re.MULTILINE))


def _key(launch: Launch) -> tuple[str, str | None]:
    return launch.name, launch.code and launch.code.function.code_hash


def check(folder: Path, name: str) -> None:
    """A launch is wrong unless ncu saw the same code under its name, or if ncu counted what it lacks."""
    command, stem = _command(name), folder / re.sub(r"\W", "p", name)
    plain = _result(folder, *command)
    traced = _result(folder, *SASSINSPECT, "trace", *_LATE, "-fo", f"{stem}.trace.zip", "--", *command)
    _result(folder, *SASSINSPECT, "record", "--quick", "-fo", str(stem), *_LATE, "--", *command)
    ours, theirs = (load([f"{stem}.{suffix}"]).programs[0].launches for suffix in ("trace.zip", "ncu-rep"))
    with_matrix = {_key(launch) for launch in ours if launch.code and launch.code.has_matrix}
    counted = [launch for launch in theirs if counter_evidence(launch).proof]
    print(
        f"{name}: {len(ours)} launches (ncu {len(theirs)}),",
        f"{sum(bool(x.whole_codes) for x in ours)} with code,",
        f"{(Counter(map(_key, ours)) & Counter(map(_key, theirs))).total()} with the same code as ncu's;",
        f"matrix instructions in {sum(_key(x) in with_matrix for x in counted)}",
        f"of the {len(counted)} counted;",
        f"{'the same result' if plain == traced else f'result {traced}, not {plain}'};",
        f"{Path(f'{stem}.trace.zip').stat().st_size / 1e3:.0f} KB",
        flush=True,
    )


def _started(folder: Path, name: str, way: str, copy: int) -> "subprocess.Popen[str]":
    command = [sys.executable, str(HERE / "models.py"), name]
    if (options := _WAYS[way]) is not None:
        stem = f"{name}{''.join(options)}{f'-{copy}' if copy else ''}"
        command = [*SASSINSPECT, "trace", *options, "-fo", f"{stem}.trace.zip", "--", *command]
    return subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _answer(process: "subprocess.Popen[str]", order: str) -> float:
    """Return what models.py answers to an order, or NaN if it has failed."""
    with suppress(BrokenPipeError):
        print(order, file=process.stdin, flush=True)
    return float(process.stdout.readline() or "nan")


def _print_times(name: str, times: Mapping[str, Sequence[Sequence[float]]]) -> None:
    """`times` has for each way its processes, and for each of those its rounds.

    A core that a virtual machine shares can run at two thirds of its speed for seconds, which is more than
    a tracer costs. So each process counts with its fastest round. The median of all rounds is given too.
    """
    fastest = {way: statistics.median(map(min, own)) for way, own in times.items()}
    medians = {way: statistics.median(chain(*own)) for way, own in times.items()}
    for way, seconds in fastest.items():
        usual = medians[way] / medians["plain"]
        each = ", ".join(f"{min(own) * 1e3:.2f}" for own in times[way])
        ratio = seconds / fastest["plain"]
        print(f"{name:9}{way:16}{ratio:.2f}×  {each} ms; {usual:.2f}× by the medians", flush=True)


def time(folder: Path, names: Sequence[str]) -> None:
    """All processes warm up together. Then they take turns at having the machine to themselves."""
    runs = {
        (name, way, copy): _started(folder, name, way, copy)
        for name in names
        for copy in range(_COPIES if name in _UNSTEADY else 1)
        for way in _WAYS
        if way in ("plain", "trace") or (name in _UNSTEADY and not copy)
    }
    for process in runs.values():
        process.stdout.readline()
    for name in names:
        own = {key: process for key, process in runs.items() if key[0] == name}
        rounds = [[_answer(process, "time") for process in own.values()] for _ in range(_ROUNDS)]
        times = defaultdict(list)
        for (_, way, _), each in zip(own, zip(*rounds, strict=True), strict=True):
            times[way].append(each)
        times["torch.profiler"].append([_answer(runs[name, "plain", 0], "profiled") for _ in range(5)])
        _print_times(name, times)
        for process in own.values():
            _answer(process, "free")
    _finish(runs.values())


def _finish(processes: Collection["subprocess.Popen[str]"]) -> None:
    for process in processes:
        process.stdin.close()
    for process in processes:
        process.stdout.read()
        process.wait()


def _account(path: Path) -> str:
    answer = subprocess.run([*SASSINSPECT, "explain", "--json", path], capture_output=True, check=True)
    overview = json.loads(answer.stdout)["overview"]
    step, fix = overview["step"], next(iter(overview["fixes"]), None)
    return (
        f"{path.name:20}{step['launches']:5} launches, "
        f"{(step['wall_ns'] - step['overhead_ns']) / 1e6:5.1f} ms without the tracer, "
        f"{step['parts_ns']['unknown'] / 1e6:.2f} ms unknown; "
        + (f"{fix['code']} {fix['gain']}×" if fix else "no fix")
    )


def fixes(folder: Path, names: Sequence[str]) -> None:
    """Unlike in `time`, a model's steps follow each other without a pause, as they do in a real program."""
    runs = {(name, way): _started(folder, name, way, 0) for name in names for way in ("plain", "trace")}
    for process in runs.values():
        process.stdout.readline()
    for name in names:
        for _ in range(7):
            _answer(runs[name, "trace"], "time")
        _answer(runs[name, "plain"], f"save {name}.json.gz")
    _finish(runs.values())
    paths = [folder / f"{name}.{suffix}" for name in names for suffix in ("trace.zip", "json.gz")]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        print(*pool.map(_account, paths), sep="\n")


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[2] not in ("check", "time", "fixes"):
        sys.exit(__doc__)
    place, chosen = Path(sys.argv[1]).absolute(), sys.argv[3:]
    if sys.argv[2] == "time":
        time(place, chosen or MODELS)
    elif sys.argv[2] == "fixes":
        fixes(place, chosen or MODELS)
    else:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda each: check(place, each), chosen or (*WORKLOADS, "c++", "two")))

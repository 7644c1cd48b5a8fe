"""Holds `trace` to Nsight Compute, and times it beside no tracing. It needs a GPU, ncu, PyTorch and JAX.

python benchmarks/tracing.py FOLDER check|time [WORKLOAD...]
"""

import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import SASSINSPECT

from sassinspect.analysis.profile.counters import counter_evidence
from sassinspect.loading import load
from sassinspect.model.launch import Launch

HERE = Path(__file__).absolute().parent
WORKLOADS = ("eager", "compiled", "graph", "jax", "triton")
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


def time(folder: Path, name: str) -> None:
    command = [*_command(name), "200"]
    plain = float(_result(folder, *command))
    traced = float(_result(folder, *SASSINSPECT, "trace", "-fo", f"{name}-long.trace.zip", "--", *command))
    print(f"{name}: {plain * 1e3:.2f} ms, traced {traced * 1e3:.2f} ms, {traced / plain:.3f}×", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[2] not in ("check", "time"):
        sys.exit(__doc__)
    place, names = Path(sys.argv[1]).absolute(), sys.argv[3:]
    if sys.argv[2] == "time":
        for each in names or WORKLOADS:
            time(place, each)
    else:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda each: check(place, each), names or (*WORKLOADS, "c++", "two")))

"""Times the reading of large traces, beside `json.load` and HolisticTraceAnalysis.

python benchmarks/traces.py [PYTHON WITH HolisticTraceAnalysis]

The traces repeat the step in corpora/traces, laid out as PyTorch writes it. They need 2 GB of disk.
"""

import gzip
import json
import sys
import tempfile
import zipfile
from pathlib import Path

from measure import SASSINSPECT, run, show

TRACES = Path(__file__).parent.parent / "corpora" / "traces"
_NUMBERS = ("External id", "correlation", "Sequence number")
_JSON_LOAD = "import json, sys; json.load(open(sys.argv[1]))"
_READ = (
    "import sys; from sassinspect.readers.detect import read_path; "
    "from sassinspect.readers.io.source import Request; import gc; gc.set_threshold(200_000, 50, 1000); "
    "read_path(sys.argv[1], Request()); gc.freeze()"
)
_HTA = (
    "import os, sys; from hta.trace_analysis import TraceAnalysis; "
    "TraceAnalysis({0: os.path.basename(sys.argv[1])}, os.path.dirname(sys.argv[1]))"
)


def write_profile(path: Path, *, size: float = 1e18, launches: float = 1e18, lean: bool = False) -> int:
    """Steps until either bound is met, and the count of their launches. `lean` has no operators."""
    trace = json.loads(gzip.decompress((TRACES / "model.trace.json.gz").read_bytes()))
    kinds = ("kernel", "cuda_runtime", "cuda_driver", *(() if lean else ("cpu_op", "user_annotation")))
    events = [each for each in trace.pop("traceEvents") if each["cat"] in kinds]
    events = [each for each in events if not lean or each["cat"] == "kernel" or "Launch" in each["name"]]
    period = max(each["ts"] + each["dur"] for each in events) - min(each["ts"] for each in events) + 10
    count = step = 0
    with path.open("w") as file:
        file.write(json.dumps(trace | {"distributedInfo": {"rank": 0}})[:-1] + ',\n  "traceEvents": [')
        while file.tell() < size and count < launches:
            moved = []
            for each in events:
                facts = {
                    name: each["args"][name] + 100_000 * step for name in _NUMBERS if name in each["args"]
                }
                moved.append(
                    each | {"ts": round(each["ts"] + step * period, 3), "args": each["args"] | facts}
                )
                count += each["cat"] == "kernel"
                if "correlation" in facts and not lean:  # the arrow from a call to its kernel
                    arrow = {"ph": "f", "id": facts["correlation"], "cat": "ac2g", "name": "ac2g", "bp": "e"}
                    moved.append(arrow | {name: moved[-1][name] for name in ("pid", "tid", "ts")})
            file.write(",\n  " * bool(step) + ",\n  ".join(map(json.dumps, moved)))
            step += 1
        file.write("\n  ]\n}")
    return count


def write_own(path: Path, launches: int) -> None:
    with (
        zipfile.ZipFile(TRACES / "version1.trace.zip") as source,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target,
    ):
        events = json.loads(source.read("timeline.json"))["traceEvents"]
        kernels = [each for each in events if each.get("cat") == "kernel"]
        events = [each for each in events if each not in kernels]
        events += (kernels[at % len(kernels)] | {"ts": 2000 + 30.0 * at} for at in range(launches))
        for name in source.namelist():
            is_timeline = name == "timeline.json"
            target.writestr(name, json.dumps({"traceEvents": events}) if is_timeline else source.read(name))


def _compare(path: Path, title: str, hta: str | None) -> None:
    commands: dict[str, list[str | Path]] = {"json.load": [sys.executable, "-c", _JSON_LOAD, path]}
    if path.suffix == ".zip":
        commands = {}
    elif hta:
        commands["HolisticTraceAnalysis"] = [hta, "-c", _HTA, path]
    commands["reading"] = [sys.executable, "-c", _READ, path]
    commands |= {name: [*SASSINSPECT, name, path] for name in ("kernels", "explain")}
    print(f"{title}, {path.stat().st_size / 1e6:.0f} MB")
    show({name: run(command) for name, command in commands.items()}, next(iter(commands)))


def main(hta: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, own = Path(folder, "trace.json"), Path(folder, "own.trace.zip")
        _compare(path, f"torch.profiler with shapes, {write_profile(path, size=1e9):,} launches", hta)
        for launches in (100_000, 1_000_000):
            count = write_profile(path, launches=launches, lean=True)
            _compare(path, f"torch.profiler without operators, {count:,} launches", hta)
            write_own(own, launches)
            _compare(own, f"a trace file, {launches:,} launches", None)


if __name__ == "__main__":
    main(*sys.argv[1:2])

"""Times sassinspect on a report, beside Nsight Compute's own tools and beside the floor.

python benchmarks/report.py gemms_full.ncu-repz
"""

import importlib.util
import shutil
import sys
import tempfile
from pathlib import Path

from measure import SASSINSPECT, run_in_turn, show

from sassinspect.readers.io.inputs import open_source, unpacked
from sassinspect.readers.io.source import Request

_FLOOR = "import click, numpy, google.protobuf.descriptor_pb2, sys; open(sys.argv[1], 'rb').read()"
#: What one would write to count each launch's matrix instructions with NVIDIA's module.
_NCU_REPORT = """
import ncu_report, sys
for group in ncu_report.load_report(sys.argv[1]):
    for launch in group:
        counts = launch["inst_executed"]
        addresses = counts.correlation_ids()
        texts = (launch.sass_by_pc(addresses.as_uint64(i)) for i in range(counts.num_instances()))
        print(launch.name(), sum("MMA." in text for text in texts))
"""


def main(path: Path, runs: int = 5) -> None:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.ncu-rep")
        report.write_bytes(unpacked(open_source(str(path)), Request()).data)
        commands: dict[str, list[str | Path]] = {}
        if ncu := shutil.which("ncu"):
            commands["ncu --import"] = [ncu, "--import", report]
        if importlib.util.find_spec("ncu_report"):
            commands["an ncu_report script"] = [sys.executable, "-c", _NCU_REPORT, report]
        commands["floor: imports, reading"] = [sys.executable, "-c", _FLOOR, report]
        commands |= {name: [*SASSINSPECT, name, report] for name in ("kernels", "explain")}
        commands["report"] = [*SASSINSPECT, "report", report, "-o", "-"]
        costs = run_in_turn(commands, runs, again=["explain"])
        print(f"{path.name}, {report.stat().st_size / 1e6:.0f} MB")
        show(costs, next(iter(costs)))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))

"""Times sassinspect on a CUDA library, beside the least that the job can cost and beside cuobjdump.

    python benchmarks/library.py libcublas.so.13 [FILE...] [--cuobjdump]

Each FILE is explained too. cuobjdump takes 20 minutes on libcublas.so.13, so it
runs only when asked for, and with it a search that must disassemble every distinct instruction.
"""

import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from measure import SASSINSPECT, Cost, run, run_in_turn, show

from sassinspect.readers.detect import read_path
from sassinspect.readers.io.source import Request

_COMMANDS = (
    "grep -c --tensor",
    "grep -c HMMA",
    "grep -l UTCHMMA",
    "check --forbid DMMA",
    r"check --forbid 'DMMA|\.F64'",
    "kernels",
    "kernels -k gemv",
    "explain",
)
_COMMANDS_AGAIN = ("grep -c --tensor", "kernels")


def decompression(library: Path) -> Cost:
    """Decompressing every cubin on one core, and doing nothing with it."""
    (program,) = read_path(str(library), Request())
    start = time.process_time()
    for image in program.images:
        image.load()
    seconds = max(time.process_time() - start, 1e-6)
    return Cost(seconds, seconds, 0)


def main(library: Path, others: Sequence[Path] = (), *, cuobjdump: bool = False, runs: int = 5) -> None:
    costs = {}
    if cuobjdump:
        pipeline = "cuobjdump -sass \"$0\" | grep -cE ' [A-Z]+MMA[. ]'"
        costs["cuobjdump -sass | grep"] = run(["sh", "-c", pipeline, library])
        costs["grep -c 'R12, RZ'"] = run([*SASSINSPECT, "grep", "-c", "R12, RZ", library])
    commands: dict[str, list[str | Path]] = {
        name: [*SASSINSPECT, *shlex.split(name), library] for name in _COMMANDS
    }
    commands |= {f"explain {other.name}": [*SASSINSPECT, "explain", other] for other in others}
    costs["floor: decompression"] = min(decompression(library) for _ in range(runs))
    costs |= run_in_turn(commands, runs, again=_COMMANDS_AGAIN)
    print(library.name)
    show(costs, _COMMANDS[0])


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    files = [Path(each) for each in sys.argv[1:] if each != "--cuobjdump"]
    main(files[0], files[1:], cuobjdump="--cuobjdump" in sys.argv)

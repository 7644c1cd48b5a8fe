"""Times sassinspect on a CUDA library, beside the least that the job can cost and beside cuobjdump.

    python benchmarks/library.py libcublas.so.13 [--cuobjdump]

cuobjdump takes a quarter of an hour on libcublas.so.13, so it runs only when asked for.
"""

import sys
import time
from pathlib import Path

from measure import SASSINSPECT, Cost, run, show

from sassinspect.readers.detect import read_path
from sassinspect.readers.io.source import Request


def decompression(library: Path) -> Cost:
    """Decompressing every cubin on one core, and doing nothing with it."""
    (program,) = read_path(str(library), Request())
    start = time.process_time()
    for image in program.images:
        image.load()
    seconds = max(time.process_time() - start, 1e-6)
    return Cost(seconds, seconds, 0)


def main(library: Path, *, cuobjdump: bool = False, runs: int = 3) -> None:
    costs = {}
    if cuobjdump:
        pipeline = "cuobjdump -sass \"$0\" | grep -cE ' [A-Z]+MMA[. ]'"
        costs["cuobjdump -sass | grep"] = run(["sh", "-c", pipeline, library])
    costs["floor: decompression"] = decompression(library)
    for name in ("grep --tensor -c", "kernels --json"):
        costs[name] = run([*SASSINSPECT, *name.split(), library], runs)
    print(library.name)
    show(costs, next(iter(costs)))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), cuobjdump="--cuobjdump" in sys.argv[2:])

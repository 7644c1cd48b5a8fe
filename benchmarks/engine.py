"""Times an engine of 2 GB that is mostly weights, beside the same engine without them and beside reading it.

    python benchmarks/engine.py [FOLDER]

FOLDER needs 2 GB of room.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import SASSINSPECT, run, show

_MARK = b"the weights"
_CHUNK_WEIGHTS, _CHUNKS = 1 << 23, 120


def main(folder: str | None = None) -> None:
    sys.path.append(str(Path(__file__).parent.parent))
    from tests import engines

    region = engines.myelin(engines.lstm_graph(), engines.lstm_code()[0])
    before, _, after = engines.plan(region, weights=_MARK).partition(_MARK)
    weights = np.random.default_rng(0).normal(0, 0.05, _CHUNK_WEIGHTS).astype(np.float16).tobytes()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        small, large = Path(scratch, "small.engine"), Path(scratch, "large.engine")
        small.write_bytes(before + after)
        with large.open("wb") as file:
            file.writelines([before, *[weights] * _CHUNKS, after])
        costs = {"floor: cksum, 2 GB": run(["cksum", large], 2)}
        for name in ("kernels", "explain"):
            costs[f"{name}, no weights"] = run([*SASSINSPECT, name, small], 2)
            costs[f"{name}, 2 GB"] = run([*SASSINSPECT, name, large], 2)
    print("an engine")
    show(costs, "floor: cksum, 2 GB")


if __name__ == "__main__":
    main(*sys.argv[1:2])

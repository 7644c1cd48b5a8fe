"""Shows how time and heap grow with the input: each is built from corpora/ at full size and at a tenth.

    python benchmarks/scale.py [FOLDER]

FOLDER needs 2 GB of room. A speed of 0.10× beside the tenth is growth in proportion.
"""

import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from measure import SASSINSPECT, run, show

from sassinspect.readers.ncu.report import MAGIC, schema

CORPORA = Path(__file__).parent.parent / "corpora"


def blocks(report: bytes) -> Iterator[tuple[bytes, int, bool]]:
    """The file's header, then each block: its bytes, its launches, and whether it declares code or names."""
    at = len(MAGIC) + 4 + struct.unpack_from("<I", report, len(MAGIC))[0]
    yield report[:at], 0, True
    while at < len(report):
        (size,) = struct.unpack_from("<I", report, at)
        header = schema.parse("BlockHeader", report[at + 4 : at + 4 + size])
        end = at + 4 + size + header.payload_size
        yield report[at:end], header.kernels, bool(header.sources or header.strings.values)
        at = end


def repeat_launches(name: str, path: Path, enough: Callable[[int, int], bool]) -> None:
    """A recording, then its launches again and again until `enough(launches, bytes)`."""
    parts = list(blocks((CORPORA / "reports" / name).read_bytes()))
    again = [(data, launches) for data, launches, declares in parts if launches and not declares]
    with path.open("wb") as file:
        file.writelines(data for data, _, _ in parts)
        total = sum(launches for _, launches, _ in parts)
        for number in count():
            if enough(total, file.tell()):
                return
            data, launches = again[number % len(again)]
            file.write(data)
            total += launches


def repeat_listing(path: Path, size: int) -> None:
    """One listing again and again, each time with other kernel names."""
    text = max((CORPORA / "listings").glob("*cuobjdump*"), key=lambda each: each.stat().st_size).read_bytes()
    with path.open("wb") as file:
        for number in range(size // len(text)):
            file.write(text.replace(b"Function : ", b"Function : copy%d_" % number))


INPUTS: dict[str, Callable[[Path, float], None]] = {
    "a report of 100,000 launches": lambda path, share: repeat_launches(
        "zoo_five_counters.ncu-rep", path, lambda launches, _: launches >= share * 100_000
    ),
    "a report of 2 GB, with per-instruction counts": lambda path, share: repeat_launches(
        "zoo_full.ncu-rep", path, lambda _, size: size >= share * 2e9
    ),
    "a listing of 1 GB": lambda path, share: repeat_listing(path, int(share * 1e9)),
}


def main(folder: str | None = None) -> None:
    for name, build in INPUTS.items():
        costs = {}
        for size, share in (("a tenth", 0.1), ("whole", 1.0)):
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                build(path := Path(scratch, "input"), share)
                costs |= {
                    f"{each}, {size}": run([*SASSINSPECT, each, path]) for each in ("kernels", "explain")
                }
        print(name)
        show(costs, "kernels, a tenth")


if __name__ == "__main__":
    main(*sys.argv[1:2])

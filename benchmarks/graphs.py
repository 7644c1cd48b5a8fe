"""Times the graph of ever larger kernels, beside networkx, and the SVG of each kernel in a file.

    python benchmarks/graphs.py [report.ncu-rep]

The kernels are listings made here, so the times include reading the text, but not nvdisasm.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import networkx as nx

from sassinspect.analysis.cfg.graph import graphs_of
from sassinspect.analysis.function import analysis_of
from sassinspect.loading import load
from sassinspect.readers.io.source import Source
from sassinspect.render.drawing import Figure, Panel, draw

SIZES = (25_000, 50_000, 100_000, 200_000)
BLOCK = 10  # instructions
RUN = 2500  # blocks, after which a shape repeats. That keeps nests within `limits.MAX_LOOP_DEPTH`

#: Where each block of a run branches to.
SHAPES: dict[str, Callable[[int], int]] = {
    "loops in a row": lambda block: block - 3 if block % 4 == 3 else block + 1,
    "deep nests": lambda block: RUN - 1 - block if block >= RUN // 2 else block + 1,
    "irreducible": lambda block: (block + 2, block + 1, block - 1, block + 1)[block % 4],
    # The first third jumps into the middle of the nest that the rest makes.
    "irreducible nests": lambda block: min(2 * RUN // 3, 4 * RUN // 3 - 1 - block),
}


def listing(size: int, target: Callable[[int], int]) -> Iterator[str]:
    yield "\tcode for sm_90\n\t\tFunction : large\n"
    for at in range(size):
        text = f"FFMA R{at % 200}, R{at % 7}, R{at % 13}, R{at % 200}"
        if at % BLOCK == BLOCK - 1:
            run, block = divmod(at // BLOCK, RUN)
            text = f"@P0 BRA {(run * RUN + target(block)) * BLOCK * 16:#x}"
        yield f"        /*{at * 16:04x}*/   {text} ;\n"
    yield f"        /*{size * 16:04x}*/   EXIT ;\n"


def time_graphs() -> None:
    print(
        f"{'CPU s':18}{'instructions':>13}{'loops':>7}{'graph':>7}{'us each':>9}{'DOT':>7}{'dominators':>12}"
    )
    for shape, target in SHAPES.items():
        for size in SIZES:
            source = Source(shape, memoryview("".join(listing(size, target)).encode()))
            start = time.process_time()
            (graph,) = graphs_of(load([source]).kernels[0].functions).values()
            loops = len(graph.loops)
            built = time.process_time()
            draw([Panel(shape, "", [Figure(analysis_of(graph))])])
            drawn = time.process_time()
            nx.immediate_dominators(graph.cfg, 0)  # the first step of the textbook way to find loops
            peer = time.process_time() - drawn
            print(
                f"{shape:18}{size:13,}{loops:7,}{built - start:7.2f}{(built - start) / size * 1e6:9.1f}"
                f"{drawn - built:7.2f}{peer:12.2f}",
                flush=True,
            )


def time_pictures(file: str) -> None:
    def wall(*arguments: str) -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "sassinspect", *arguments], check=True, capture_output=True)
        return time.perf_counter() - start

    survey = load([file])
    print(
        f"\n{'wall s':>6} for the whole command\n{'SVG':>6}{'--full':>8}{'JSON':>6}{'SVG ÷ JSON':>12}  kernel"
    )
    with tempfile.TemporaryDirectory() as folder:
        for kernel in survey.top(10):
            command = ("cfg", file, "-k", f"^{re.escape(kernel.name)}$", "-o")
            svg, data = str(Path(folder, "graph.svg")), str(Path(folder, "graph.json"))
            folded, full, plain = wall(*command, svg), wall(*command, svg, "--full"), wall(*command, data)
            name = survey.names[kernel.name][:60]
            print(f"{folded:6.2f}{full:8.2f}{plain:6.2f}{folded / plain:12.1f}  {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", nargs="?", help="also time an SVG of its top ten kernels")
    file = parser.parse_args().file
    time_graphs()
    if file:
        time_pictures(file)


if __name__ == "__main__":
    main()

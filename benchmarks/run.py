"""Measures sassinspect beside ncu, an ncu_report script, cuobjdump and the floor, in one run.

python benchmarks/run.py --report R.ncu-rep --library libcublas.so.13 --cuobjdump --listing L.sass --scale
"""

import argparse
from pathlib import Path

import diff
import engine
import graphs
import library
import listing
import report
import scale


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    default = scale.CORPORA / "reports" / "zoo_full.ncu-rep"
    parser.add_argument("--report", type=Path, action="append", help="with per-instruction counts")
    parser.add_argument("--library", type=Path, action="append", default=[])
    parser.add_argument("--cuobjdump", action="store_true", help="on the first library; takes 20 minutes")
    parser.add_argument("--explain", type=Path, action="append", default=[], help="beside the first library")
    parser.add_argument("--newer", help="a later release of the first library, for diff")
    parser.add_argument("--graphs", action="store_true", help="graphs of up to 200,000 instructions")
    parser.add_argument("--listing", type=Path)
    parser.add_argument("--scale", action="store_true", help="build and read inputs of up to 2 GB")
    arguments = parser.parse_args()
    reports = arguments.report or [default]
    for path in reports:
        report.main(path)
    for number, path in enumerate(arguments.library):
        library.main(
            path, arguments.explain if number == 0 else (), cuobjdump=arguments.cuobjdump and number == 0
        )
    if arguments.newer:
        diff.main(str(arguments.library[0]), arguments.newer)
    if arguments.graphs:
        graphs.time_graphs()
        graphs.time_pictures(str(reports[0]))
    if arguments.listing:
        listing.main(arguments.listing)
    if arguments.scale:
        scale.main()
        engine.main()


if __name__ == "__main__":
    main()

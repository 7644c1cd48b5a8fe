"""Times `diff` of two releases of a library beside reading both, and the import beside Python alone.

    python benchmarks/diff.py old/libcublas.so.13 new/libcublas.so.13

`pip install --no-deps --target old nvidia-cublas==13.1.0.3` gets a release.
"""

import sys

from measure import SASSINSPECT, run_in_turn, show


def main(old: str, new: str, runs: int = 3) -> None:
    commands = ("grep --tensor -c", "diff", "diff --json", "diff --instructions")
    show(run_in_turn({name: [*SASSINSPECT, *name.split(), old, new] for name in commands}, runs), commands[0])
    scripts = ("pass", "import sassinspect")
    show(run_in_turn({script: [sys.executable, "-c", script] for script in scripts}, 10), scripts[0])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:3])

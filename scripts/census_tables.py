"""Writes the census tables in sassinspect/isa/nvidia/data/census/ from what nvdisasm prints.

    python scripts/census_tables.py            # every architecture, about half a minute each
    python scripts/census_tables.py sm_120a    # only these

Run it for a new architecture, and after adding an OPCODE.MODIFIER line or an operand rule.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Sequence

import numpy as np
from census_probe import OTHER, Key, explore, is_matrix, is_reserved
from numpy.typing import NDArray

from sassinspect.isa.nvidia.arch import sm_number
from sassinspect.isa.nvidia.census.table import ASK, FOLDER
from sassinspect.isa.nvidia.forms import UNKNOWN

ARCHITECTURES = (
    *("sm_75", "sm_80", "sm_86", "sm_87", "sm_88", "sm_89", "sm_90a"),
    *("sm_100a", "sm_101a", "sm_103a", "sm_107a", "sm_110a", "sm_120a", "sm_121a"),
)
_ANY = -1  # no legal word has these bits, so any answer will do

#: A leaf's text, or (byte, mask, the tree for other values, (value, tree) pairs).
Tree = str | tuple[int, int, "Tree", tuple[tuple[int, "Tree"], ...]]


def tree_of(key: Key) -> Tree:
    lines = list(key.texts.values())
    if key.matrix:
        # A reserved modifier may get a meaning later, so such a word goes to nvdisasm under its bare opcode.
        usual = Counter(_opcode(line) for line in lines if line).most_common(1)[0][0]
        lines = [line if line and not is_reserved(line) else ASK + _opcode(line or usual) for line in lines]
    names = sorted({line for line in lines if line})
    numbers = {name: number for number, name in enumerate(names)}
    axes = [(byte, mask, values) for byte, (mask, values) in key.axes().items()]
    grid = np.array([numbers[line] if line else _ANY for line in lines])
    return _split(grid.reshape([len(values) for *_, values in axes]), axes, names, key)


def _opcode(line: str) -> str:
    return re.split("[. ]", line)[0]


def _split(
    grid: NDArray[np.int64], axes: list[tuple[int, int, list[int]]], names: list[str], key: Key
) -> Tree:
    if not axes:
        return names[int(grid)]
    (byte, mask, values), *rest = axes
    merged = grid.max(axis=0)
    if ((grid == merged) | (grid == _ANY)).all():
        return _split(merged, rest, names, key)
    trees = {
        value: _split(part, rest, names, key)
        for value, part in zip(values, grid, strict=True)
        if (part != _ANY).any()
    }
    usual = Counter(trees.values()).most_common(1)[0][0]
    other = trees.get(OTHER, usual) if key.is_operand(byte) else usual
    return byte, mask, other, tuple((value, tree) for value, tree in trees.items() if tree != other)


def table_text(keys: dict[int, Key], silent: set[int]) -> str:
    """The layout that census_table.py reads, one entry to a line."""
    trees = {number: tree_of(key) for number, key in keys.items()} | dict.fromkeys(silent, UNKNOWN.name)
    parts: dict[Tree, None] = {}

    def collect(tree: Tree) -> None:
        if not isinstance(tree, str) and tree not in parts:
            for child in (tree[2], *(child for _, child in tree[3])):
                collect(child)
        parts[tree] = None

    for _, tree in sorted(trees.items()):
        collect(tree)
    # Counting takes time by the highest leaf in the code, so the many matrix leaves come last.
    texts = {ASK, *(part for part in parts if isinstance(part, str))}
    leaves = sorted(texts, key=lambda line: (not line.startswith(ASK), is_matrix(line), line))
    tests = [part for part in parts if not isinstance(part, str)]
    state = {part: number for number, part in enumerate([*leaves, *tests])}
    sections: dict[str, Sequence[object]] = {
        "leaves": leaves,
        "tests": [
            [byte, mask, state[other], [value for value, _ in cases], [state[tree] for _, tree in cases]]
            for byte, mask, other, cases in tests
        ],
        "keys": [[number, state[tree]] for number, tree in sorted(trees.items())],
    }
    lists = (
        f'"{name}":[\n' + ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows) + "\n]"
        for name, rows in sections.items()
    )
    return "{" + ",\n".join(lists) + "}\n"


def store(new: dict[int, str]) -> None:
    """Rewrites the folder. Architectures with equal tables share the file of the oldest."""
    index_path = FOLDER / "index.json"
    index = json.loads(index_path.read_text()) if index_path.exists() else {}
    tables = {int(number): (FOLDER / name).read_text() for number, name in index.items()} | new
    for path in FOLDER.glob("sm_*.json"):
        path.unlink()
    files: dict[str, str] = {}
    index = {number: files.setdefault(table, f"sm_{number}.json") for number, table in sorted(tables.items())}
    for table, name in files.items():
        (FOLDER / name).write_text(table)
    index_path.write_text(json.dumps(index, indent=0) + "\n")


def main() -> None:
    for arch in sys.argv[1:] or ARCHITECTURES:
        number = sm_number(arch)
        if number is None:
            raise SystemExit(f"{arch} is not an architecture such as sm_90a")
        stored = [json.loads(path.read_text()) for path in FOLDER.glob("sm_*.json")]
        keys, silent = explore(arch, {key for table in stored for key, _ in table["keys"]})
        store({number: table_text(keys, silent)})
        print(f"{arch}: {len(keys)} keys")


if __name__ == "__main__":
    main()

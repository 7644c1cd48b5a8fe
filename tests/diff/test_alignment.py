"""Sequence alignment, against the textbook's table."""

from hypothesis import given
from hypothesis import strategies as st

from sassinspect.diff.alignment import align, align_blocks

TEXTS = st.text("abcd", max_size=40)


def longest_common(old, new):
    row = [0] * (len(new) + 1)
    for item in old:
        above, row = row, [0]
        for at, other in enumerate(new):
            row.append(above[at] + 1 if item == other else max(row[-1], above[at + 1]))
    return row[-1]


def paired(rows, old, new):
    assert [left for left, _ in rows if left is not None] == list(range(len(old)))
    assert [right for _, right in rows if right is not None] == list(range(len(new)))
    return [(old[left], new[right]) for left, right in rows if left is not None and right is not None]


@given(TEXTS, TEXTS)
def test_align_finds_a_longest_common_subsequence(old, new):
    pairs = paired(align(old, new), old, new)
    assert all(left == right for left, right in pairs)
    assert len(pairs) == longest_common(old, new)


@given(st.lists(st.text("abcd", min_size=1, max_size=5), max_size=8))
def test_blocks_pair_with_themselves(blocks):
    assert align_blocks(blocks, blocks) == [(at, at) for at in range(len(blocks))]


def test_very_many_blocks():
    old = [[f"op{number}", "BRA"] for number in range(600)]
    new = [["new"], *old[:300], ["op300", "MOV", "BRA"], *old[301:]]
    assert paired(align_blocks(old, new), old, new) == list(zip(old, new[1:], strict=True))

"""Counts the forms in machine code from sm_70 on, straight from the instruction words."""

from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassinspect.isa.nvidia import text
from sassinspect.isa.nvidia.arch import WORD_BYTES, sm_number
from sassinspect.isa.nvidia.census.table import ASK, table_for
from sassinspect.isa.nvidia.forms import form_in
from sassinspect.model.code import Census
from sassinspect.model.instruction import Form

# A batch and its temporaries stay in the processor's cache.
_BATCH_BYTES = 1 << 19
_BATCH_SECTIONS = 128
_ALWAYS = 7  # PT or UPT in bits 12-15


class _Batch(NamedTuple):
    sizes: list[int]  # of its sections, in words
    code: bytes
    leaves: NDArray[np.int32]  # for each word, an index into the texts that came with the batch


class Tally(NamedTuple):
    """The census of some functions as plain data: a row for each, and a column for each form."""

    texts: list[str]  # one that has each column's form
    table: bytes  # the rows, of native integers
    kind: str  # their type code
    unguarded: list[int]  # matrix instructions in each function

    def rows(self) -> list[Census]:
        return Census.rows(list(map(form_in, self.texts)), array(self.kind, self.table), self.unguarded)


def tallies(codes: Sequence[bytes | memoryview], arch: str) -> list[Tally]:
    """The census of each text section. A word that nothing can name counts as `UNKNOWN`."""
    texts, batches = _name(codes, arch)
    return [_count(batch, texts) for batch in batches]


def count(codes: Sequence[bytes | memoryview], arch: str) -> list[Census]:
    return [row for tally in tallies(codes, arch) for row in tally.rows()]


def forms(code: bytes | memoryview, arch: str) -> list[Form]:
    """The form of each word."""
    texts, (batch,) = _name([code], arch)
    leaves = batch.leaves.tolist()
    named = {leaf: form_in(texts[leaf].removeprefix(ASK)) for leaf in set(leaves)}
    return [named[leaf] for leaf in leaves]


def _name(codes: Sequence[bytes | memoryview], arch: str) -> tuple[list[str], list[_Batch]]:
    table = table_for(sm_number(arch))
    batches = [_Batch(sizes, code, table.leaves_of(code)) for sizes, code in _joined(codes)]
    unnamed = [batch for batch in batches if batch.code and batch.leaves.min() < table.questions]
    if not unnamed:
        return table.leaves, batches

    from sassinspect.isa.nvidia.census import fallback

    places = [(batch.leaves < table.questions).nonzero()[0] for batch in unnamed]
    words = [
        np.frombuffer(batch.code, "<u8").reshape(-1, 2)[at] for batch, at in zip(unnamed, places, strict=True)
    ]
    answers, groups = fallback.texts_of(np.concatenate(words), arch)
    answered = np.array([text.split(answer) is not None for answer in answers])
    for batch, at in zip(unnamed, places, strict=True):
        own, groups = groups[: len(at)], groups[len(at) :]
        batch.leaves[at] = np.where(answered[own], own + len(table.leaves), batch.leaves[at])
    return table.leaves + answers, batches


def _joined(codes: Sequence[bytes | memoryview]) -> Iterator[tuple[list[int], bytes]]:
    """Runs of sections, without the bytes after a section's last whole word."""
    run: list[bytes | memoryview] = []
    total = 0
    for number, code in enumerate(codes, 1):
        size = len(code)
        run.append(code[: -(size % WORD_BYTES)] if size % WORD_BYTES else code)
        total += size
        if total >= _BATCH_BYTES or len(run) == _BATCH_SECTIONS or number == len(codes):
            yield [len(section) // WORD_BYTES for section in run], b"".join(run)
            run, total = [], 0


def _count(batch: _Batch, texts: list[str]) -> Tally:
    """Fills a table with a row for each section and a column for each form that the batch has."""
    rows, width = len(batch.sizes), int(batch.leaves.max(initial=0)) + 1
    cells = np.arange(0, rows * width, width).repeat(batch.sizes)
    cells += batch.leaves
    by_leaf = np.bincount(cells, minlength=rows * width).reshape(rows, width)
    seen = np.flatnonzero(by_leaf.any(axis=0))
    counts = by_leaf.take(seen, axis=1)
    shown = [texts[leaf].removeprefix(ASK) for leaf in seen.tolist()]
    columns = list(map(form_in, shown))

    unguarded = [0] * rows
    if any(is_matrix := [form.matrix is not None for form in columns]):
        matrix_leaves = np.zeros(width, np.bool_)
        matrix_leaves[seen] = is_matrix
        at = matrix_leaves.take(batch.leaves).nonzero()[0]
        guards = np.frombuffer(batch.code, np.uint8)[at * WORD_BYTES + 1] >> 4
        unguarded = np.bincount(cells[at[guards == _ALWAYS]] // width, minlength=rows).tolist()

    distinct = dict(zip(columns, shown, strict=True))
    if len(distinct) < len(columns):
        counts = _merged(columns, counts)
    kind = "H" if max(batch.sizes) < 1 << 16 else "I"
    return Tally(list(distinct.values()), counts.astype(kind).tobytes(), kind, unguarded)


def _merged(columns: list[Form], counts: NDArray[np.intp]) -> NDArray[np.intp]:
    """Adds up the columns of different texts that have one form."""
    place = {form: column for column, form in enumerate(dict.fromkeys(columns))}
    merged = np.zeros((len(counts), len(place)), np.intp)
    np.add.at(merged.T, [place[form] for form in columns], counts.T)
    return merged

"""Finds instructions in machine code from sm_70 on, and shows nvdisasm as few words as it can.

The census settles most words. The others fall into groups that have one text, or one mnemonic where that is
all that matters, and one word of each group is disassembled.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassinspect import processes, workers
from sassinspect.batches import batches
from sassinspect.isa.interface import Found, Sought
from sassinspect.isa.nvidia import branches, nvdisasm, text
from sassinspect.isa.nvidia.arch import FIRST_WIDE, WORD_BYTES, sm_number
from sassinspect.isa.nvidia.census import census
from sassinspect.isa.nvidia.census.likeness import Likeness, signatures
from sassinspect.isa.nvidia.census.table import ASK, table_for
from sassinspect.isa.nvidia.forms import form_in
from sassinspect.isa.nvidia.texts import BASE
from sassinspect.model.code import Function
from sassinspect.model.progress import Progress

_BATCH_WORDS = 1 << 18
_WORDS_FOR_A_WORKER = 1 << 20
_ASKED_AT_ONCE = 128_000  # nvdisasm and its text take about 2 KB for each
_MOST_REMEMBERED = 4_000_000  # groups, of 12 bytes each and three times that while more are merged in
#: The answer for a group is one of these, or the number of its mnemonic if it matches.
_MISS, _NO_TEXT = -1, -2
_GROUP = np.dtype([("signature", "<u8"), ("word", f"V{WORD_BYTES}"), ("offset", "<u4")])


class _Sifted(NamedTuple):
    """What the census and the grouping make of some functions."""

    functions: Sequence[Function]
    starts: NDArray[np.intp]  # of each one's words, and the end
    groups: NDArray[np.void]
    kinds: NDArray[np.int32]  # each word's leaf, or its group, counted on from the last leaf


class Finder:
    """It remembers the answer for each group, so nothing is disassembled twice while memory allows."""

    def __init__(self, sought: Sought, progress: Progress) -> None:
        self._sought, self._progress = sought, progress
        self._archs: dict[str, _ArchFinder] = {}

    def __call__(self, functions: Sequence[Function], most_open: int | None = None) -> dict[Function, Found]:
        by_arch = defaultdict(list)
        for function in functions:
            if function.arch and (sm_number(function.arch) or 0) >= FIRST_WIDE and not function.lists_words:
                by_arch[nvdisasm.target_of(function.arch)].append(function)
        if sum(each.remembered for each in self._archs.values()) > _MOST_REMEMBERED:
            self._archs.clear()
        for target in by_arch.keys() - self._archs.keys():
            self._archs[target] = _ArchFinder(by_arch[target][0].arch or "", self._sought, self._progress)
        sifted = {
            self._archs[target]: self._archs[target].sift(own, most_open) for target, own in by_arch.items()
        }
        with processes.pool(workers.cores()) as pool:
            list(pool.map(_ArchFinder.ask, sifted, sifted.values()))
        return dict(each for finder, runs in sifted.items() for run in runs for each in finder.matches(run))


class _ArchFinder:
    def __init__(self, arch: str, sought: Sought, progress: Progress) -> None:
        self._arch, self._sought, self._progress = arch, sought, progress
        self._table = table_for(sm_number(arch))
        forms = [None if leaf.startswith(ASK) else form_in(leaf) for leaf in self._table.leaves]
        fits = [form and sought.fits(form) for form in forms]
        # A rule's message names each match, which the census can do only for a matrix instruction.
        is_named = [sought.whole_line or bool(form and form.matrix) for form in forms]
        self._is_open = np.array(
            [fit is None or (fit and not named) for fit, named in zip(fits, is_named, strict=True)]
        )
        self._mnemonics: dict[str, int] = {}
        self._of_leaf = np.array(
            [
                self._number(form.name) if form and fit else _MISS
                for form, fit in zip(forms, fits, strict=True)
            ],
            np.int32,
        )
        self._likeness = Likeness.of([form and form.opcode for form in forms], whole_line=sought.whole_line)
        self._known = np.zeros(0, np.uint64)  # sorted
        self._answers = np.zeros(0, np.int32)

    @property
    def remembered(self) -> int:
        return len(self._known)

    def sift(self, functions: Sequence[Function], most_open: int | None) -> list[_Sifted]:
        runs = list(batches(functions, _size, _BATCH_WORDS))
        most = sum(map(_size, functions)) // _WORDS_FOR_A_WORKER
        sifted: list[_Sifted] = []
        for arrays in workers.spread(partial(self._sifted, most_open), runs, most):
            self._progress(f"reading {self._arch} code", len(sifted), len(runs))
            sifted.append(_Sifted(runs[len(sifted)], *arrays))
        return sifted

    def ask(self, runs: Sequence[_Sifted]) -> None:
        """Gets the answers for their groups."""
        signed, first = np.unique(
            np.concatenate([run.groups["signature"] for run in runs]), return_index=True
        )
        first = first[~np.isin(signed, self._known, assume_unique=True)]
        groups = np.concatenate([run.groups for run in runs])[first]
        answers = np.full(len(groups), _NO_TEXT, np.int32)
        for start in range(0, len(groups), _ASKED_AT_ONCE):
            self._progress(f"decoding {self._arch} code", start, len(groups))
            some = groups[start : start + _ASKED_AT_ONCE]
            with suppress(nvdisasm.GaveUpError):
                answers[start : start + len(some)] = self._answers_for(some)
        known = np.concatenate([self._known, groups["signature"]])
        order = known.argsort()
        self._known, self._answers = known[order], np.concatenate([self._answers, answers])[order]

    def matches(self, run: _Sifted) -> Iterator[tuple[Function, Found]]:
        """Without the functions that have no machine code, or a word without a text that may match."""
        of_group = self._answers.take(self._known.searchsorted(run.groups["signature"]))
        answers, names = np.concatenate([self._of_leaf, of_group]).take(run.kinds), list(self._mnemonics)
        for function, own in zip(run.functions, np.split(answers, run.starts[1:-1]), strict=True):
            if own.size and own.min() > _NO_TEXT:
                positions = (own >= 0).nonzero()[0].astype(np.int32)
                yield (
                    function,
                    Found(positions.data, (positions * WORD_BYTES).data, own[positions].data, names),
                )

    def _sifted(
        self, most_open: int | None, functions: Sequence[Function]
    ) -> tuple[NDArray[np.intp], NDArray[np.void], NDArray[np.int32]]:
        bodies = [function.body() for function in functions]
        codes = [(body.code or b"") if body.texts is None else b"" for body in bodies]
        codes = [code[: len(code) - len(code) % WORD_BYTES] for code in codes]
        starts, code = np.cumsum([0, *map(len, codes)]) // WORD_BYTES, b"".join(codes)
        kinds = self._table.leaves_of(code)
        open_ = self._is_open.take(kinds).nonzero()[0]
        firsts = open_.searchsorted(starts)
        offsets = (open_ - starts[:-1].repeat(np.diff(firsts))) * WORD_BYTES
        if most_open is not None:
            is_early = np.arange(len(open_)) - firsts[:-1].repeat(np.diff(firsts)) < most_open
            open_, offsets = open_[is_early], offsets[is_early]
        words = np.frombuffer(code, "<u8").reshape(-1, 2).take(open_, axis=0)
        signed = signatures(words, offsets, self._likeness.take(kinds.take(open_)))
        distinct, group = np.unique(signed, return_inverse=True)
        example = np.zeros(len(distinct), np.intp)
        example[group] = np.arange(len(group))
        groups = np.zeros(len(distinct), _GROUP)
        groups["signature"], groups["offset"] = distinct, offsets[example]
        groups["word"] = words[example].view(f"V{WORD_BYTES}").ravel()
        kinds[open_] = group + len(self._of_leaf)
        return starts, groups, kinds

    def _answers_for(self, groups: NDArray[np.void]) -> NDArray[np.int32]:
        answers, offsets = np.full(len(groups), _NO_TEXT, np.int32), groups["offset"].tolist()
        is_unprinted = np.ones(len(groups), np.bool_)
        for address, line in nvdisasm.disassemble(groups["word"].tobytes(), self._arch, base=BASE).items():
            index = (address - BASE) // WORD_BYTES
            answers[index] = self._answer(branches.rebased(line, address - offsets[index]))
            is_unprinted[index] = False
        if is_unprinted.any():  # such a word is shown as its form, and then in hex
            forms = census.forms(groups["word"][is_unprinted].tobytes(), self._arch)
            answers[is_unprinted] = [
                _MISS if self._sought.is_other_opcode(each) else _NO_TEXT for each in forms
            ]
        return answers

    def _number(self, mnemonic: str) -> int:
        return self._mnemonics.setdefault(mnemonic, len(self._mnemonics))

    def _answer(self, line: str) -> int:
        if not (parts := text.split(line)):
            return _NO_TEXT
        mnemonic = ".".join((parts.opcode, *parts.modifiers))
        is_match = self._sought.matches_text(form_in(line), mnemonic, parts.text)
        return self._number(mnemonic) if is_match else _MISS


def _size(function: Function) -> int:
    return function.census.instructions if function.census else 0

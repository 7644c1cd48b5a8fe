"""One typical step, as the rows of the page's timeline: the CPU, the GPU's streams, and the gaps.

A step can have 100,000 launches, so a row is a few columns of whole numbers. Times are in nanoseconds since
the step began. What many items have in common is worded once, in `subjects`.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sassinspect.analysis.shapes.operators import MODULE, operators_of, own_ranges
from sassinspect.analysis.timeline.intervals import Intervals
from sassinspect.analysis.timeline.lanes import Times, Work
from sassinspect.diagnosis.explain import Explanation
from sassinspect.diagnosis.kernel.result import Part
from sassinspect.diagnosis.step.layers import Row
from sassinspect.diagnosis.step.wall import StepAccount
from sassinspect.model.finding import fact
from sassinspect.model.launch import Launch
from sassinspect.model.timeline import WAITS, HostCall, Transfer
from sassinspect.render.json.documents import Json
from sassinspect.render.page.sentences import Links, known
from sassinspect.render.words import Words
from sassinspect.render.words.step import part_name

_MOST_STREAMS = 4  # rows; the last one holds all the other streams

_Positions = NDArray[np.intp]


class _Doing(IntEnum):
    """What the CPU is doing. The names are those of the looks in the style sheet."""

    CPU_LAUNCHING = 0
    CPU_WAITING = 1
    CPU_LOADING = 2
    CPU_OTHER = 3


def timeline_data(explanation: Explanation, rows: Sequence[Row], links: Links) -> Json | None:
    """Return what the script draws, or None for an input without a timeline."""
    step = explanation.overview and explanation.overview.step
    if not step or not step.steps.typical.wall_ns:
        return None
    return _Timeline(step, _Subjects(explanation, rows, links), Words(explanation.survey.subject)).data()


class _Subjects:
    """Numbers the timeline's kernels, copies and calls, each with its layer and its place in the model."""

    def __init__(self, explanation: Explanation, rows: Sequence[Row], links: Links) -> None:
        self._survey, self._numbers = explanation.survey, links.numbers
        self._words = Words(explanation.survey.subject)
        self._row_of = {launch: at for at, row in enumerate(rows) for launch in row.launches}
        self._known: dict[Hashable, int] = {}
        self.all: list[Json] = []

    def of_work(self, work: Work) -> int:
        if isinstance(work, Transfer):
            return self._of_transfer(work)
        kernel, layer = self._survey.kernel_of.get(work), self._row_of.get(work)
        return self._number(
            (kernel or work.name, layer, work.ranges, work.call and work.call.source),
            lambda: known(
                kernel=kernel and self._numbers.get(kernel),
                name=None if kernel in self._numbers else self._survey.names.get(work.name, work.name),
                layer=layer,
                ranges=_path(work),
                source=work.call and work.call.source,
            ),
        )

    def _of_transfer(self, copy: Transfer) -> int:
        said = fact("page-transfer", way=copy.kind.value, size=copy.bytes, is_pageable=copy.is_pageable)
        caller = self.of_call(copy.call) if copy.call else None
        return self._number(
            (copy.kind, copy.bytes, copy.is_pageable, caller),
            lambda: ({} if caller is None else self.all[caller]) | {"name": self._words.say(said)},
        )

    def of_call(self, call: HostCall) -> int:
        operators = " > ".join(dict.fromkeys(each.name for each in operators_of(call))) or None
        return self._number(
            (call.name, operators, call.ranges, call.source),
            lambda: known(name=call.name, operators=operators, ranges=_path(call), source=call.source),
        )

    def _number(self, key: Hashable, make: Callable[[], Json]) -> int:
        if key not in self._known:
            self.all.append(make())
            self._known[key] = len(self.all) - 1
        return self._known[key]


def _path(item: Launch | HostCall) -> str | None:
    return " > ".join(text.removeprefix(MODULE) for text in own_ranges(item)) or None


class _Timeline:
    def __init__(self, step: StepAccount, subjects: _Subjects, words: Words) -> None:
        self._step, self._subjects, self._words = step, subjects, words
        self._lane, self._host, self._typical = step.steps.lane, step.host, step.steps.typical
        self._look = cache(self._add_look)
        self._looks: list[Json] = []

    def data(self) -> Json:
        step, say = self._step, self._words.say
        rows = [*self._host_rows(), *self._stream_rows(), *self._gap_rows()]
        about = fact(
            "page-timeline",
            count=len(step.steps.timed),
            wall_ns=self._typical.wall_ns,
            has_calls=self._host.calls is not None,
            overhead_share=(step.overhead_ns or 0) / step.wall_ns,
        )
        return {
            "wall": round(self._typical.wall_ns),
            "rows": rows,
            "looks": self._looks,
            "subjects": self._subjects.all,
            "about": say(about),
            "queued": say(fact("page-cause"), form="queued"),
        }

    def _add_look(self, key: str) -> int:
        """A look is a colour with its name. Those of the CPU and of the gaps also say what they mean."""
        words = self._words
        name = words.say(fact("page-cpu"), form=key) if words.has("page-cpu", key) else part_name(words, key)
        means = words.say(fact("page-cause"), form=key) if words.has("page-cause", key) else None
        self._looks.append(known(key=key, name=name, means=means))
        return len(self._looks) - 1

    def _since(self, times: Times) -> list[int]:
        return _whole(times - self._typical.start_ns)

    def _times(self, starts: Times, ends: Times) -> Json:
        return {"starts": self._since(starts), "lengths": _whole(ends - starts)}

    def _stream_rows(self) -> list[Json]:
        """The busiest stream comes first."""
        lane, typical = self._lane, self._typical
        shown = np.flatnonzero((lane.starts < typical.end_ns) & (lane.ends > typical.start_ns)).tolist()
        busy: Counter[int | None] = Counter()
        for at in shown:
            busy[lane.work[at].stream] += round(lane.work[at].duration_ns or 0)
        streams = [stream for stream, _ in busy.most_common()]
        groups = [[each] for each in streams[: _MOST_STREAMS - 1]] + [streams[_MOST_STREAMS - 1 :]]
        return [
            self._work_row(np.array([at for at in shown if lane.work[at].stream in members]))
            | {"title": "GPU" if len(streams) == 1 else _stream_title(group)}
            for group in filter(None, groups)
            for members in [set(group)]
        ]

    def _work_row(self, positions: _Positions) -> Json:
        lane, host = self._lane, self._host
        # As in the bar above it, kernels with matrix instructions count as products on the matrix units.
        parts = (self._step.work_parts[at] for at in positions.tolist())
        looks = [
            self._look((Part.TENSOR_PRODUCTS if each is Part.TENSOR_CODE else each).value) for each in parts
        ]
        work = [lane.work[at] for at in positions.tolist()]
        issuers = [
            int(at) if each.call else -1 for each, at in zip(work, host.issuers[positions], strict=True)
        ]
        return self._times(lane.starts[positions], lane.ends[positions]) | {
            "kind": "work",
            "looks": looks,
            "subjects": list(map(self._subjects.of_work, work)),
            "calls": issuers,
            "issued": self._since(host.starts[host.issuers[positions]]),
        }

    def _gap_rows(self) -> list[Json]:
        gaps = self._step.typical_gaps
        real = gaps.ends - gaps.starts >= 1
        causes = [
            {"look": self._look(cause.value), "lengths": _whole(times[real])}
            for cause, times in gaps.causes.items()
            if (times[real] >= 1).any()
        ]
        row = {"kind": "gap", "title": "Idle", "causes": causes}
        return [row | self._times(gaps.starts[real], gaps.ends[real])] if causes else []

    def _host_rows(self) -> list[Json]:
        """An item leads up to a call or is a wait in one. Calls that were only inferred are not drawn."""
        host, calls = self._host, self._host.calls
        if calls is None:
            return []
        starts, ends, doing, numbers = self._host_items(calls)
        if not len(starts):
            return []
        first_work = np.full(len(calls), -1)
        first_work[host.issuers[::-1]] = np.arange(len(host.issuers))[::-1]
        work, subjects = self._lane.work, self._subjects
        row = {
            "kind": "host",
            "title": "CPU",
            "looks": [self._look(_Doing(each).name.lower()) for each in doing.tolist()],
            "calls": numbers.tolist(),
            "callStarts": self._since(host.starts[numbers]),
            "callLengths": _whole(host.ends[numbers] - host.starts[numbers]),
            "callSubjects": [subjects.of_call(calls[at]) if at >= 0 else -1 for at in numbers.tolist()],
            "subjects": [
                subjects.of_work(work[at]) if number >= 0 and at >= 0 else -1
                for number, at in zip(numbers.tolist(), first_work[numbers].tolist(), strict=True)
            ],
        }
        return [row | self._times(starts, ends)]

    def _host_items(self, calls: Sequence[HostCall]) -> tuple[Times, Times, _Positions, _Positions]:
        """Cut the step into stretches that do not overlap, each with what the CPU does and its call or -1."""
        host, typical = self._host, self._typical
        reach = np.maximum.accumulate(host.ends)
        worked = host.launching_ns + host.other_ns
        # A call that took longer than the CPU worked for it was held up by the GPU.
        is_held = host.blocks | np.array([each.kind in WAITS for each in calls])
        is_held |= host.ends - host.starts > worked + 1
        waits = Intervals(host.starts[is_held], host.ends[is_held])
        before = np.concatenate([host.starts[:1], reach[:-1]])[host.waits_before]
        unseen = Intervals(before, np.maximum(before, (host.starts - worked)[host.waits_before]))
        # A later one wins where they overlap.
        layers = (
            (unseen, _Doing.CPU_WAITING, False),
            (waits, _Doing.CPU_WAITING, True),
            (host.other, _Doing.CPU_OTHER, False),
            (host.loading, _Doing.CPU_LOADING, False),
        )
        cuts = [edges for each, _, _ in layers for edges in (each.starts, each.ends)]
        edges = np.concatenate([[typical.start_ns], reach, *cuts])
        edges = np.unique(np.clip(edges, typical.start_ns, typical.end_ns))
        starts, ends = edges[:-1], edges[1:]
        numbers = np.searchsorted(reach, (starts + ends) / 2)
        doing = np.where(numbers < len(calls), _Doing.CPU_LAUNCHING, -1)
        for intervals, what, is_in_call in layers:
            covered = intervals.within(starts, ends) > (ends - starts) / 2
            doing[covered] = what
            numbers[covered] = numbers[covered] if is_in_call else -1
        firsts = np.flatnonzero((np.diff(doing, prepend=-2) != 0) | (np.diff(numbers, prepend=-2) != 0))
        stops = np.append(starts[firsts[1:]], ends[-1:])
        kept = (doing[firsts] >= 0) & (stops - starts[firsts] >= 1)
        return starts[firsts][kept], stops[kept], doing[firsts][kept], numbers[firsts][kept]


def _whole(times: Times) -> list[int]:
    rounded: list[int] = np.rint(times).astype(np.int64).tolist()
    return rounded


def _stream_title(streams: Sequence[int | None]) -> str:
    if len(streams) > 1:
        return f"{len(streams):,} more"
    return "GPU" if streams[0] is None else f"Stream {streams[0]}"

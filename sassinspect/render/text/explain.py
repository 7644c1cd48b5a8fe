"""An explanation as text: the answer, then the kernels, those that share a cause together."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from sassinspect.diagnosis.explain import Explanation
from sassinspect.diagnosis.network import LayerProduct
from sassinspect.model.finding import Finding, fact
from sassinspect.model.kernel import Kernel, Verdict
from sassinspect.names import shorten
from sassinspect.phrases import counted, listed, percent
from sassinspect.render.labels import labels
from sassinspect.render.styles import VERDICT_STYLES
from sassinspect.render.text.overview import overview_lines
from sassinspect.render.text.terminal import Line, Piece, Terminal, table, text_of
from sassinspect.render.words import Words, dimensions, plain
from sassinspect.render.words.kernels import summary

#: These are about one kernel, and do not keep it from the group that shares its cause.
_ASIDES = ("myelin-fusion", "counter-inflated")
_MOST_MEMBERS = 12
_MENTION_WIDTH = 48
_BESIDE_THE_NAME = 34  # columns for the launches, the time and the verdict
_INDENT = 2
_NEXT = ("Next: ", "bold cyan")

_Step = tuple[str, str | None]  # the advice and its command


def explanation_lines(explanation: Explanation, terminal: Terminal) -> Iterator[Line]:
    writer = _Writer(explanation, terminal)
    yield from terminal.prose(headline_text(explanation), style="bold")
    yield from overview_lines(explanation.overview, explanation.survey, terminal)
    for finding in explanation.findings:
        yield []
        yield from writer.finding(finding, writer.words.say(finding.facts), indent=0)
    if explanation.layers:
        yield []
        yield from _layer_table(explanation, terminal)
    for group in groups(explanation):
        yield []
        yield from writer.group(group)
    if rest := Counter(kernel.verdict for kernel in list(explanation.kernels)[len(explanation.detailed) :]):
        verdicts = listed(f"{count:,} {verdict}" for verdict, count in rest.most_common())
        yield []
        yield from terminal.prose(f"And {counted(rest.total(), 'more kernel')}: {verdicts}.")
    for footnote in writer.footnotes:
        yield []
        yield from terminal.prose(footnote)


def groups(explanation: Explanation) -> list[list[Kernel]]:
    """The kernels that share a verdict and a cause. Those with a next step come first."""
    found: dict[object, list[Kernel]] = {}
    for kernel in explanation.detailed:
        causes = [finding for finding in explanation.kernels[kernel] if finding.code not in _ASIDES]
        key = (kernel.verdict, *(each.cause for each in causes))
        # A matrix loop with a finding is described in full, which is too much for a member of a group.
        found.setdefault(kernel if causes and kernel in explanation.efficiency else key, []).append(kernel)
    return sorted(found.values(), key=lambda group: not any(f.advice for f in explanation.kernels[group[0]]))


def headline_text(explanation: Explanation) -> str:
    return Words(explanation.survey.kernels[0]).say(*explanation.headline)


def runs_as_text(product: LayerProduct) -> str:
    return listed(product.runs_as) if product.on_matrix_units else " + ".join(product.runs_as)


def _layer_table(explanation: Explanation, terminal: Terminal) -> Iterator[Line]:
    rows: list[list[Piece]] = [[(name, "bold") for name in ("layer", "type", "product", "runs as")]]
    for product in explanation.layers:
        runs_as = (runs_as_text(product), "green" if product.on_matrix_units else "")
        for number, layer in enumerate(product.layers):
            name = f"or {layer.name}" if number else layer.name
            rows.append([name, layer.number_type or "?", dimensions(layer) or "?", runs_as])
    if terminal.width:
        others = sum(max(len(text_of(row[column])) for row in rows) + 2 for column in (1, 2, 3))
        short = shorten((text_of(row[0]) for row in rows[1:]), max(terminal.width - others, 16))
        rows[1:] = ([short[text_of(row[0])], *row[1:]] for row in rows[1:])
    return table(rows, "<<<<")


class _Writer:
    def __init__(self, explanation: Explanation, terminal: Terminal) -> None:
        self._terminal = terminal
        self.words = Words(explanation.survey.kernels[0])  # for the subject
        self._findings: Mapping[Kernel, Sequence[Finding]] = {
            kernel: [
                finding for finding in explanation.kernels[kernel] if finding not in explanation.findings
            ]
            for kernel in explanation.detailed
        }
        self._efficiency = explanation.efficiency
        self._total_ns = sum(kernel.duration_ns or 0 for kernel in explanation.kernels)
        beside = _BESIDE_THE_NAME if explanation.survey.is_profile else len("  present")
        width = terminal.width and max(terminal.width - beside, 24)
        self._labels = labels(explanation.detailed, explanation.survey.names, width)
        self._mentions = shorten(self._labels.values(), _MENTION_WIDTH)
        self._advised_for_all = set(map(self._step, explanation.findings))
        self._advised: dict[_Step, tuple[str, str]] = {}  # for whom each step was given, under which code
        self._referred: set[tuple[str, _Step]] = set()  # who was sent up to which step
        self._subject = "the whole input"
        self.footnotes: dict[str, None] = {}

    def group(self, kernels: Sequence[Kernel]) -> Iterator[Line]:
        first = kernels[0]
        self._subject, self.words = self._short(first), Words(first)
        if len(kernels) == 1:
            yield from self._heads(kernels)
            yield from self._note(self._sentence(first))
            for finding in self._findings[first]:
                yield from self.finding(finding, self.words.say(finding.facts))
            return
        shown = kernels if len(kernels) <= _MOST_MEMBERS + 1 else kernels[:_MOST_MEMBERS]
        sentences = {self._sentence(kernel) for kernel in kernels}
        for kernel, head in zip(shown, self._heads(shown), strict=True):
            yield head
            for finding in self._findings[kernel]:
                if finding.code == "myelin-fusion":
                    yield from self._note(self.words.say(finding.facts, form="brief"), "dim")
            if len(sentences) > 1:
                yield from self._note(self._sentence(kernel))
        if len(shown) < len(kernels):
            yield [(f"and {len(kernels) - len(shown):,} more", "bold")]
        if len(sentences) == 1:
            yield from self._note(sentences.pop())
        everyone = "Both" if len(kernels) == 2 else f"All {len(kernels):,}"
        for finding in self._findings[first]:
            if finding.code not in _ASIDES:
                message = self.words.say(
                    finding.facts, form="many", they=everyone, their=f"In {everyone.lower()}, the"
                )
                lead = "" if self.words.has(finding.facts.kind, "many") else f"{everyone}: "
                yield from self.finding(finding, message, lead=lead)
        yield from self._inflated(kernels)

    def finding(
        self, finding: Finding, message: str, indent: int = _INDENT, lead: Piece = ""
    ) -> Iterator[Line]:
        style = "dim" if finding.code == "myelin-fusion" else ""
        yield from self._terminal.prose(message, indent, style, lead, tag=f"[{finding.code}]")
        step = self._step(finding)
        if indent and step in self._advised_for_all:
            return
        if finding.advice and step in self._advised:
            subject, code = self._advised[step]
            if subject != self._subject and (self._subject, step) not in self._referred:
                self._referred.add((self._subject, step))
                several = sum(each == subject for each, _ in self._advised.values()) > 1
                text = f"As above for {subject}" + f", under {code}" * several
                yield from self._terminal.prose(text, indent, lead=_NEXT)
        elif finding.advice:
            self._advised[step] = (self._subject, finding.code)
            yield from self._terminal.prose(step[0], indent, lead=_NEXT)
            if finding.command:
                yield [" " * (indent + _INDENT), (finding.command, "cyan")]

    def _sentence(self, kernel: Kernel) -> str | None:
        unexplained = all(finding.code in _ASIDES for finding in self._findings[kernel])
        if kernel.verdict is Verdict.NONE and kernel.has_code and unexplained:
            return self.words.say(fact("not-in-code"))
        efficiency = self._efficiency.get(kernel)
        if (peak := efficiency.peak if efficiency else None) and peak.note:
            self.footnotes[f"Shares of peak are by {peak.source}."] = None
            peak = peak._replace(note=None)
        return plain(summary(kernel, efficiency, peak)) or None

    def _inflated(self, kernels: Sequence[Kernel]) -> Iterator[Line]:
        by_cause: dict[object, list[tuple[Kernel, Finding]]] = {}
        for kernel in kernels:
            for finding in self._findings[kernel]:
                if finding.code == "counter-inflated":
                    by_cause.setdefault(finding.cause, []).append((kernel, finding))
        for (kernel, finding), *others in by_cause.values():
            some = "each" if len(others) + 1 == len(kernels) else f"{len(others) + 1:,}"
            who, form = (f"{some} of them", "general") if others else (self._short(kernel), "one")
            yield from self.finding(finding, f"In {who}, {Words(kernel).say(finding.facts, form=form)}")

    def _step(self, finding: Finding) -> _Step:
        return self.words.say(*finding.advice), finding.command

    def _short(self, kernel: Kernel) -> str:
        return self._mentions[self._labels[kernel]]

    def _note(self, text: str | None, style: str = "") -> Iterator[Line]:
        if text:
            yield from self._terminal.prose(text, _INDENT, style)

    def _heads(self, kernels: Sequence[Kernel]) -> Iterator[Line]:
        rows = []
        for kernel in kernels:
            row: list[Piece] = [(self._labels[kernel], "bold")]
            if kernels[0].launches:
                row.append(counted(len(kernel.launches), "launch"))
            if self._total_ns:
                row.append(f"{percent((kernel.duration_ns or 0) / self._total_ns)} of time")
            rows.append([*row, (kernel.verdict.value, VERDICT_STYLES[kernel.verdict])])
        if self._terminal.width is None:  # a whole name may be too long to align others with
            return (line for row in rows for line in table([row], "<" * len(row)))
        return table(rows, "<" + ">" * (len(rows[0]) - 2) + "<")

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
from sassinspect.render.text.causes import ASIDES, cause_lines
from sassinspect.render.text.overview import WIDEST_NAME, overview_lines
from sassinspect.render.text.terminal import Line, Piece, Terminal, table, text_of
from sassinspect.render.words import Words, dimensions, plain
from sassinspect.render.words.kernels import summary

_MOST_MEMBERS = 12
_MENTION_WIDTH, _MOST_MENTIONED = 32, 3
_BESIDE_THE_NAME = 34  # columns for the launches, the time and the verdict
_INDENT = 2
_NEXT, _ALSO = ("Next: ", "bold cyan"), ("  Also  ", "bold cyan")

_Step = tuple[str, str | None]  # the advice and its command


def explanation_lines(explanation: Explanation, terminal: Terminal) -> Iterator[Line]:
    writer = _Writer(explanation, terminal)
    yield from terminal.prose(headline_text(explanation), style="bold")
    overview = explanation.overview
    asides = [each for each in explanation.findings if each.facts.kind == "only-traced"]
    answers = [each for each in explanation.findings if each not in asides]
    # What to do first is among the fixes, so the other steps follow those.
    fixes = {fix.step for fix in overview.fixes} if overview else set()
    for finding in answers:
        yield []
        yield from writer.finding(finding._replace(advice=()) if fixes else finding, indent=0)
    yield from overview_lines(overview, explanation.survey, terminal)
    for finding in answers if fixes else ():
        yield from writer.steps(
            finding._replace(advice=tuple(each for each in finding.advice if each not in fixes)), 0, _ALSO
        )
    for finding in asides:
        yield []
        yield from writer.finding(finding, indent=0)
    if explanation.layers:
        yield []
        yield from _layer_table(explanation, terminal)
    if explanation.is_brief and explanation.overview:
        yield []
        yield from cause_lines(explanation, explanation.overview, terminal)
        yield []
        yield from writer.inflated()
        yield from terminal.prose(writer.words.say(fact("more")), style="dim")
        return
    for group in groups(explanation):
        yield []
        yield from writer.group(group)
    if rest := Counter(kernel.verdict for kernel in list(explanation.kernels)[len(explanation.detailed) :]):
        verdicts = listed(f"{count:,} {verdict}" for verdict, count in rest.most_common())
        yield []
        yield from terminal.prose(f"And {counted(rest.total(), 'more kernel')}: {verdicts}.")
    if inflated := list(writer.inflated()):
        yield []
        yield from inflated
    for footnote in writer.footnotes:
        yield []
        yield from terminal.prose(footnote)


def groups(explanation: Explanation) -> list[list[Kernel]]:
    """The kernels that share a verdict and a cause. Those with a next step come first."""
    found: dict[object, list[Kernel]] = {}
    for kernel in explanation.detailed:
        causes = [finding for finding in explanation.kernels[kernel] if finding.code not in ASIDES]
        key = (kernel.verdict, *(each.cause for each in causes))
        # A matrix loop with a finding is described in full, which is too much for a member of a group.
        found.setdefault(kernel if causes and kernel in explanation.efficiency else key, []).append(kernel)
    return sorted(found.values(), key=lambda group: not any(f.advice for f in explanation.kernels[group[0]]))


def headline_text(explanation: Explanation) -> str:
    return Words(explanation.survey.subject).say(*explanation.headline)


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
        self.words = Words(explanation.survey.subject)  # for the subject
        self._names = explanation.survey.names
        self._inflated = {
            kernel: finding
            for kernel in explanation.kernels
            if kernel.launches
            for finding in explanation.kernels[kernel]
            if finding.code == "counter-inflated"
        }
        if len(explanation.kernels) == 1:
            self._inflated = {}
        said = {*explanation.findings, *self._inflated.values()}
        self._findings: Mapping[Kernel, Sequence[Finding]] = {
            kernel: [finding for finding in explanation.kernels[kernel] if finding not in said]
            for kernel in explanation.detailed
        }
        self._efficiency = explanation.efficiency
        self._total_ns = sum(kernel.duration_ns or 0 for kernel in explanation.kernels)
        beside = _BESIDE_THE_NAME if explanation.survey.is_profile else len("  present")
        width = max(terminal.width - beside, 24) if terminal.width else WIDEST_NAME
        self._labels = labels(explanation.detailed, self._names, width)
        self._advised_for_all = set(map(self._step, explanation.findings))
        self._advised: set[_Step] = set()  # for the kernels at hand
        self.footnotes: dict[str, None] = {}

    def group(self, kernels: Sequence[Kernel]) -> Iterator[Line]:
        first = kernels[0]
        self.words, self._advised = Words(first), set()
        if len(kernels) == 1:
            yield from self._heads(kernels)
            yield from self._note(self._sentence(first))
            for finding in self._findings[first]:
                yield from self.finding(finding)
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
            if finding.code not in ASIDES:
                message = self.words.say(
                    finding.facts, form="many", they=everyone, their=f"In {everyone.lower()}, the"
                )
                lead = "" if self.words.has(finding.facts.kind, "many") else f"{everyone}: "
                yield from self.finding(finding, message, lead=lead)

    def finding(
        self, finding: Finding, message: str | None = None, indent: int = _INDENT, lead: Piece = ""
    ) -> Iterator[Line]:
        style = "dim" if finding.code == "myelin-fusion" else ""
        message = message or self.words.say(finding.facts)
        yield from self._terminal.prose(message, indent, style, lead, tag=f"[{finding.code}]")
        if not indent or self._step(finding) not in self._advised_for_all:
            yield from self.steps(finding, indent, _NEXT)

    def steps(self, finding: Finding, indent: int, lead: Piece) -> Iterator[Line]:
        if finding.advice and (step := self._step(finding)) not in self._advised:
            self._advised.add(step)
            yield from self._terminal.prose(step[0], indent, lead=lead)
            if finding.command:
                yield [" " * (indent + _INDENT), (finding.command, "cyan")]

    def _sentence(self, kernel: Kernel) -> str | None:
        unexplained = all(finding.code in ASIDES for finding in self._findings[kernel])
        if kernel.verdict is Verdict.NONE and kernel.has_code and unexplained:
            return self.words.say(fact("not-in-code"))
        efficiency = self._efficiency.get(kernel)
        if (peak := efficiency.peak if efficiency else None) and peak.note:
            self.footnotes[f"Shares of peak are by {peak.source}."] = None
            peak = peak._replace(note=None)
        return plain(summary(kernel, efficiency, peak)) or None

    def inflated(self) -> Iterator[Line]:
        """One paragraph on all the counters that mislead, unless there is only one kernel."""
        if not self._inflated:
            return
        kernels, facts = list(self._inflated), [dict(each.facts.values) for each in self._inflated.values()]
        names = labels(kernels, self._names, _MENTION_WIDTH)
        who = listed(names.values()) if len(kernels) <= _MOST_MENTIONED else counted(len(kernels), "kernel")
        reasons = (self.words.say(fact("inflation", **each | {"use": None, "here": False})) for each in facts)
        metrics = tuple(dict.fromkeys(each["metric"] for each in facts))
        text = self.words.say(fact("all-inflated", who=who, metrics=metrics, reasons=tuple(reasons)))
        yield from self._terminal.prose(text, style="dim", tag="[counter-inflated]")

    def _step(self, finding: Finding) -> _Step:
        return self.words.say(*finding.advice), finding.command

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

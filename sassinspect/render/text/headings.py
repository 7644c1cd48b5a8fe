"""The lines above a kernel's listing or tree."""

from collections.abc import Iterator, Sequence

from sassinspect.analysis.profile.heat import Scale
from sassinspect.model.kernel import Verdict
from sassinspect.render.captions import heat_basis
from sassinspect.render.styles import VERDICT_STYLES
from sassinspect.render.text.terminal import Line, Terminal


def heading_lines(
    name: str, verdict: Verdict | None, facts: Sequence[str], scale: Scale, terminal: Terminal
) -> Iterator[Line]:
    yield [(name, "bold"), (f"  {verdict}", VERDICT_STYLES[verdict]) if verdict else ""]
    yield from terminal.prose(" · ".join(facts), style="dim")
    yield from terminal.prose(heat_basis(scale), style="dim")
    yield []

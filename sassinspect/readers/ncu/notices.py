"""The lines in which Nsight Compute says that it left something out of what it prints."""

import re
from collections.abc import Iterable, Iterator

from sassinspect.phrases import counted
from sassinspect.readers.io.source import Request, Source

#: What to do about each kind of notice, by the pattern of its text. Any error is a notice too.
_NOTICES = {
    "No lineinfo available": "compile with -lineinfo, or print the page with `--print-source sass`",
    "Sass source is not available": "profile without `--import-sass off`, or give the report with --code",
    "PTX source is not available": "the PTX page has no counts anyway: use `--print-source sass`",
    'Skipping "|Skipped |The following launches were ignored|Inconsistent number of profiled kernels'
    "|No (?:kernel|range)s were profiled": "",
}
_NOTICE = re.compile(rf"==(?:ERROR== .+|(?:WARNING|PROF)== (?:{'|'.join(_NOTICES)}).*)")
_NO_SOURCE = "==WARNING== Unable to open source file"
_LONGEST = 200
NO_RANGES = (
    "it is ncu's summary for each NVTX range, and no kernel ran in one: use `--print-summary per-kernel`"
)


def passed_on(lines: Iterable[str], source: Source, request: Request) -> Iterator[str]:
    """The same lines. After the last, the notices among them become a warning."""
    found: dict[str, None] = {}
    for line in lines:
        if "==" in line and (notice := _NOTICE.search(line)):
            found[notice[0]] = None
        yield line
    if found:
        request.warn(source, f"ncu left something out: {_summary(list(found))}")


def why_empty(text: str) -> str | None:
    """The cause for a text that has ncu's notices in place of a page."""
    if found := list(dict.fromkeys(_NOTICE.findall(text))):
        return f"ncu printed no kernel: {_summary(found)}"
    if _NO_SOURCE in text:
        return "ncu printed no kernel, for lack of its CUDA source: print the page with `--print-source sass`"
    return NO_RANGES if '"Domain","Range:' in text else None


def _summary(notices: list[str]) -> str:
    first = notices[0].partition("== ")[2].strip().rstrip(".:")
    step = next((step for pattern, step in _NOTICES.items() if re.match(pattern, first)), "")
    quoted = first if len(first) <= _LONGEST else f"{first[:_LONGEST]}..."
    more = f" (and {counted(len(notices) - 1, 'more notice')})" if notices[1:] else ""
    return f"{quoted}{more}{'; ' if step else ''}{step}"

"""Takes off what a launcher, a CI service, grep or a mail puts in front of each line of a text."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate
from os.path import commonprefix

from sassinspect.readers.text import encoding

#: pdsh, grep -H, docker compose. A label looks the same, but does not start most lines.
_NAME = r"(?![-\w]{2}:[-\w]{1,2}:)([\w./@+-]{1,200})(?::| +\|)"
#: Each ends before its space. A group captures what may tell apart processes whose lines are interleaved.
_KINDS = (
    # A time: ISO 8601 or of the day, bare or in brackets. GitHub may add the job, GitLab a stream.
    r"(?:[^\t\n]*\t[^\t\n]*\t(?=\d{4}-))?\[?(?:\d{4}-\d\d-\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d"
    r"(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?\]?(?: \d\d[OE]\+?(?= |$))?",
    r"#\d+ \d+\.\d+",  # docker build
    r"(?: ?>)+",  # a quotation
    r"(?=[ \d]{6,9}\t)(?: +\d+|\d{6,9})\t",  # cat -n, nl
    r" *\d+(?= +/\*| *$)",  # an editor's line numbers
    r" *([1-9]\d*|0)(?::(?![-\w]:[-\w]:)|-(?=\D|$))",  # srun -l, grep -n; not Triton's 01:-:-:-:1
    r"\[(?!B[-\d]{6}:)([^\[\]\n]{1,40})\](?:<std(?:out|err)>)?:?",  # MPI, torchrun; not CuAssembler's
    _NAME,
)
_MOST_STACKED = 4
_SAMPLED_LINES, _LONGEST = 200, 200
_ANY = re.compile(rf"\n(?:{'|'.join(_KINDS)})", re.MULTILINE)
#: The start of a listing or table behind something else, and a next line that does not go on as usual.
_BEHIND = re.compile(
    r'^[ \t]*+([^\s"].{0,200}?)(?:Metric Name {2,}Metric Unit|"ID","Process ID"'
    r'|"Address","Source"|\tcode for sm_\d)'
    r'.*\n(?![ \t]*["\n]|[ \t]*(?:---|\.|Function))',
    re.MULTILINE,
)


def without_prefix(data: memoryview, is_known: Callable[[memoryview], bool]) -> memoryview:
    """The text with each process's lines together, and no prefix. Anything else comes back as it is.

    A prefix counts only if the lines that have it make a known format without it, so a table keeps its IDs.
    """
    head = "\n" + encoding.head(data)
    for prefix in _candidates(head) if _ANY.search(head) else ():
        prefixed = (line for line in head.split("\n") if prefix.match(line))
        if is_known(_stripped("\n".join(prefixed), prefix)):
            return _stripped(encoding.whole(data), prefix)
    return data


def unknown_prefix(data: memoryview, is_known: Callable[[memoryview], bool], *, is_read: bool) -> str | None:
    """A prefix of no known kind, as one line has it, that hides a format, or spoils one that `is_read`."""
    head = encoding.head(data)
    if is_read:
        for mark in ("Metric Unit", '"Process ID"', '"Source"', "code for sm_"):
            if mark in head and (found := _BEHIND.match(head, head.rfind("\n", 0, head.index(mark)) + 1)):
                return found[1].strip()
        return None
    sample = [line for line in head.split("\n", _SAMPLED_LINES) if line.strip()]
    shapes = sorted(re.sub(r"\d+", "0", line[:_LONGEST].lstrip()) for line in sample)
    most = shapes[len(shapes) // 10 :][: len(shapes) - len(shapes) // 10 * 2]
    words = re.findall(r"\s*\S+(?=\s)", commonprefix(most))  # noqa: RUF071 (of lines, not paths)
    for shape in accumulate(words[:_MOST_STACKED]):
        prefix = re.compile(" *" + re.escape(shape).replace("0", r"\d+"))
        if is_known(_stripped(head, prefix)):
            return next((found[0].strip() for found in map(prefix.match, sample) if found), None)
    return None


def _candidates(head: str) -> Iterator[re.Pattern[str]]:
    """Each kind that starts runs of lines, the commonest first, with the kinds that follow it on them all."""

    def count(pattern: str, then: str = "") -> int:
        return sum(1 for _ in re.finditer(rf"\n(?>{pattern}){then}", head, re.MULTILINE))

    counts = {kind: count(kind) for kind in _KINDS}
    for pattern in sorted(_KINDS, key=lambda kind: -counts[kind]):
        lines = counts[pattern]
        if pattern == _NAME and 2 * lines <= count(r"(?=.)"):
            continue
        if lines and 2 * count(pattern, rf".*+(?=\n{pattern})") >= lines - 1:
            stacks = [pattern]
            while len(stacks) < _MOST_STACKED:
                longer = (f"(?>{stacks[-1]}) ?{kind}" for kind in _KINDS)
                if not (stack := next((each for each in longer if count(each) > 0.9 * lines), None)):
                    break
                stacks.append(stack)
            yield from map(re.compile, reversed(stacks))


def _stripped(text: str, prefix: re.Pattern[str]) -> memoryview:
    lines = text.removesuffix("\n").split("\n")
    matches = list(map(prefix.match, lines))
    found = list(filter(None, matches))
    is_spaced = all(match.string[match.end() :][:1] in ("", " ") for match in found)
    # A tag that no two lines share is a line's number, not a process.
    tags = [
        group for group in range(1, prefix.groups + 1) if len({match[group] for match in found}) < len(found)
    ]
    processes: dict[tuple[str, ...], list[str]] = {}
    current = processes[()] = []
    for line, match in zip(lines, matches, strict=True):
        if match:
            current = processes.setdefault(tuple(match[group] for group in tags), [])
        current.append(line[match.end() + is_spaced :] if match else line)
    joined = "\n".join(line for each in processes.values() for line in each)
    return memoryview((joined + "\n" * text.endswith("\n")).encode())

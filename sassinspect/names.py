"""Kernel names for people: demangled, and shortened so that they still differ."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, takewhile

_ANONYMOUS = re.compile(r"\(anonymous namespace\)::|<unnamed>::|_GLOBAL__N__\w+::")
_STATIC = re.compile(r"__nv_static_(\d{1,4})_")  # -rdc puts a hash of that length before a static's symbol
_NAMESPACE = re.compile(r"\b\w+(?:::)+(?!:|kernel<)")  # gemvx::kernel<…> has no other name
_CAST = re.compile(r"\((?:unsigned )?(?:int|bool|long|char)\)")
_RETURN_TYPE = re.compile(r"\bvoid (?=[\w:]+<)")  # of the function that a lambda stands in
# A lambda within a lambda, as LLVM, GNU and NVIDIA spell it. Only the innermost one tells anything.
_OUTER_LAMBDA = re.compile(
    r"::(?:'lambda\d*'\(\)|\{lambda\(\)#\d+\}|\[lambda\(\) \(instance \d+\)\])::operator ?\(\)\(\) const"
)
_LAMBDA = re.compile(
    r"(?:\([^()]*\))?::(?:'lambda\d*'|[{[]lambda)(\([^()]*\))(?:#\d+\}| \(instance \d+\)\])?"
)
_WRAPPER = re.compile(r"\w+<(\w{16,})>")  # Kernel2<cutlass_80_tensorop_…>
_TELLING_ARGUMENT = re.compile(r"\b(?=\w*[A-Z_])[A-Za-z]\w{7,}")
_DULL_ARGUMENT = re.compile(r"gpu_kernel|Tensor(?:Iterator|List)|(?:[AB]Unary|Binary)Functor|BFloat16|\w+_t$")
_RUNNER = re.compile(r"\w*(?:elementwise|multi_tensor_apply|reduce)_kernel<")
_SHORTEST_HEAD = 8
_MOST_WINDOWS = 3


@lru_cache(maxsize=1 << 12)
def demangle(symbol: str) -> str:
    if static := _STATIC.match(symbol):
        symbol = symbol[static.end() + int(static[1]) + 1 :] or symbol
    if not symbol.startswith("_Z"):
        return symbol
    import pycxxfilt

    try:
        return pycxxfilt.demangle(symbol) or symbol
    except (ValueError, UnicodeError):
        return symbol


def display_names(symbols: Iterable[str]) -> dict[str, str]:
    """Whole names without return type and parameters, which come back where they alone tell two apart."""
    names = {symbol: _without_signature(demangle(symbol)) for symbol in dict.fromkeys(symbols)}
    for group in _collisions(names):
        names.update({symbol: demangle(symbol).removeprefix("void ") for symbol in group})
    return names


def shorten(names: Iterable[str], width: int) -> dict[str, str]:
    """A form of each name that has at most `width` characters and differs from all the others."""
    plain = {name: name if len(name) <= width else _plain(name) for name in dict.fromkeys(names)}
    for group in _collisions(plain):
        plain.update({name: name for name in group})
    short = {name: _cut(text, width) for name, text in plain.items()}
    for name in chain.from_iterable(_collisions(short)):
        # Where they collide, what the kernel does is worth more than the template that runs it.
        if (argument := _telling_argument(plain[name])) and _RUNNER.match(plain[name]):
            plain[name] = "…" + plain[name][plain[name].index(argument) :]
            short[name] = _cut(plain[name], width)
    windows: dict[str, list[int]] = defaultdict(list)
    for _ in range(_MOST_WINDOWS):
        for group in _collisions(short):
            common = _common_start([plain[name] for name in group])
            for name in group:
                windows[name].append(_word_start(common))
                short[name] = _with_windows(plain[name], windows[name], width)
    for group in _collisions(short):
        for number, name in enumerate(group, 1):
            short[name] = _cut(short[name], width - len(f" #{number}")) + f" #{number}"
    return short


def _collisions(names: dict[str, str]) -> list[list[str]]:
    groups = defaultdict(list)
    for key, name in names.items():
        groups[name].append(key)
    return [group for group in groups.values() if len(group) > 1]


def _without_signature(name: str) -> str:
    """What stands between the return type and the parameters, outside all brackets."""
    name = _ANONYMOUS.sub("", name).removeprefix("void ").removesuffix(" [clone .kd]")
    if not name.endswith(")"):
        return name
    depth, start, end = 0, 0, len(name)
    for mark in re.finditer(r"[()<> ]", name):
        if depth == 0 and mark[0] == " ":
            start = mark.end()
        elif depth == 0 and mark[0] == "(":
            end = mark.start()
        depth += {"(": 1, "<": 1, ")": -1, ">": -1}.get(mark[0], 0)
    return name[start:end] if depth == 0 and start < end else name


def _plain(name: str) -> str:
    """Without namespaces, lambdas, and a template that only wraps the real name."""
    name = _LAMBDA.sub(r"\1", _OUTER_LAMBDA.sub("", name))
    name = _CAST.sub("", _NAMESPACE.sub("", _RETURN_TYPE.sub("", name))).replace(", ", ",")
    wrapper = _WRAPPER.fullmatch(name)
    return wrapper[1] if wrapper and "kernel" in name.partition("<")[0].lower() else name


def _cut(name: str, width: int) -> str:
    """The start of a name. PyTorch's kernels share a few templates, so the functor gets half of the room."""
    if len(name) <= width:
        return name
    function, argument = name.partition("<")[0], _telling_argument(name)
    if argument and argument not in name[: width - 1] and width >= 3 * _SHORTEST_HEAD:
        head = _cut(function, max(width - len(argument) - 3, width // 2 - 2))
        return f"{head}<{argument[: width - len(head) - 3]}…>"
    return name[: width - 1] + "…"


def _telling_argument(name: str) -> str | None:
    words = () if name.startswith("…") else _TELLING_ARGUMENT.findall(name.partition("<")[2])
    return next((word for word in words if not _DULL_ARGUMENT.match(word)), None)


def _common_start(names: Sequence[str]) -> str:
    pairs = zip(min(names), max(names), strict=False)
    return "".join(first for first, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _word_start(common: str) -> int:
    """Where to begin showing a difference that comes after `common`: at its word, if that is near."""
    word = re.search(r"[A-Z]?[a-z0-9]{0,5}$", common[-6:])
    return len(common) - (len(word[0]) if word else 0)


def _with_windows(name: str, starts: Sequence[int], width: int) -> str:
    starts = sorted({start for start in starts if start})
    room = max((width - 1) // (len(starts) + 1) - 1, 2)
    pieces = [name[start : start + room] for start in starts]
    if starts and starts[-1] + room < len(name):
        pieces.append("")
    tail = "".join(f"…{piece}" for piece in pieces)
    return _cut(name[: max(width - len(tail), 1)] + tail, width)

"""The names of TensorRT's tactics, and of the kernels that they launch."""

import re
from collections.abc import Iterable

from sassinspect.model.layer import Family

POINTWISE = "generatedNativePointwise"

_SYMBOL = re.compile(
    r"(?:trt_)?(.*?)(?:(?:_execute(?:_[a-z_]{1,40})?)?_kernel(?:_trt)?|(?:_com)?(?:_vec)?)", re.DOTALL
)
_FAMILIES = {
    Family.ATTENTION: re.compile(r"mha"),
    Family.CONVOLUTION: re.compile(r"fprop|dgrad|cudnn|conv(?!ert)|^__myl_\w*?Cor"),
    Family.MATMUL: re.compile(r"gem[mv]|nvjet|^__myl_\w*?Fc(?![a-z])"),
}
_PARTIAL_SUMS = re.compile(r"(?i)split_?k_?(?:kernel|reduce)")


def tactic_of(symbol: str) -> str:
    """The name that a tactic shares with its kernels: theirs go on, as in "…_execute_split_k_kernel_trt"."""
    match = _SYMBOL.fullmatch(symbol)
    return match[1] if match else symbol


def by_tactic(symbols: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The kernels of each tactic, the one that does its work first."""
    found: dict[str, tuple[str, ...]] = {}
    for symbol in sorted(set(symbols), key=lambda symbol: (sums_parts(symbol), symbol)):
        found[tactic_of(symbol)] = (*found.get(tactic_of(symbol), ()), symbol)
    return found


def is_tensorrts(symbol: str) -> bool:
    """Whether a kernel is of a kind that engines hold, so that one which does not name it does not run it."""
    return symbol.startswith("__myl_") or symbol.endswith("_kernel_trt")


def sums_parts(symbol: str) -> bool:
    """Whether a kernel is named for adding up the parts of a product that was split along K."""
    return bool(_PARTIAL_SUMS.search(symbol))


def family_of(tactic: str) -> Family | None:
    """The kind of product that a tactic is named for."""
    return next((family for family, words in _FAMILIES.items() if words.search(tactic[:1024])), None)

"""PyTorch's backward pass runs on a thread of its own, while its caller waits inside the user's ranges."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

Value = TypeVar("Value")

#: How the outermost range on that thread begins.
BACKWARD = "autograd::engine::evaluate_function"


def of_caller(others: Iterable[Sequence[Value]]) -> tuple[Value, ...]:
    """The ranges around a backward pass, given those of each busy thread that is not running one."""
    busy = list(others)
    return tuple(busy[0]) if len(busy) == 1 else ()

"""Groups work into batches: a disassembler starts slowly, and a library is too large to hold decoded."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def batches(items: Iterable[Item], size_of: Callable[[Item], int | None], size: int) -> Iterator[list[Item]]:
    """Runs of items, each ending with the one that takes it to this size."""
    batch: list[Item] = []
    total = 0
    for item in items:
        batch.append(item)
        total += size_of(item) or 0
        if total >= size:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch

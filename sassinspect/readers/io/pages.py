"""Walks a memory-mapped file without letting it pile up in the process's resident memory."""

import mmap
from collections.abc import Sequence

_FIRST_WINDOW, _LAST_WINDOW = 1 << 8, 1 << 18
_RELEASE_EVERY = 1 << 25


def release(data: memoryview) -> None:
    """Give back the pages of the file that `data` is a view of. They come back when they are next read."""
    mapping = data.obj
    # Only a read-only mapping is sure to hold nothing but the file's own bytes.
    if isinstance(mapping, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED") and memoryview(mapping).readonly:
        mapping.madvise(mmap.MADV_DONTNEED)


def find(data: memoryview, needles: Sequence[bytes], start: int, end: int) -> int | None:
    """Where the first of the needles begins, between `start` and `end`.

    The window grows because the next hit is usually near, while a needle that is absent costs a whole window.
    """
    overlap = max(map(len, needles)) - 1
    size = _FIRST_WINDOW
    while start < end:
        window = bytes(data[start : start + size + overlap])
        reach = min(size, end - start)
        possible = (needle for needle in needles if needle[0] in window)  # zeros are slow to search through
        if hits := [at for needle in possible if 0 <= (at := window.find(needle)) < reach]:
            return start + min(hits)
        if start // _RELEASE_EVERY != (start + size) // _RELEASE_EVERY:
            release(data)
        start += size
        size = min(4 * size, _LAST_WINDOW)
    return None

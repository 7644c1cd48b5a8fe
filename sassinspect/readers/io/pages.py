"""Walks a memory-mapped file without letting it pile up in the process's resident memory."""

import mmap
from collections.abc import Sequence

_FIRST_WINDOW, _LAST_WINDOW = 1 << 8, 1 << 18
_RELEASE_EVERY = 1 << 25
_SIFTED_WINDOW = 1 << 17  # and larger
_MOST_PLACES = 256  # in a window, that are looked at one by one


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
        possible = (needle for needle in needles if _may_hold(window, needle))
        if hits := [at for needle in possible if 0 <= (at := window.find(needle)) < reach]:
            return start + min(hits)
        if start // _RELEASE_EVERY != (start + size) // _RELEASE_EVERY:
            release(data)
        start += size
        size = min(4 * size, _LAST_WINDOW)
    return None


def _may_hold(window: bytes, needle: bytes) -> bool:
    """Quicker than `bytes.find`. Wherever a needle lies, two of its first three bytes are an aligned pair."""
    if needle[0] not in window:
        return False
    if len(window) < _SIFTED_WINDOW or len(needle) < 3:
        return True
    import numpy as np

    pairs = np.frombuffer(window, "<u2", len(window) // 2)
    is_part = pairs == int.from_bytes(needle[0:2], "little")
    is_part |= pairs == int.from_bytes(needle[1:3], "little")
    places = 2 * is_part.nonzero()[0]
    return len(places) > _MOST_PLACES or any(
        needle in window[max(at - 1, 0) : at + len(needle)] for at in places.tolist()
    )

"""A disposable cache on disk. An entry that is missing, damaged or cannot be written only costs time.

Entries are data and nothing else. There are no locks: a writer replaces a file in one step, so of two writers
one wins whole, and both had the same to say.
"""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Literal

from xxhash import xxh3_128, xxh3_128_hexdigest

from sassinspect import output

#: Each kind has a folder and a bound of its own, so that many small entries never push out a costly one.
Kind = Literal["words", "code", "findings", "index"]
MOST_BYTES: dict[Kind, int] = {"words": 32 << 20, "code": 64 << 20, "findings": 32 << 20, "index": 384 << 20}

_LEAST_BYTES = 16 << 10  # that a file counts for, which bounds their number
_SLACK = 8  # a folder is swept whenever one part in so many of its bound has been written
_CHECKSUM_BYTES = 16
_OUR_FILE = re.compile(r"[0-9a-f]{32}|\.[0-9a-f]{16}\.partial")

_room: Counter[Path] = Counter()  # what this process may write to a folder before it sweeps it


def folder() -> Path:
    if chosen := os.environ.get("SASSINSPECT_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("sassinspect")


def load(kind: Kind, key: str) -> bytes | None:
    """What was stored under a key, which must name all that the content depends on besides this package."""
    try:
        path = _path(kind, key)
        if not path.is_file():  # opening a pipe would wait for ever
            return None
        with path.open("rb") as file:
            checksum, packed = file.read(_CHECKSUM_BYTES), file.read(path.stat().st_size)
    except (OSError, RuntimeError):  # the second means that there is no home folder
        return None
    if checksum != _checksum(path, packed):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # what was used last is dropped last
    import zstandard

    return zstandard.decompress(packed)


def store(kind: Kind, key: str, content: bytes) -> None:
    import zstandard

    packed = zstandard.compress(content, 1)
    size, slack = max(len(packed) + _CHECKSUM_BYTES, _LEAST_BYTES), MOST_BYTES[kind] // _SLACK
    if size > slack:
        return
    with contextlib.suppress(OSError, RuntimeError):
        path = _path(kind, key)
        if _room[path.parent] < size:
            _sweep(path.parent, MOST_BYTES[kind] - slack)
            _room[path.parent] = slack
        _room[path.parent] -= size
        path.parent.mkdir(parents=True, exist_ok=True)
        output.replace(path, _checksum(path, packed) + packed)


def stamp_of(file: str) -> str:
    """What changes when a file is replaced. For a program, it stands for the version."""
    status = os.stat(file)
    return f"{file} {status.st_size} {status.st_mtime_ns}"


def _sweep(place: Path, most_bytes: int) -> None:
    """Drops the entries that were used longest ago, until the rest fit."""
    entries = []
    with contextlib.suppress(FileNotFoundError), os.scandir(place) as files:
        for file in files:
            with contextlib.suppress(OSError):  # another process is sweeping too
                if _OUR_FILE.fullmatch(file.name):
                    entries.append((file.stat().st_mtime_ns, file.stat().st_size, file.path))
    for _, size, path in sorted(entries, reverse=True):
        most_bytes -= max(size, _LEAST_BYTES)
        if most_bytes < 0:
            with contextlib.suppress(OSError):
                os.unlink(path)


def _path(kind: Kind, key: str) -> Path:
    return folder() / kind / xxh3_128_hexdigest(f"{_package()} {key}".encode(errors="backslashreplace"))


@cache
def _package() -> str:
    """Changes with every file of this package, so also where it was edited under one version number."""
    root = Path(__file__).parent
    stamps = sorted(stamp for each in (root, root.parent / "grammars") for stamp in _stamps(str(each)))
    return xxh3_128_hexdigest("\n".join(stamps).encode(errors="backslashreplace"))


def _stamps(place: str) -> Iterator[str]:
    for parent, folders, files in os.walk(place):
        folders[:] = (name for name in folders if name != "__pycache__")
        yield from (stamp_of(os.path.join(parent, name)) for name in files)


def _checksum(path: Path, packed: bytes) -> bytes:
    checksum = xxh3_128(path.name.encode())
    checksum.update(packed)
    return checksum.digest()

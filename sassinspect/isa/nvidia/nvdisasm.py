"""Runs nvdisasm in raw mode.

Raw mode reads code from every toolkit, where whole cubins from old ones are refused. It knows no symbols,
relocations or jump tables: those come from the ELF.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from sassinspect import limits, processes, workers
from sassinspect.cache import stamp_of
from sassinspect.errors import ToolError
from sassinspect.isa.nvidia.arch import FIRST_WIDE, WORD_BYTES, sm_number

_LINE = re.compile(r"^\s+/\*([0-9a-f]{4,})\*/\s+(\S[^\n]*)", re.MULTILINE)
_BAD_ADDRESS = re.compile(r"at address 0x([0-9a-f]+)")
_NOP = bytes.fromhex("1879000000000000 0000000000c00f00")
_MOST_RUNS = 4  # on one stretch of code. As a rule, the first names all illegal words
_MOST_STRETCHES = 16  # of one piece: enough to find one damaged function among 200 by halving
# nvdisasm starts in the time that it takes for 20,000 instructions, so smaller pieces gain little.
_SMALLEST_PIECE_BYTES = 7_500 * WORD_BYTES
_LARGEST_PIECE_BYTES = 100_000 * WORD_BYTES
_MOST_AT_ONCE = 4  # each takes about 100 MB
_FIRST_SPECIFIC = 90
_ALIGNMENT = 128  # keeps old code's control words with their instructions

_turns = threading.Semaphore(min(workers.cores(), _MOST_AT_ONCE))


class GaveUpError(ToolError):
    """nvdisasm fails on this code, and would read other code."""


def _candidates() -> Iterator[str]:
    """An explicit choice alone; else the wheel's copy, then the one on PATH, which may know older code."""
    if chosen := os.environ.get("SASSINSPECT_NVDISASM"):
        if not (found := shutil.which(chosen)):
            raise ToolError(f"SASSINSPECT_NVDISASM is {chosen}, which is not a program")
        yield found
        return
    program = "nvdisasm.exe" if sys.platform == "win32" else "nvdisasm"
    for folder in sys.path:
        yield from map(str, sorted(Path(folder, "nvidia").glob(f"*/bin/{program}"), reverse=True))
    if found := shutil.which("nvdisasm"):
        yield found


def find() -> str | None:
    """The nvdisasm that is tried first."""
    return next(_candidates(), None)


def stamp() -> str:
    """What stands for the programs in the key of a cached answer. Empty if there is none."""
    try:
        return "\n".join(map(stamp_of, _candidates()))
    except (ToolError, OSError):
        return ""


def target_of(arch: str) -> str:
    """The name under which nvdisasm reads all instructions of an architecture's GPU."""
    number = sm_number(arch) or 0
    if number in (70, 72):
        return "SM75"  # Turing's encoding includes Volta's, which nvdisasm 13 refuses by name
    return f"SM{number}a" if number >= _FIRST_SPECIFIC else "SM" + arch.removeprefix("sm_")


@cache
def version(program: str) -> str | None:
    _, output, _ = _run([program, "--version"], limits.DISASSEMBLER_SECONDS)
    match = re.search(r"\bV(\d+\.\d+\.\d+)", output)
    return match[1] if match else None


def disassemble(code: bytes, arch: str, starts: Sequence[int] = (), base: int = 0) -> dict[int, str]:
    """The text of each instruction by its address, where `code` lies at `base`. Branch targets are such too.

    An illegal word has an empty text. The few legal ones that nvdisasm prints nothing for have no entry.
    Given the `starts` of its functions, one that nvdisasm cannot read is all illegal, and the rest are read.
    """
    # What is lost with damaged code depends on the cuts, so there they do not depend on the machine.
    cores = min(workers.cores(), _MOST_AT_ONCE)
    pieces = max(min(len(code) // _SMALLEST_PIECE_BYTES, _MOST_AT_ONCE if starts else cores), 1)
    pieces *= -(-len(code) // (pieces * _LARGEST_PIECE_BYTES)) or 1
    if pieces == 1:
        return _piece(code, base, arch, starts)
    size = -(-len(code) // (pieces * _ALIGNMENT)) * _ALIGNMENT
    texts: dict[int, str] = {}
    with processes.pool(cores) as pool:
        cuts = range(0, len(code), size)
        for found in pool.map(lambda at: _piece(code[at : at + size], base + at, arch, starts), cuts):
            texts |= found
    return texts


def _piece(code: bytes, base: int, arch: str, starts: Sequence[int]) -> dict[int, str]:
    """A stretch that nvdisasm gives up on is halved between two functions."""
    texts: dict[int, str] = {}
    pending = deque([(base, base + len(code))])
    lost = []
    for _ in range(_MOST_STRETCHES):
        if not pending:
            break
        start, end = pending.popleft()
        cuts = starts[bisect_right(starts, start) : bisect_left(starts, end)]
        try:
            texts |= _stretch(code[start - base : end - base], arch, [start, *cuts, end])
        except GaveUpError:
            if not starts:
                raise
            if cuts:
                pending += ((start, cuts[len(cuts) // 2]), (cuts[len(cuts) // 2], end))
            else:
                lost.append((start, end))
    step = WORD_BYTES if (sm_number(arch) or 0) >= FIRST_WIDE else 8
    texts.update((at, "") for start, end in (*lost, *pending) for at in range(start, end, step))
    return texts


def _stretch(code: bytes, arch: str, bounds: Sequence[int]) -> dict[int, str]:
    """`bounds` are the offsets at which its functions start, and that of its end."""
    number = sm_number(arch) or 0
    target = target_of(arch)
    tried = False
    for program in _candidates():
        tried = True
        if (texts := _disassemble(program, code, bounds, target, wide=number >= FIRST_WIDE)) is not None:
            return texts
    if number < FIRST_WIDE:
        raise ToolError(
            f"{arch} code needs nvdisasm from CUDA {'11' if number < 50 else '12'} or older: install "
            "conda-forge's cuda-nvdisasm of that version, then put it on PATH or in SASSINSPECT_NVDISASM"
        )
    if tried:
        raise ToolError(f"this nvdisasm does not know {arch}: run `pip install -U nvidia-cuda-nvdisasm`")
    raise ToolError(
        "decoding instructions needs nvdisasm: run `pip install nvidia-cuda-nvdisasm` (Linux and Windows) "
        "or set SASSINSPECT_NVDISASM"
    )


def _disassemble(
    program: str, code: bytes, bounds: Sequence[int], target: str, *, wide: bool
) -> dict[int, str] | None:
    """None if this nvdisasm does not know the target."""
    words = bytearray(code)
    illegal: set[int] = set()
    base = bounds[0]
    named = {base + at for at in _blank_words(code)} if wide else set()
    seconds = limits.DISASSEMBLER_SECONDS + len(code) / limits.DISASSEMBLER_BYTES_PER_SECOND
    with tempfile.TemporaryDirectory(prefix="sassinspect-") as folder:
        path = Path(folder, "code.bin")
        for run in range(_MOST_RUNS):
            # One illegal word suppresses all output, so a NOP takes its place.
            illegal |= named
            for at in named:
                words[at - base : at - base + WORD_BYTES] = _NOP
            path.write_bytes(words)
            status, output, errors = _run([program, "-b", target, "-base", hex(base), str(path)], seconds)
            if status == 0:
                texts = {int(offset, 16): text for offset, text in _LINE.findall(output)}
                texts.update(dict.fromkeys(illegal, ""))
                return texts
            if f"'{target}'" in errors:
                return None
            named = {int(at, 16) // WORD_BYTES * WORD_BYTES for at in _BAD_ADDRESS.findall(errors)}
            named = {at for at in named if base <= at < bounds[-1]}
            if not wide or named <= illegal:
                break
            if run and len(bounds) > 2:  # they come a few at a time, so their functions go as a whole
                ends = {bisect_right(bounds, at) for at in named}
                named = {at for end in ends for at in range(bounds[end - 1], bounds[end], WORD_BYTES)}
    cause = " ".join(next(iter(errors.strip().splitlines()), f"exit status {status}").split())
    message = f"nvdisasm failed on {target} code: {cause}"
    is_about_the_code = named or "Illegal instruction" in errors or status == -signal.SIGSEGV
    raise (GaveUpError if is_about_the_code else ToolError)(message)


def _blank_words(code: bytes) -> set[int]:
    """A word whose low 63 bits are zero, as in a hole of a file, is refused without its address."""
    import numpy as np

    low = np.frombuffer(code, "<u8", len(code) // WORD_BYTES * 2)[::2]
    return set((np.flatnonzero(low << np.uint64(1) == 0) * WORD_BYTES).tolist())


def _run(command: list[str], seconds: float) -> tuple[int, str, str]:
    try:
        # Into a file: a full pipe would hold it up whenever another thread has the interpreter.
        with _turns, tempfile.TemporaryFile() as output:
            done = processes.run(command, seconds, stdout=output.fileno())
            output.seek(0)
            return done.returncode, output.read().decode("latin-1"), done.stderr.decode("latin-1")
    except subprocess.TimeoutExpired:
        raise ToolError(f"nvdisasm did not finish within its limit of {seconds:.0f} s") from None

"""Which kernels and launches a user asks for."""

import re
from dataclasses import dataclass

from sassinspect.errors import InputError
from sassinspect.model.arch import Arch
from sassinspect.names import demangle


@dataclass(frozen=True, slots=True)
class Selection:
    kernel: re.Pattern[str] | None = None  # searched in the symbol and in the demangled name
    arch: Arch | None = None
    launches: frozenset[int] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.kernel or self.arch or self.launches)

    def wants_name(self, name: str) -> bool:
        return not self.kernel or bool(self.kernel.search(name) or self.kernel.search(demangle(name)))

    def wants_arch(self, arch: Arch | None) -> bool:
        return self.arch is None or self.arch.includes(arch)

    def __str__(self) -> str:
        parts = [f"-k {self.kernel.pattern}"] if self.kernel else []
        parts += [f"--arch {self.arch}"] if self.arch else []
        return " ".join([*parts, *(f"--launch {launch}" for launch in sorted(self.launches))])


def compiled(text: str, flags: int = 0) -> re.Pattern[str]:
    try:
        return re.compile(text, flags)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"{text!r} is not a regular expression: {error}") from None

"""What instructions are and mean. Each vendor has one `InstructionSet`."""

from functools import cache

from sassinspect.isa.interface import InstructionSet


def is_amd(arch: str | None) -> bool:
    return bool(arch and arch.startswith(("gfx", "amdgcn")))


@cache
def instruction_set(arch: str | None) -> InstructionSet:
    """The instruction set of an architecture such as "sm_90a" or "gfx942". Code that names none is SASS."""
    if is_amd(arch):
        from sassinspect.isa.amd import amdgcn

        return amdgcn
    from sassinspect.isa.nvidia import sass

    return sass


def instruction_sets() -> tuple[InstructionSet, ...]:
    return instruction_set("sm_90"), instruction_set("gfx942")

"""What a cubin says of its functions apart from their instructions, as plain data that can be cached."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from sassinspect.model.arch import Arch
from sassinspect.model.code import Body, Census, Function
from sassinspect.readers.elf.cubin_tables import CubinTables


class Directory(NamedTuple):
    """Each list has an item for each function."""

    sections: list[int]
    hashes: list[str]
    kinds: list[bool | None]
    registers: list[int | None]
    stack_bytes: list[int | None]
    shared_bytes: list[int]
    constants: list[str | None]
    calls: dict[int, list[str]]  # that the linker fills in, by the caller's place in these lists


def directory_of(tables: CubinTables, sections: list[int], contents: Sequence[memoryview]) -> Directory:
    names, relocated = [tables.names[section] for section in sections], tables.elf.relocation_tables
    calls = ((at, tables.calls(section)) for at, section in enumerate(sections) if section in relocated)
    return Directory(
        sections,
        list(map(xxh3_64_hexdigest, contents)),
        list(map(tables.is_kernel.get, sections)),
        list(map(tables.registers.get, sections)),
        list(map(tables.stack_bytes.get, sections)),
        list(map(tables.shared_bytes.get, names, repeat(0))),
        list(map(tables.constants_hashes.get, names)),
        {at: list(own.values()) for at, own in calls if own},
    )


def functions_in(
    names: Sequence[str],
    directory: Directory,
    counts: Sequence[Census | str],
    arch: Arch,
    origin: str | None,
    body: Callable[[int], Body],
) -> dict[Function, Sequence[str | None]]:
    """Each function, with the callee of each of its calls that leaves its section, None if it is open."""
    functions: dict[Function, Sequence[str | None]] = {}
    rows = zip(counts, names, *directory[:-1], strict=True)
    for at, (counted, name, section, code_hash, kind, registers, stack, shared, constants) in enumerate(rows):
        census, missing = (None, counted) if isinstance(counted, str) else (counted, None)
        function = Function(
            name,
            arch,
            census,
            partial(body, section),
            origin,
            code_hash,
            kind,
            registers,
            stack,
            shared,
            missing,
            constants_hash=constants,
        )
        calls: Sequence[str | None] = directory.calls.get(at, ())
        if census and (indirect := census.indirect_calls):
            calls = [*calls, *[None] * indirect]
        functions[function] = calls
    return functions

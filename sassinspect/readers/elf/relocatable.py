"""Follows calls from one relocatable cubin of a file into another, as the device linker will."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sassinspect.model.code import Code, Function
from sassinspect.readers.linking import link


class Unit(NamedTuple):
    """What linking needs of one cubin that was compiled with -rdc."""

    functions: Mapping[str, Function]
    calls: Mapping[Function, Sequence[str | None]]
    exported: Collection[str]
    undefined: Collection[str]
    codes: Sequence[Code]  # linked within the cubin


def link_units(units: Sequence[Unit]) -> list[list[Code]]:
    """The codes of each unit, less the device functions that a kernel of another turns out to call.

    The units are of one architecture. A symbol that several of them define stays unresolved in the others.
    """
    definers = defaultdict(list)
    for number, unit in enumerate(units):
        for name in unit.exported:
            definers[name].append(number)

    def qualified(name: str, caller: int) -> str:
        """Units may each have a function of their own under one name. An undefined one keeps its name."""
        homes = [caller] if name in units[caller].functions else definers.get(name, [])
        return f"{homes[0]}\0{name}" if len(homes) == 1 else name

    functions: dict[str, Function] = {}
    calls: dict[Function, list[str | None]] = {}
    targets: list[str] = []
    for number, unit in enumerate(units):
        functions |= {qualified(name, number): function for name, function in unit.functions.items()}
        for function, names in unit.calls.items():
            calls[function] = [name and qualified(name, number) for name in names]
        callable_ = [name for name, function in unit.functions.items() if not function.is_kernel]
        targets += (qualified(name, number) for name in (*callable_, *unit.undefined))

    def linked(code: Code) -> Code:
        if not code.unresolved_calls:
            return code
        whole = link(code.function, lambda caller: calls.get(caller, ()), functions.get, lambda: targets)
        callees = tuple(callee for callee in whole.callees if callee is not code.function)
        return replace(whole, callees=callees, layers=code.layers)

    codes = [list(map(linked, unit.codes)) for unit in units]
    kernels = (code for each in codes for code in each if code.function.is_kernel is not False)
    reached = {callee for code in kernels for callee in code.callees}
    return [
        [code for code in each if code.function.is_kernel or code.function not in reached] for each in codes
    ]

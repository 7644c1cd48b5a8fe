"""Joins a kernel to the functions that it calls."""

from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence

from sassinspect.model.code import Code, Function, Gap

#: What the driver links in at load time. None of it multiplies matrices.
_RUNTIME = frozenset({"vprintf", "printf", "__assertfail", "__assert_fail", "malloc", "free"})
_SYSTEM_CALL = "__cuda_syscall_"


def link(
    kernel: Function,
    calls: Callable[[Function], Sequence[str | None]],
    find: Callable[[str], Function | None],
    possible_targets: Callable[[], Iterable[str]],
    cut_off: Container[Function | None] = (),
) -> Code:
    """Follow calls from `kernel` through one cubin or its listing.

    `calls` gives the callee of each call that leaves a function's section, or None where it is not known.
    `find` gives a function by its symbol, or None if it is undefined. `possible_targets` names what an
    unknown call could reach: the device functions and the undefined function symbols. A listing has only a
    part of the functions in `cut_off`.
    """
    reached = {kernel.name: kernel}
    pending = [kernel]
    undefined: list[str] = []
    unknown = 0
    while pending:
        for name in calls(pending.pop()):
            if name is None:
                unknown += 1
            elif name not in reached:
                if callee := find(name):
                    reached[name] = callee
                    pending.append(callee)
                else:
                    undefined.append(name)
    suspects = [*undefined, *(possible_targets() if unknown else ())]
    suspects = [name for name in suspects if name not in reached]
    gaps = {
        Gap.MATRIX_CALL: any(
            _may_hold_matrix(name, find(name)) or find(name) in cut_off for name in suspects
        ),
        Gap.OTHER_CALL: any(find(name) or _may_hold_matrix(name, None) for name in suspects),
        Gap.CUT_OFF: any(function in cut_off for function in reached.values()),
    }
    callees = tuple(reached.values())[1:]
    return Code(kernel, callees, unknown + len(undefined), known_gaps=frozenset(filter(gaps.get, gaps)))


def linked(functions: Collection[Function], code_of: Callable[[Function], Code]) -> list[Code]:
    """The code of every kernel among some functions, then of each device function that no kernel reaches."""
    codes = [code_of(function) for function in functions if function.is_kernel is not False]
    if len(codes) == len(functions):
        return codes
    reached = {callee for code in codes for callee in code.callees}
    return codes + [code_of(each) for each in functions if each.is_kernel is False and each not in reached]


def link_module(
    calls: Mapping[Function, Sequence[str | None]],
    targets: Iterable[str],
    cut_off: Container[Function | None],
) -> list[Code]:
    """`linked` for a module whose functions have all been read. The arguments are those of `link`."""
    by_name, possible = {function.name: function for function in calls}, list(targets)
    return linked(calls, lambda each: link(each, calls.__getitem__, by_name.get, lambda: possible, cut_off))


def _may_hold_matrix(name: str, function: Function | None) -> bool:
    if function is None:
        return name not in _RUNTIME and not name.startswith(_SYSTEM_CALL)
    return function.census is None or bool(function.census.matrix_instructions)

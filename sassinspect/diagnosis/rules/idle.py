"""Why matrix instructions that are in the code did no work."""

from collections.abc import Iterator, Sequence

from sassinspect.analysis.deciders import comparison_behind, skipping_branches
from sassinspect.diagnosis.case import Case, Part
from sassinspect.model.instruction import Flow, Predicate
from sassinspect.model.kernel import Finding, Location, Verdict
from sassinspect.phrases import counted, listed

_ADVICE = (
    "Find that condition in the source: it is often a size that must be a multiple of the tile, an alignment "
    "or a mode. Pad or set what it tests."
)


def branch_not_taken(case: Case) -> Iterator[Finding]:
    kernel = case.kernel
    if kernel.verdict is not Verdict.IDLE or kernel.executed is None:
        return
    holders = [part for part in case.parts if part.matrix_positions]
    if not holders or kernel.executed:
        return
    holder = holders[0]
    matrix = holder.matrix_positions
    start = f"The {holder.opcodes(matrix, 2)} {holder.place(matrix)} never ran"
    part, branches = _deciding_branches(case, holder)
    evidence = part.locations(branches) + holder.locations(matrix[:1])
    if not branches:
        yield Finding("branch-not-taken", f"{start}.", evidence=evidence)
        return
    branch = branches[0]
    instruction = part.graph.instructions[branch]
    cause, comparison = _comparison(part, branch, instruction.condition)
    if part.counts.executed is not None or len(branches) == 1:
        message = f"{start}: `{instruction.text}` at {part.at(branch)} {_how(part, branch)}.{cause}"
        command = None
    else:
        places = listed((part.at(at) for at in branches), 4, "or")
        message = (
            f"{start}. Without per-instruction counts, the branch that decided may be at {places}. "
            f"The first is `{instruction.text}`.{cause}"
        )
        command = case.isa.profile_command(case.device)
    advice = _ADVICE + (" To see which branch it is:" if command else "")
    yield Finding("branch-not-taken", message, advice, evidence + comparison, command)


def predicated_off(case: Case) -> Iterator[Finding]:
    kernel = case.kernel
    if kernel.verdict is not Verdict.IDLE or not kernel.executed:
        return
    issued = counted(sum(kernel.executed.values()), "time")
    end = f"was issued {issued}, always with a false predicate, so it did no work."
    for part in case.parts:
        guarded = [at for at in part.matrix_positions if part.ran(at) and part.graph.instructions[at].guard]
        if guarded:
            instruction = part.graph.instructions[guarded[0]]
            cause, comparison = _comparison(part, guarded[0], list(filter(None, [instruction.guard])))
            message = f"`@{instruction.guard} {instruction.mnemonic}` at {part.at(guarded[0])} {end}{cause}"
            yield Finding("predicated-off", message, _ADVICE, part.locations(guarded) + comparison)
            return
    yield Finding("predicated-off", f"{listed(kernel.executed)} {end}", _ADVICE)


def _how(part: Part, branch: int) -> str:
    """Whether the way to the matrix code is the branch's target, or the instruction after it."""
    instruction = part.graph.instructions[branch]
    if instruction.flow is Flow.EXIT:
        return "leaves before it"
    if part.counts.executed is None or len(instruction.targets) != 1:
        return "decides whether it runs"
    taken = part.ran(part.graph.position(instruction.targets[0]))
    return "always jumps past it" if taken else "leads to it, and is never taken"


def _deciding_branches(case: Case, holder: Part) -> tuple[Part, list[int]]:
    """In the function with the matrix instructions, or else in the one that did not call it."""
    if branches := skipping_branches(holder.graph, holder.counts, holder.matrix_positions):
        return holder, branches
    for part in case.parts:
        graph = part.graph
        calls = [
            graph.position(call.offset) for call in graph.calls if call.callee == holder.graph.function.name
        ]
        if calls and (branches := skipping_branches(graph, part.counts, calls)):
            return part, branches
    return holder, []


def _comparison(
    part: Part, position: int, condition: Sequence[Predicate]
) -> tuple[str, tuple[Location, ...]]:
    """A sentence on what set a condition, and its place."""
    found = comparison_behind(part.values, (part.values.read(each.name, position) for each in condition))
    if found is None:
        return "", ()
    inputs = [f"the parameter or constant {listed(found.constants, 3)}"] if found.constants else []
    inputs += ["data in memory"] if found.reads_memory else []
    depends = f", which depends on {' and on '.join(inputs)}" if inputs else ""
    text = part.graph.instructions[found.position].text
    sentence = f" The condition comes from `{text}` at {part.at(found.position)}{depends}."
    lines = part.graph.function.body().source_lines()
    offset = part.graph.instructions[found.position].offset
    if line := lines.get(max((at for at in lines if at <= offset), default=-1)):
        file = line.file.replace("\\", "/").rpartition("/")[2]
        sentence += f" That is {file}:{line.line}" + (f": `{line.text.strip()}`" if line.text else ".")
    return sentence, part.locations([found.position])

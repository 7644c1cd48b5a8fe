"""Gathers the evidence on a launch's matrix instructions: from its code, its counts, or else its counters."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

from sassinspect.analysis.profile.counters import counter_evidence
from sassinspect.isa import instruction_set
from sassinspect.model.code import Code, Function, Gap
from sassinspect.model.evidence import Bounds, Evidence, Guards
from sassinspect.model.launch import Detail, Launch
from sassinspect.profilers import profiler

COUNTS = _BY_INSTRUCTION, _BY_OPCODE = "per-instruction counts", "per-opcode counts"
_NEVER = Bounds(0, 0)
_NO_CODE = Evidence(None, Guards.UNKNOWN, frozenset({Gap.NO_CODE}), "too little evidence")

#: Warp-level executions, and thread-level ones with a true predicate, by the form's name.
_Counts = tuple[Mapping[str, int], Mapping[str, int] | None]


def evidence_in(codes: Sequence[Code]) -> Evidence:
    """What code alone shows: that of a kernel, or all that ran in a range or graph."""
    gaps: frozenset[Gap] = frozenset()
    matrix = unguarded = 0
    for code in codes:
        gaps |= code.gaps
        if code.has_matrix:
            matrix += code.matrix().total()
            unguarded += sum(each.census.unguarded_matrix for each in code.functions if each.census)
    return _in_code(bool(matrix), bool(unguarded), matrix > unguarded, gaps) if codes else _NO_CODE


@cache
def _in_code(has_matrix: bool, unguarded: bool, guarded: bool, gaps: frozenset[Gap]) -> Evidence:
    """A library's 100,000 kernels share a few of these."""
    is_whole = gaps <= {Gap.OTHER_CALL}
    if not has_matrix:
        absent = Evidence(False, Guards.NONE, gaps, "the code", _NEVER, _NEVER)
        return absent if is_whole else _NO_CODE._replace(gaps=gaps)
    some = Guards.SOME if guarded else Guards.NONE if is_whole else Guards.UNKNOWN
    return Evidence(True, some if unguarded else Guards.ALL, gaps, "the code")


def evidence_of(launch: Launch) -> Evidence:
    static = evidence_in([launch.code] if launch.code else launch.whole_codes)
    if static.in_code is False:
        return _silent(static, static.basis)
    if not instruction_set(launch.device.arch).terms.guards_matrix:
        static = static._replace(guards=Guards.NONE)
    detail, code = launch.detail(), launch.code
    counts = _by_instruction(code, detail) if code else None
    # Only the per-opcode counts see into a callee that we could not find.
    is_complete = code and counts and not code.may_hide_matrix
    if not is_complete and detail.opcodes_executed is not None:
        threads = None if detail.opcodes_threads is None else _matrix_only(detail.opcodes_threads, launch)
        return _counted(static, _BY_OPCODE, (_matrix_only(detail.opcodes_executed, launch), threads), launch)
    if counts and (is_complete or counts[0]):
        return _counted(static, _BY_INSTRUCTION, counts, launch)
    return _from_counters(static, launch)


def _silent(static: Evidence, basis: str) -> Evidence:
    return Evidence(*static[:3], basis, _NEVER, _NEVER, {}, {})


def _issued(static: Evidence, basis: str, issued: Bounds) -> Evidence:
    """Without counts for threads, one instruction that has no predicate is taken to be among those issued."""
    is_doubtful = static.guards in (Guards.ALL, Guards.UNKNOWN)
    return Evidence(*static[:3], basis, issued, Bounds(0 if is_doubtful else 1, issued.most))


def _counted(static: Evidence, basis: str, counts: _Counts, launch: Launch) -> Evidence:
    issued, threads = counts
    if not issued:
        return _silent(static, basis)
    total = sum(issued.values())
    working = issued if static.guards is Guards.NONE and threads != {} else None
    if working is None and threads is not None:
        lanes = instruction_set(launch.device.arch).terms.warp_size  # it runs in all lanes or in none
        working = {name: -(-count // lanes) for name, count in threads.items()}
    evidence = _issued(static, basis, Bounds(total, total))._replace(
        issued_forms=issued, working_forms=working
    )
    return evidence if working is None else evidence._replace(working=Bounds(*[sum(working.values())] * 2))


def _from_counters(static: Evidence, launch: Launch) -> Evidence:
    counters, isa = counter_evidence(launch), instruction_set(launch.device.arch)
    if counters.proof:
        basis = static.basis if static.guards is Guards.ALL else counters.proof.metric
        return _issued(static, basis, Bounds(1))
    chip = profiler(launch.device.arch).chip(launch.device)
    forms = {form for code in launch.whole_codes for form in code.matrix()}
    possible = forms or [isa.form_named(opcode) for opcode in (chip.matrix_opcodes if chip else ())]
    widest = max(counters.silent, key=lambda reading: reading.covers_all, default=None)
    if widest and ((widest.covers_all and not forms) or counters.rules_out(possible)):
        return _silent(static, widest.metric)
    if chip and not chip.matrix_opcodes and static.in_code is None:
        return _silent(static, "a GPU that has no matrix instructions")
    return static


def _by_instruction(code: Code, detail: Detail) -> _Counts | None:
    executed: Counter[str] = Counter()
    threads: Counter[str] | None = Counter()
    for function in code.functions:
        if function is not code.function and function.census and not function.census.matrix():
            continue
        counts = detail.instructions.get(function)
        if counts is None or counts.executed is None:
            return None
        if counts.threads is None:
            threads = None
        for name, positions in _matrix_positions(function).items():
            executed[name] += int(counts.executed[positions].sum())
            if threads is not None and counts.threads is not None:
                threads[name] += int(counts.threads[positions].sum())
    return +executed, None if threads is None else +threads


@lru_cache(maxsize=1 << 10)
def _matrix_positions(function: Function) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    if function.census and function.census.matrix():
        for position, form in enumerate(instruction_set(function.arch).forms(function)):
            if form.matrix:
                positions.setdefault(form.name, []).append(position)
    return positions


def _matrix_only(counts: Mapping[str, int], launch: Launch) -> Counter[str]:
    """A bare opcode gets its modifiers from the code, where that has only one form of it."""
    isa, forms = instruction_set(launch.device.arch), launch.code.matrix() if launch.code else {}
    totals: Counter[str] = Counter()
    for key, count in counts.items():
        if (form := isa.form_named(key)).matrix:
            fitting = [known.name for known in forms if known.opcode == key]
            totals[fitting[0] if len(fitting) == 1 else form.name] += count
    return +totals

"""Groups what was read into entries, each with its verdict."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from sassinspect.analysis.profile.evidence import evidence_in, evidence_of
from sassinspect.diagnosis.unseen import Unseen, is_layer_list, unseen_in
from sassinspect.diagnosis.verdict import verdict_of
from sassinspect.errors import InputError, NoMatchError
from sassinspect.match.selection import Selection
from sassinspect.model.arch import Arch
from sassinspect.model.code import Code
from sassinspect.model.evidence import BY_RATE, Bounds, Evidence, summed
from sassinspect.model.kernel import Kernel, Verdict
from sassinspect.model.launch import Launch
from sassinspect.model.program import Program
from sassinspect.names import display_names
from sassinspect.readers.io.source import Remark

#: With more kernels than this, a job that must decode takes the top ones unless it is told otherwise.
MANY_KERNELS = 100
DEFAULT_TOP = 40


@dataclass(frozen=True, eq=False)
class Survey:
    """The selected entries of some inputs, in the order of their first launch or of the file."""

    programs: tuple[Program, ...]
    kernels: tuple[Kernel, ...]
    selection: Selection = field(default_factory=Selection)
    warnings: list[str] = field(default_factory=list)
    files: tuple[str, ...] = ()  # all that were read, also in folders and for their code alone
    unseen: tuple[Unseen, ...] = ()  # of engines

    def with_every_arch(self) -> "Survey":
        """The survey with the code that engines hold for other GPUs than their own."""
        if not any(program.network for program in self.programs):
            return self
        kernels = (
            each for program in self.programs for each in _entries(program, self.selection, program.codes)
        )
        return replace(self, kernels=tuple(kernels))

    @cached_property
    def names(self) -> dict[str, str]:
        """The display name of each symbol."""
        return display_names(kernel.name for kernel in self.kernels)

    @property
    def subject(self) -> Kernel | None:
        """The kernel in whose vendor's terms the whole input is spoken of. An engine may have none."""
        return self.kernels[0] if self.kernels else None

    @property
    def unread(self) -> tuple[str, ...]:
        """The warnings that may hide a kernel, or evidence on one."""
        return tuple(warning for warning in self.warnings if not isinstance(warning, Remark))

    @cached_property
    def is_profile(self) -> bool:
        return any(kernel.launches for kernel in self.kernels)

    @property
    def has_every_launch(self) -> bool:
        chosen = sum(len(kernel.launches) for kernel in self.kernels)
        return chosen == sum(len(program.launches) for program in self.programs)

    def ranked(self) -> list[Kernel]:
        """The entries by time, or else those with matrix instructions first and unreadable ones last."""
        if self.is_profile:
            return sorted(self.kernels, key=lambda kernel: -(kernel.duration_ns or 0))
        return sorted(
            self.kernels,
            key=lambda kernel: (not (kernel.code and kernel.code.has_matrix), not kernel.has_code),
        )

    def top(self, count: int | None = None) -> list[Kernel]:
        """The kernels to decode. Without a count: all, unless there are many."""
        if count is None:
            count = DEFAULT_TOP if len(self.kernels) > MANY_KERNELS else len(self.kernels)
        return self.ranked()[:count]

    def require_kernels_or_layers(self) -> None:
        """An engine may have no kernel at all, and still layers to speak of."""
        if not self.unseen or any(program.skipped for program in self.programs):
            self.require_kernels()

    def require_kernels(self) -> None:
        if self.kernels:
            return
        files = self.programs[0].file if len(self.programs) == 1 else f"{len(self.programs)} files"
        if all(map(is_layer_list, self.programs)):
            raise InputError(
                f"{files}: TensorRT's JSON has layers and no kernels: `sassinspect layers` reads it"
            )
        if all(each.network and not (each.codes or each.launches or each.skipped) for each in self.programs):
            raise InputError(
                f"{files}: this TensorRT engine holds no GPU code: its kernels are in the libraries that run "
                "it, and `sassinspect layers` lists its layers"
            )
        if not self.selection:
            raise NoMatchError(f"{files}: there is no kernel in it")
        raise NoMatchError(f"{files}: no kernel matches {self.selection}{self._what_there_is()}")

    def _what_there_is(self) -> str:
        launches = [launch for program in self.programs for launch in program.launches]
        if self.selection.range and not any(launch.ranges or launch.operators for launch in launches):
            return " (it has no ranges)"
        if self.selection.launches:
            if not launches:
                return " (it holds code, not launches)"
            ids = [launch.id for launch in launches]
            if self.selection.launches.isdisjoint(ids):
                return f" (its launches are {min(ids)} to {max(ids)})"
        archs = {arch for program in self.programs for arch in program.skipped}
        archs.update(filter(None, map(_arch, launches)))
        binaries = (program for program in self.programs if not program.launches)
        archs.update(image.arch for program in binaries for image in program.images if image.names)
        archs.update(
            filter(None, (code.function.arch for program in self.programs for code in program.codes))
        )
        if self.selection.arch and not any(map(self.selection.wants_arch, archs)) and archs:
            return f" (it has {', '.join(sorted(archs))})"
        return ""


def survey(programs: Sequence[Program], selection: Selection, warnings: list[str]) -> Survey:
    kernels = tuple(
        kernel
        for program in programs
        for kernel in _entries(program, selection, program.codes if selection.arch else _runnable(program))
    )
    return Survey(tuple(programs), kernels, selection, warnings, unseen=unseen_in(programs, selection))


def _runnable(program: Program) -> Sequence[Code]:
    """Of each kernel of an engine, the builds that its GPU prefers. If it can run none, all are kept."""
    if program.kind != "engine" or not (gpu := program.network and program.network.arch):
        return program.codes
    from sassinspect.match.join import preference

    ranks = [preference(code.function.arch, gpu) for code in program.codes]
    best: dict[str, int] = {}
    for code, rank in zip(program.codes, ranks, strict=True):
        best[code.function.name] = max(rank, best.get(code.function.name, rank))
    return [code for code, rank in zip(program.codes, ranks, strict=True) if rank == best[code.function.name]]


def _entries(program: Program, selection: Selection, codes: Sequence[Code]) -> Iterator[Kernel]:
    wants_arch, wants_name = cache(selection.wants_arch), cache(selection.wants_name)
    groups: dict[tuple[Verdict, Hashable], dict[Launch, Evidence]] = {}
    proven = _proven_by_rate(program)
    traced = cache(lambda code, device: evidence_of(Launch(0, "", device=device, code=code)))
    for launch in program.launches:
        chosen = not selection.launches or launch.id in selection.launches
        if (
            chosen
            and selection.wants_ranges(launch)
            and wants_name(launch.name)
            and wants_arch(_arch(launch))
        ):
            evidence = traced(launch.code, launch.device) if launch.is_traced else evidence_of(launch)
            if launch in proven:
                evidence = evidence._replace(basis=BY_RATE, issued=Bounds(1), working=Bounds(1))
            key = (launch.name, launch.kind, launch.device, _identity(launch.code))
            groups.setdefault((verdict_of(evidence), key), {})[launch] = evidence
    for (verdict, _), group in groups.items():
        first = next(iter(group))
        evidence = summed(list(group.values()))
        yield Kernel(first.name, first.kind, program.file, first.code, tuple(group), verdict, evidence)

    seen = set()
    for code in () if selection.launches or selection.range or program.launches else codes:
        function = code.function
        if wants_arch(function.arch) and (not selection.kernel or wants_name(function.name)):
            identity = (function.name, _identity(code))
            if identity not in seen:
                seen.add(identity)
                evidence = evidence_in([code])
                yield Kernel(function.name, "kernel", program.file, code, (), verdict_of(evidence), evidence)


def _proven_by_rate(program: Program) -> set[Launch]:
    if not any(launch.is_traced and (launch.operators or launch.ranges) for launch in program.launches):
        return set()
    from sassinspect.analysis.shapes.rates import proven_by_rate
    from sassinspect.diagnosis.owners import family_named

    proven = proven_by_rate(program.launches, lambda launch: evidence_of(launch).in_code is False)
    # Where a trace begins or ends within a call, its last helper may look like the whole of it.
    return {launch for launch in proven if launch.code or family_named(launch.name)}


def _arch(launch: Launch) -> Arch | None:
    return (launch.code.function.arch if launch.code else None) or launch.device.arch


def _identity(code: Code | None) -> Hashable:
    if code is None:
        return None
    callees = tuple(callee.code_hash for callee in code.callees) if code.callees else ()
    return code.function.arch, code.function.code_hash, callees, code.layers, code.ptx_has_mma

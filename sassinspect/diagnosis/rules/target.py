"""What the GPU, or the target that the code was built for, cannot do."""

from collections.abc import Iterator

from sassinspect.diagnosis.case import Case, evidence_at
from sassinspect.model.finding import Finding, Stake, fact
from sassinspect.model.kernel import Verdict
from sassinspect.model.launch import Device


def no_tensor_hardware(case: Case) -> Iterator[Finding]:
    if case.chip and not case.chip.matrix_types:
        name = case.kernel.device.name
        target = fact("target-lacks-units", arch=case.device.arch, generation=case.chip.generation)
        yield Finding("no-tensor-hardware", fact("gpu-lacks-units", name=name) if name else target)


def emulated_mma(case: Case) -> Iterator[Finding]:
    if not case.emulations:
        return
    calls, is_scalar = tuple(case.emulations.values()), case.kernel.verdict is Verdict.NONE
    forms = () if is_scalar else tuple(form.name for form in case.matrix)
    yield Finding(
        "emulated-mma",
        fact("emulated", arch=case.kernel.arch, helpers=tuple(case.emulations), call=calls[0], forms=forms),
        (step := fact("native-shape"),),
        calls,
        stake=Stake(1, fact("is-emulated"), step) if is_scalar else None,
    )


def older_target(case: Case) -> Iterator[Finding]:
    gpu, built = case.kernel.device, case.profiler.chip(Device(arch=case.kernel.arch))
    if not gpu.arch or not case.chip or not case.chip.matrix_types or not built:
        return
    lost = tuple(sorted(case.chip.matrix_opcodes - built.matrix_opcodes))
    # Only code that multiplies matrices has anything to lose.
    if lost and (case.matrix or case.products):
        types = tuple(sorted(case.chip.matrix_types - built.matrix_types))
        facts = fact("older-target", built=case.kernel.arch, gpu=gpu.arch, opcodes=lost, types=types)
        yield Finding("older-target", facts, (fact("build-for-gpu", gpu=gpu.arch),))


def debug_build(case: Case) -> Iterator[Finding]:
    if case.self_moves:
        moves = evidence_at(case.analyses[0], case.self_moves[:3])
        yield Finding("debug-build", fact("unoptimised"), (fact("optimise"),), moves)

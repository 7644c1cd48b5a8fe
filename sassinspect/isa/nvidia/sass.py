"""NVIDIA's side of the seam. Each method imports what it needs, so a command pays only for what it uses."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from sassinspect.isa.interface import Terms
from sassinspect.isa.nvidia import chips, counters, usage
from sassinspect.isa.nvidia.arch import FIRST_WIDE, sm_number
from sassinspect.isa.nvidia.forms import form_of, opcodes
from sassinspect.model.code import Code, Function
from sassinspect.model.hardware import Chip, Reading, Route, Usage
from sassinspect.model.instruction import Effect, Form, Instruction
from sassinspect.model.launch import Device, Launch
from sassinspect.model.metric import MatrixCounter, MetricHelp
from sassinspect.model.operations import Operations
from sassinspect.model.tuning import Tuning

_MMA_HELPER = re.compile(r"__cuda_sm_?\w{2,4}?_(\w*mma\w*)")


class Sass:
    terms = Terms(
        "tensor core",
        "tensor",
        "warp",
        "Nsight Compute",
        "SASS",
        warp_size=32,
        uncaptured_code="a log of counters has none, nor has a report made with `--import-sass off`",
        capture_advice="Profile again without -k, -c or -s (--kernel-name, --launch-count, --launch-skip), "
        "and with --target-processes all. A network's products run in kernels with names such as gemm, gemv, "
        "xmma, nvjet or MulSum; `nsys profile` lists every kernel that ran.",
        mangled_names="--print-kernel-base mangled",
        binary="cubin",
        suffixes=("cubin", "sass"),
        matrix_names=r"tensorop|wmma|[hid]mma|gmma|[hsi](?:884|1688|16816|16832|8816)|tensor\d+x\d+|nvjet",
    )

    def forms(self, function: Function) -> Sequence[Form]:
        from sassinspect.isa.nvidia import census

        if function.arch and (code := _wide_code(function)) is not None:
            return census.forms(code, function.arch)
        return [instruction.form for instruction in self.decode([function])[0]]

    def most_executions(self, function: Function, names: Collection[str]) -> int | None:
        from sassinspect.isa.nvidia.repeats import most_executions

        if function.census and not any(form.name in names for form in function.census.forms):
            return 0
        code = _wide_code(function)
        return most_executions(code, function.arch, names) if code and function.arch else None

    def decode(self, functions: Sequence[Function]) -> list[tuple[Instruction, ...]]:
        from sassinspect.isa.nvidia.decode import decode

        return decode(functions)

    def listing(
        self, codes: Sequence[Code], decoded: Mapping[Function, Sequence[Instruction]]
    ) -> Iterator[str]:
        from sassinspect.isa.nvidia.listing import listing

        return listing(codes, decoded)

    def effects(self, instructions: Sequence[Instruction]) -> list[Effect]:
        from sassinspect.isa.nvidia.effects import effects

        return effects(instructions)

    def form_named(self, mnemonic: str) -> Form:
        opcode, *modifiers = mnemonic.split(".")
        return form_of(opcode, tuple(modifiers))

    def opcodes(self) -> Collection[str]:
        return {form.opcode for form in opcodes().values()}

    def emulated_matrix(self, symbol: str) -> str | None:
        match = _MMA_HELPER.search(symbol)
        return match[0] if match else None

    def chip(self, device: Device) -> Chip | None:
        return chips.chip(device)

    def readings(self, launch: Launch) -> list[Reading]:
        return counters.readings(launch)

    def usage(self, launch: Launch) -> Usage:
        return usage.usage(launch)

    def tuning(self, device: Device) -> Tuning:
        from sassinspect.isa.nvidia.tuning import tuning

        return tuning(device.arch)

    def counter_caveat(self, launch: Launch) -> str | None:
        from sassinspect.isa.nvidia.advice import counter_caveat

        return counter_caveat(launch)

    def route_to_matrix(self, device: Device, number_type: str) -> Route:
        from sassinspect.isa.nvidia.advice import route

        return route(self.chip(device), number_type)

    def tensor_operations(self, launch: Launch, forms: frozenset[Form] | None) -> Operations:
        from sassinspect.isa.nvidia.operations import tensor_operations

        return tensor_operations(launch, forms)

    def scalar_operations(self, launch: Launch, forms: frozenset[Form] | None) -> Operations:
        from sassinspect.isa.nvidia.operations import scalar_operations

        return scalar_operations(launch, forms)

    def metrics_for(self, device: Device, forms: Collection[Form]) -> list[str]:
        return counters.metrics_for(device, forms)

    def matrix_architectures(self) -> list[str]:
        from sassinspect.isa.nvidia.glossary import matrix_architectures

        return matrix_architectures()

    def matrix_counters(self, device: Device) -> list[MatrixCounter]:
        from sassinspect.isa.nvidia.glossary import matrix_counters

        return matrix_counters(device)

    def explain_metric(self, name: str, device: Device) -> MetricHelp:
        from sassinspect.isa.nvidia.glossary import explain_metric

        return explain_metric(name, device)

    def profile_command(self, device: Device, metrics: Sequence[str] = ()) -> str:
        return counters.profile_command(device, metrics)


def _wide_code(function: Function) -> bytes | None:
    """The machine code, where the census can read it."""
    return function.body().code if (sm_number(function.arch) or 0) >= FIRST_WIDE else None

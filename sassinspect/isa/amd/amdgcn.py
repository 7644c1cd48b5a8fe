"""AMD's side of the seam. Each method imports what it needs, so a command pays only for what it uses."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from sassinspect.isa.amd import advice, counters, operations
from sassinspect.isa.amd.decode import decode
from sassinspect.isa.amd.forms import form_of, known_opcodes
from sassinspect.isa.amd.scratch import forms_of
from sassinspect.isa.amd.targets import generation
from sassinspect.isa.interface import Terms
from sassinspect.model.code import Code, Function
from sassinspect.model.hardware import Chip, Reading, Route, Usage
from sassinspect.model.instruction import Effect, Form, Instruction
from sassinspect.model.launch import Device, Launch
from sassinspect.model.metric import MatrixCounter, MetricHelp
from sassinspect.model.operations import Operations
from sassinspect.model.tuning import Tuning


class Amdgcn:
    terms = Terms(
        "matrix core",
        "matrix",
        "wavefront",
        "rocprof",
        "machine code",
        warp_size=64,  # of every chip that counts matrix instructions
        uncaptured_code="rocprof does not save it",
        capture_advice="Profile again without a filter on the kernels (--kernel-include-regex, or "
        "`kernel:` and `range:` in the input file). rocBLAS and hipBLASLt multiply in kernels whose names "
        "start with Cijk_; `rocprofv3 --kernel-trace --stats` lists every kernel that ran.",
        mangled_names="rocprofv3 --mangled-kernels",
        binary="code object",
        suffixes=("hsaco", "s"),
        counts_instructions=False,
        guards_matrix=False,
        matrix_names=r"mfma|wmma|xdl|_mi\d+x\d+",
    )

    def forms(self, function: Function) -> Sequence[Form]:
        return forms_of([text for _, text in function.body().texts or ()], function.arch)

    def most_executions(self, function: Function, names: Collection[str]) -> int | None:
        """No instruction raises a matrix counter in passing, so only absence is ever asked about."""
        absent = function.census and not any(form.name in names for form in function.census.forms)
        return 0 if absent else None

    def decode(self, functions: Sequence[Function]) -> list[tuple[Instruction, ...]]:
        return [decode(function) for function in functions]

    def listing(
        self, codes: Sequence[Code], decoded: Mapping[Function, Sequence[Instruction]]
    ) -> Iterator[str]:
        from sassinspect.isa.amd.listing import listing

        return listing(codes, decoded)

    def effects(self, instructions: Sequence[Instruction]) -> list[Effect]:
        from sassinspect.isa.amd.effects import effects

        return effects(instructions)

    def form_named(self, mnemonic: str) -> Form:
        return form_of(mnemonic)

    def opcodes(self) -> Collection[str]:
        return known_opcodes()

    def emulated_matrix(self, symbol: str) -> str | None:
        return None  # the compiler refuses a matrix builtin that the target lacks

    def chip(self, device: Device) -> Chip | None:
        gpu = generation(device.arch)
        return gpu.chip if gpu else None

    def readings(self, launch: Launch) -> list[Reading]:
        return counters.readings(launch)

    def usage(self, launch: Launch) -> Usage:
        return counters.usage(launch)

    def tuning(self, device: Device) -> Tuning:
        return advice.tuning(device)

    def counter_caveat(self, launch: Launch) -> str | None:
        return counters.scalar_caveat(launch)

    def route_to_matrix(self, device: Device, number_type: str) -> Route:
        return advice.route(self.chip(device), number_type)

    def tensor_operations(self, launch: Launch, forms: frozenset[Form] | None) -> Operations:
        return operations.tensor_operations(launch, forms)

    def scalar_operations(self, launch: Launch, forms: frozenset[Form] | None) -> Operations:
        return operations.scalar_operations(launch, forms)

    def metrics_for(self, device: Device, forms: Collection[Form]) -> list[str]:
        return [counters.ALL_INSTRUCTIONS] if counters.kinds_of(device) else []

    def matrix_architectures(self) -> list[str]:
        return counters.matrix_architectures()

    def matrix_counters(self, device: Device) -> list[MatrixCounter]:
        return counters.matrix_counters(device)

    def explain_metric(self, name: str, device: Device) -> MetricHelp:
        return counters.explain_metric(name, device)

    def profile_command(self, device: Device, metrics: Sequence[str] = ()) -> str:
        return counters.profile_command(device, metrics)

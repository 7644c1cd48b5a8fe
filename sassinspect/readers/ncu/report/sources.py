"""The cubins that a report embeds, and the addresses at which their functions were loaded."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sassinspect.model.code import Code, Function
from sassinspect.model.program import Image
from sassinspect.readers.elf.cubin import Cubin
from sassinspect.readers.io.checked import DamageError
from sassinspect.readers.ncu.report import schema
from sassinspect.readers.ncu.report.framing import Record


@dataclass(slots=True)
class _Module:
    origin: str
    data: memoryview | None = None
    files: dict[str, str] = field(default_factory=dict)
    addresses: dict[str, int] = field(default_factory=dict)
    cubin: Cubin | None = None  # opened when a launch first needs it
    codes: dict[str, Code | None] = field(default_factory=dict)


class Sources:
    """References repeat across processes, and a later source with a known one may add only addresses."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._modules: dict[tuple[int, int], _Module] = {}
        self._embedded: list[_Module] = []
        self._by_address: dict[tuple[int, int], tuple[_Module, str]] = {}

    def add(self, record: Record) -> None:
        data, rest = schema.split_field(record.data, schema.CUBIN_FIELD)
        source = schema.parse("Source", rest)
        key = (record.process, source.reference)
        if data or key not in self._modules:
            self._modules[key] = _Module(f"cubin {len(self._embedded)}", data)
            if data:
                self._embedded.append(self._modules[key])
        module = self._modules[key]
        for file in source.files.files:
            if file.content:
                module.files[schema.text(file.name)] = schema.text(file.content)
        for function in source.addresses.functions:
            name = schema.text(function.name)
            module.addresses[name] = function.address
            self._by_address[record.process, function.address] = module, name

    def images(self) -> tuple[Image, ...]:
        """The cubins that some result used."""
        return tuple(module.cubin.image for module in self._embedded if module.cubin and module.data)

    def kernel(
        self, process: int, reference: int, symbol: str, entry: int | None
    ) -> tuple[Code | None, dict[Function, int]]:
        """A kernel's code and its functions' addresses. `entry` is the launch's own word for the first."""
        module = self._modules.get((process, reference))
        code = self._code(module, symbol) if module else None
        if not module or not code:
            return None, {}
        known = module.addresses if symbol in module.addresses or not entry else {symbol: entry}
        if symbol not in known:
            return code, {}
        return code, {function: known[function.name] for function in code.functions if function.name in known}

    def code_at(self, process: int, address: int) -> Code | None:
        found = self._by_address.get((process, address))
        return self._code(*found) if found else None

    def _code(self, module: _Module, symbol: str) -> Code | None:
        if symbol not in module.codes and module.data:
            try:
                module.cubin = module.cubin or Cubin(module.data, module.origin, source_files=module.files)
                module.codes[symbol] = module.cubin.code(symbol)
            except DamageError as error:
                self._warn(f"{module.origin} is left out: {error}")
                module.data = None
        return module.codes.get(symbol)

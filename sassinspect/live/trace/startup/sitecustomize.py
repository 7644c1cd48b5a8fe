"""Runs at the start of each Python under `trace`: notes the framework, and has PyTorch name its operators.

That is the program's interpreter, which may be old and lack sassinspect. Nothing here may make it fail.
"""

import atexit
import os
import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FOLDER = os.environ.get("SASSINSPECT_TRACE_FOLDER", "")


def _note(kind: str, text: str = "") -> None:
    with suppress(OSError), open(os.path.join(_FOLDER, f"{os.getpid()}.{kind}.note"), "w") as file:
        file.write(text)


class _Operators:
    """What `emit_nvtx(record_shapes=True)` does, but it starts no CUDA and gives way to any profiler."""

    def __init__(self, torch: "Any") -> None:
        self._profiler = profiler = torch.autograd.profiler
        self._enable, self._disable = profiler._enable_profiler, profiler._disable_profiler
        self._thread = import_module("threading").get_ident
        self._owner = None

    def start(self) -> None:
        profiler = self._profiler
        flags = (True, False, False, False, False)  # shapes alone
        self._enable(
            profiler.ProfilerConfig(profiler.ProfilerState.NVTX, *flags, profiler._ExperimentalConfig()),
            set(),
        )
        self._owner = self._thread()
        profiler._run_on_profiler_start()  # the kernels of torch.compile get ranges too

    def stop(self) -> None:
        if self._owner == self._thread():
            self._owner = None
            with suppress(Exception):
                self._disable()

    def give_way(self, module: "Any", name: str) -> None:
        """PyTorch takes one profiler for each thread, and raises an error at the second."""
        original = getattr(module, name)

        def instead(*arguments: "Any", **options: "Any") -> "Any":
            self.stop()
            if name == "_prepare_profiler":
                _note("profiler")
            return original(*arguments, **options)

        setattr(module, name, instead)


def _after_torch(torch: "Any") -> None:
    torch.cuda._lazy_call(lambda: _note("PyTorch", torch.__version__))
    threading = import_module("threading")
    wanted = os.environ.get("SASSINSPECT_TRACE_OPERATORS") and torch.version.cuda
    if wanted and threading.current_thread() is threading.main_thread():
        operators = _Operators(torch)
        for name in ("_prepare_profiler", "_enable_profiler"):
            operators.give_way(torch.autograd.profiler, name)
        operators.give_way(import_module("torch.autograd.profiler_legacy"), "_enable_profiler_legacy")
        atexit.register(operators.stop)
        operators.start()


class _Watcher:
    """Sees each import, and finds nothing itself."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name.startswith("jax_plugins.xla_cuda"):  # JAX is starting on the GPU
            _note("JAX", getattr(sys.modules.get("jax"), "__version__", ""))
        if name != "torch":
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        with suppress(AttributeError):
            execute = spec.loader.exec_module

            def execute_and_go_on(module: "Any") -> None:
                execute(module)
                if module.__name__ == "torch":
                    with suppress(Exception):
                        _after_torch(module)

            spec.loader.exec_module = execute_and_go_on
        return spec


def _exit(status: int, leave: "Any" = os._exit) -> None:
    """The children of multiprocessing end here, without the exit handler that saves the last times."""
    with suppress(Exception):
        library = import_module("ctypes").CDLL(os.environ["CUDA_INJECTION64_PATH"], os.RTLD_NOLOAD)
        library.sassinspect_finish()
    leave(status)


def _run_the_hidden_one() -> None:
    """This module stands in front of the environment's own sitecustomize."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if folder != here]
    spec = PathFinder.find_spec(__name__)
    if spec and spec.loader:
        module = sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(module)


if _FOLDER:
    sys.meta_path.insert(0, _Watcher())
    os._exit = _exit  # type: ignore[assignment]
    _run_the_hidden_one()

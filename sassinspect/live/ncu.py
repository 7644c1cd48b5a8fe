"""Finds Nsight Compute, and puts together the command that profiles a program."""

import ctypes
import glob
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from sassinspect.errors import InputError, ToolError
from sassinspect.model.launch import Device
from sassinspect.profilers.ncu.counters import counters_of, profile_arguments

NCU_VARIABLE = "SASSINSPECT_NCU"
_SUFFIXES = (".ncu-rep", ".ncu-repz")
#: Where installers put it, for when it is not on the PATH, as under sudo.
_INSTALLED = (
    "/usr/local/cuda/bin/ncu",
    "/usr/local/cuda-*/bin/ncu",
    "/opt/cuda/bin/ncu",
    "/opt/nvidia/nsight-compute/*/ncu",
    "/usr/local/NVIDIA-Nsight-Compute*/ncu",
    "/opt/nvidia/hpc_sdk/*/*/compilers/bin/ncu",
    "C:/Program Files/NVIDIA Corporation/Nsight Compute */target/windows-desktop-*/ncu.exe",
)


def find_ncu() -> str:
    if named := os.environ.get(NCU_VARIABLE):
        if found := shutil.which(named):
            return found
        raise ToolError(f"{NCU_VARIABLE} names {named}, which is not a program")
    for candidate in _candidates():
        # npm-check-updates installs a program of the same name.
        if (found := shutil.which(candidate)) and "node_modules" not in Path(found).resolve().parts:
            return found
    raise ToolError(
        "cannot find ncu. Install Nsight Compute (it comes with the CUDA toolkit, and is nsight-compute on "
        f"conda-forge), or set {NCU_VARIABLE} to its path"
    )


def _candidates() -> Iterator[str]:
    yield from (os.path.join(folder, "ncu") for folder in os.get_exec_path() if folder)
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if home := os.environ.get(variable):
            yield os.path.join(home, "bin", "ncu")
    for pattern in _INSTALLED:
        yield from sorted(glob.glob(pattern), key=_version, reverse=True)


def _version(path: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", path)]


def has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


def local_device() -> Device:
    """The GPUs of this machine, if they are all alike. For any other, metrics that every GPU has are used."""
    from sassinspect.live.nvml import open_gpus

    try:
        with open_gpus() as gpus:
            devices = [gpu.device for gpu in gpus]
    except ToolError:
        return Device()
    return devices[0] if len({tuple(profile_arguments(device)) for device in devices}) == 1 else Device()


def report_path(output: str | None, program: Sequence[str], *, overwrite: bool) -> str:
    """Without `output`, a free name after the program's."""
    if output is None:
        script = next((word for word in program if word.endswith(".py")), program[0])
        stem = re.sub(r"[^\w.-]", "_", Path(script).stem).lstrip("-.") or "report"
        names = (f"{stem}{f'-{number}' if number > 1 else ''}{_SUFFIXES[0]}" for number in count(1))
        output = next(name for name in names if overwrite or not os.path.lexists(name))
    path = output if output.endswith(_SUFFIXES) else output + _SUFFIXES[0]
    folder, name = os.path.split(output)
    if not name or os.path.isdir(path):
        raise InputError(f"{output}: -o takes the name of the report, not of a folder")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists. Give -f to overwrite it, or another name with -o")
    # ncu expands macros such as %h, and finds out about a missing folder only after the run.
    if "%" not in folder and not (os.path.isdir(folder or ".") and os.access(folder or ".", os.W_OK)):
        raise InputError(f"{path}: its folder does not exist or cannot be written to")
    return path


def ncu_options(device: Device, given: Sequence[str]) -> list[str]:
    """What a certain verdict, FLOPs, times and samples need on this GPU, and then the user's own options."""
    metrics, rest = take_option(given, "--metrics")
    needed, sections = take_option(profile_arguments(device), "--metrics")
    modes = take_option(given, "--replay-mode")[0] + take_option(given, "--graph-profiling")[0]
    if {"range", "app-range", "graph"}.intersection(modes):
        # There are no counts for each instruction then, so FLOPs must come from counters.
        needed += [f"{name}.sum" for name, seen in counters_of(device).items() if seen.unit == "operations"]
    merged = dict.fromkeys(metric for text in (*needed, *metrics) for metric in text.split(","))
    sections = [each for each in sections if each != "--nvtx" or each not in rest]  # ncu refuses it twice
    return [*sections, "--metrics", ",".join(merged), *rest]


def take_option(arguments: Sequence[str], name: str) -> tuple[list[str], list[str]]:
    """The values of an option, written with a space or "=", and the other arguments."""
    values, rest = [], []
    remaining = iter(arguments)
    for argument in remaining:
        if argument.startswith(f"{name}="):
            values.append(argument.partition("=")[2])
        elif argument == name and (value := next(remaining, None)) is not None:
            values.append(value)
        else:
            rest.append(argument)
    return values, rest

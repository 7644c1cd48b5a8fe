"""What the tests of AMD's code share."""

import gzip
from functools import cache

import pytest

from sassinspect.analysis.cfg.graph import graphs_of
from sassinspect.errors import ToolError
from sassinspect.isa.amd import objdump
from sassinspect.loading import load
from sassinspect.readers.io.source import Source
from tests.paths import CORPORA

AMD = CORPORA / "amd"
BUILDS = sorted(path.name.removesuffix(".hsaco") for path in AMD.glob("*.hsaco"))


def require_objdump(arch):
    try:
        return objdump.program_for(arch)
    except ToolError as error:
        pytest.skip(str(error))


def text_of(name):
    return gzip.decompress((AMD / f"{name}.gz").read_bytes()).decode()


def read(content):
    return load([Source("input", memoryview(content.encode() if isinstance(content, str) else content))])


@cache
def survey_of(name):
    return load([str(AMD / name)])


def kernels(survey):
    return {kernel.name: kernel for kernel in survey.kernels}


def graphs(survey):
    found = graphs_of(function for kernel in survey.kernels for function in kernel.functions)
    return {function.name: graph for function, graph in found.items()}


def assembly(*lines, arch="gfx942"):
    """A kernel named k."""
    header = f'.amdgcn_target "amdgcn-amd-amdhsa--{arch}"\n.type k,@function\nk:\n'
    return header + "".join(f"{line}\n" for line in lines)

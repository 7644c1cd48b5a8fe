"""`--code`: a launch gets the one kernel that fits its name and its GPU, or none."""

import pytest

from sassinspect.match.join import with_code
from sassinspect.match.spelling import spelling
from sassinspect.model.launch import Device, Launch
from sassinspect.model.program import Program
from sassinspect.readers.io.source import Request
from sassinspect.readers.listing import plain
from tests.texts import read_text

FOUR = "_ZN2ns1kILi4ELb0EEEvPKf"  # void ns::k<4, false>(float const*)
EIGHT = "_ZN2ns1kILi8ELb0EEEvPKf"


def join(name, gpu, *kernels):
    """Each kernel is a symbol and an architecture, and has code of its own."""
    listing = "".join(
        f"code for {arch}\nFunction : {symbol}\n/*0000*/ MOV R{index}, RZ ;\n/*0010*/ EXIT ;\n"
        for index, (symbol, arch) in enumerate(kernels)
    )
    log = Program("log", "counter log", launches=(Launch(0, name, device=Device(arch=gpu)),))
    request = Request()
    code = with_code(log, [read_text(plain, listing)[0]], request).launches[0].code
    assert len(request.warnings) == (code is None)
    return (code.function.name, code.function.arch) if code else request.warnings[0]


@pytest.mark.parametrize(
    "name",
    [FOUR, "void ns::k<(int)4, (bool)0>(const float *)", "void k<4, 0>(const T1 *)", "ns::k<4, false>"],
)
def test_spellings(name):
    assert join(name, "sm_80", (EIGHT, "sm_80"), (FOUR, "sm_80")) == (FOUR, "sm_80")


@pytest.mark.parametrize(
    "name",
    [FOUR, "void ns::k<(int)4, (bool)0>(const float *)", "other::k", "k(int)", "void k<8, 0>(int)", "ns"],
)
def test_another_kernel_is_never_taken(name):
    assert "no kernel of that name" in join(name, "sm_80", (EIGHT, "sm_80"))


def test_a_bare_name_must_be_unambiguous():
    assert join("k", "sm_80", (FOUR, "sm_80")) == (FOUR, "sm_80")
    assert "several kernels" in join("k", "sm_80", (FOUR, "sm_80"), (EIGHT, "sm_80"))
    assert "different kernels" in join("k", "sm_80", ("k", "sm_80"), ("k", "sm_80"))


@pytest.mark.parametrize(
    ("gpu", "arch"), [("sm_80", "sm_80"), ("sm_89", "sm_86"), ("sm_90", "sm_90a"), ("sm_103", "sm_100f")]
)
def test_the_code_that_the_gpu_runs(gpu, arch):
    built = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_90a", "sm_100a", "sm_100f"]
    assert join("k", gpu, *(("k", each) for each in built)) == ("k", arch)


def test_no_architecture_is_guessed():
    assert "sm_80 only" in join("k", "sm_90", ("k", "sm_80"))
    assert "--arch" in join("k", None, ("k", "sm_80"), ("k", "sm_90"))
    assert join("k", None, ("k", "sm_80")) == ("k", "sm_80")


def test_lambdas_are_told_apart_by_number():
    llvm = "void a::(anonymous namespace)::k<2u, a::f(int&)::'lambda0'(float)>(int, float)"
    ncu = "void a::<unnamed>::k<(unsigned int)2, a::f(int &)::[lambda(float) (instance {})]>(int, T2)"
    assert [spelling(ncu.format(number)).fits(spelling(llvm)) for number in (1, 2)] == [False, True]


def test_a_shortened_parameter_fits():
    full = spelling("void cutlass::Kernel<cutlass::Gemm<8, false>>(cutlass::Gemm<8, false>::Params)")
    assert spelling("void Kernel<Gemm<8, 0>>(Params)").fits(full)
    assert not spelling("void Kernel<Gemm<8, 1>>(Params)").fits(full)

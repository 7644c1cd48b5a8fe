"""Code that was compiled with -rdc, before and after device linking."""

from tests.binaries import cubin, entry, fatbin, host, read, static_library
from tests.commands import document, run

CALLEE, UNDEFINED = cubin("callee.sm_80"), cubin("undefined_callee.sm_80")


def calling(symbol):
    """The kernel calls_undefined, with another callee. The name must be as long as the old one."""
    return UNDEFINED.replace(b"elsewhere", symbol)


def unlinked(content, sm=80):
    return host({"__nv_relfatbin": fatbin(entry(content, sm))})


def codes(data):
    return {code.function.name: code for code in read(data)[0].codes}


def test_a_linked_program_leaves_out_what_the_linker_dropped():
    leftovers = fatbin(entry(UNDEFINED, 80), entry(cubin("callee.sm_120a"), 120))
    data = host({".nv_fatbin": fatbin(entry(CALLEE, 80)), "__nv_relfatbin": leftovers})
    program, warnings = read(data)
    assert {code.function.origin.partition(",")[0] for code in program.codes} == {".nv_fatbin"}
    assert warnings == [
        "input: left out 2 kernels that device linking dropped: calls_nothing and calls_undefined"
    ]
    assert read(data, "sm_120")[0].skipped == ("sm_80",)


def test_an_unlinked_member_stays_beside_a_finished_one():
    finished = host({".nv_fatbin": fatbin(entry(cubin("lineinfo.sm_80"), 80))})
    assert "calls_undefined" in codes(static_library({"a.o": finished, "b.o": unlinked(UNDEFINED)}))


def test_a_call_is_followed_into_the_one_member_that_defines_it():
    members = {"a.o": unlinked(calling(b"two_tiles")), "b.o": unlinked(CALLEE)}
    code = codes(static_library(members))["calls_undefined"]
    assert [callee.name for callee in code.callees] == ["two_tiles", "tile_product"]
    assert (code.has_matrix, code.unresolved_calls) == (True, 0)
    for others in ({"c.o": unlinked(CALLEE)}, {"b.o": unlinked(cubin("callee.sm_120a"), 120)}):
        code = codes(static_library(members | others))["calls_undefined"]
        assert (code.callees, code.may_hide_matrix) == ((), True)


def test_a_device_function_is_marked_until_a_kernel_calls_it(tmp_path):
    # Without the entry flag in their symbols, the kernels of one cubin are device functions.
    library = UNDEFINED.replace(b"\x12\x10", b"\x12\x00").replace(b"calls_nothing", b"elsewhere\0ing")
    alone, both = tmp_path / "alone.o", tmp_path / "both.a"
    alone.write_bytes(unlinked(library))
    both.write_bytes(static_library({"a.o": unlinked(UNDEFINED), "b.o": unlinked(library)}))
    assert "elsewhere (device function)" in run("kernels", alone).stdout
    marks = {(each["kind"], each["device_function"]) for each in document("kernels", alone)["kernels"]}
    assert marks == {("kernel", True)}
    kernels = {each["name"]: each for each in document("kernels", both)["kernels"] if "a.o" in each["origin"]}
    assert (kernels["calls_undefined"]["verdict"], kernels["calls_undefined"]["device_function"]) == (
        "none",
        False,
    )
    assert "elsewhere" not in run("kernels", both).stdout

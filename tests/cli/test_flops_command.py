"""The `flops` command, and `--expect`."""

import json

import pytest

from sassinspect.analysis.flops.useful import Need, parse_need
from sassinspect.cli import cli
from tests.commands import on_terminal, runner
from tests.paths import CORPORA, SHARED, needs_shared

ZOO = CORPORA / "reports/zoo_full.ncu-rep"
LINKED = CORPORA / "reports/linked_callee.ncu-rep"


def run(*arguments, status=0):
    result = runner().invoke(cli, ["flops", *map(str, arguments)])
    assert result.exit_code == status, result.output
    return result.stderr if status == 2 else result.stdout


def document(*arguments):
    return json.loads(run(*arguments, "--json"))


def long_log(path, launches, kernels):
    metric = "sm__ops_path_tensor_src_fp16.sum"
    rows = [
        f'"{at}","kernel{at % kernels}","9.0","{metric}","","{at % kernels + 1}"' for at in range(launches)
    ]
    path.write_text("\n".join(['"ID","Kernel Name","CC","Metric Name","Metric Unit","Metric Value"', *rows]))
    return path


def test_the_document_has_each_launch_and_the_total():
    found = document(ZOO)
    first = found["launches"][0]
    assert [launch["id"] for launch in found["launches"]] == list(range(26))
    assert (first["name"], first["tensor"], first["scalar"]) == ("hmma_f16", {"fp16": 425_984}, {"fp32": 768})
    assert first["tensor_method"] == first["scalar_method"] == "per-instruction counts"
    assert first["tensor_per_second"]["fp16"] == pytest.approx(425_984 / first["duration_ns"] * 1e9)
    assert found["total"]["tensor"]["int8"] == 851_968 + 2 * 1_703_936


def test_what_is_not_measured_is_null_and_names_its_metric():
    launch = document(CORPORA / "reports/zoo_default_set.ncu-rep")["launches"][0]
    assert (launch["tensor"], launch["scalar"], launch["tensor_method"]) == (None, None, None)
    assert "sm__ops_path_tensor_src_fp16.sum" in launch["collect"]


def test_the_table_names_the_method_and_the_counter_that_disagrees():
    text = run(ZOO)
    assert "from per-instruction counts; the same by tensor operation counters" in text
    assert "Launch 15: The hardware counters say 425,984 fp16" in text
    assert "Next:" not in text


def test_counter_logs_and_source_pages_are_read():
    assert document(CORPORA / "listings/linked_callee.source.csv")["total"]["tensor"] == {"fp16": 8192}
    assert "ncu --metrics" in run(CORPORA / "counters/int8_lstm_five_counters.csv")


def test_a_long_profile_is_summed_by_kernel(tmp_path):
    log = long_log(tmp_path / "long.csv", 600, 60)
    text = run(log)
    assert len(text.splitlines()) < 70
    assert "600 launches of 60 kernels" in text
    assert text.splitlines()[1].split() == ["10", "tensor", "fp16", "<=", "600", "kernel59"]
    assert f"{10 * sum(range(61)):,}" in text
    assert len(run(log, "--by", "launch").splitlines()) > 600


def test_code_alone_says_what_each_instruction_is_worth():
    cubin = CORPORA / "cubins/matrix.sm_80.cubin"
    assert "4,096 a warp" in run(cubin, "-k", "^f16_m16n8k16$")
    found = document(cubin, "-k", "^f16_m16n8k16$")
    assert (found["launches"], found["total"]["tensor"]) == ([], None)
    assert found["code"][0]["arithmetic"][0]["operations"] == 2 * 16 * 8 * 16


@pytest.mark.parametrize(
    ("text", "need"),
    [
        ("16x16x16", Need(8192, (16, 16, 16))),
        ("3X2×4x5", Need(240, (2, 4, 5), 3)),
        ("8,192", Need(8192)),
        ("1.5e9", Need(1_500_000_000)),
        *((text, None) for text in ("", "0", "-1", "16x16", "0x1x1", "nan", "1e999", "9" * 5000)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_useful_work_is_a_shape_or_a_count(text, need):
    assert parse_need(text) == need


def test_a_bad_expectation_is_refused():
    assert "MxNxK" in run(ZOO, "--expect", "big", status=2)


@pytest.mark.parametrize(
    ("expect", "words"),
    [
        ("16x16x16", "8,192 tensor operations executed for 8,192 needed (16×16×16): no padding."),
        ("16x1x16", "8× is the instruction's: HMMA.16816.F32 multiplies whole tiles of 16×8×16"),
        ("1x16x16", "pads the product to 8×16×16"),
        ("4096", "2× as many, so 50% are useful"),
        ("32x32x32", "too few"),
        ("1x1x2048", "check the shape"),
    ],
)
def test_padding_is_explained(expect, words):
    assert words in run(LINKED, "--expect", expect)


def test_the_expectation_holds_for_each_of_several_like_launches(tmp_path):
    found = document(long_log(tmp_path / "like.csv", 5, 1), "--expect", "1")["expect"]
    assert (found["executed"], found["each_of"]) == (1, 5)


def test_a_product_off_the_tensor_cores_is_set_against_scalar_work():
    found = document(ZOO, "-k", "gemv_f32", "--expect", "2x128x1x13")["expect"]
    assert (found["unit"], found["executed"], found["needed"]) == ("scalar", 6656, 6656)


def test_unmeasured_tensor_work_is_not_replaced_by_scalar_work():
    assert (
        document(CORPORA / "reports/zoo_default_set.ncu-rep", "--expect", "1")["expect"]["executed"] is None
    )


@needs_shared
@pytest.mark.parametrize(
    ("file", "launch", "shape", "executed", "padded"),
    [
        ("matmul16_full.ncu-rep", 0, "16x16x16", 131_072, [64, 16, 64]),
        ("gemms_full.ncu-repz", 4, "257x257x257", 63_700_992, [288, 288, 384]),
    ],
)
def test_a_library_pads_to_its_own_tiles(file, launch, shape, executed, padded):
    found = document(SHARED / "recordings" / file, "--launch", launch, "--expect", shape)["expect"]
    assert (found["executed"], found["padded_shape"]) == (executed, padded)
    assert len(found["reasons"]) == 2


def test_the_rate_gives_way_on_a_narrow_terminal(tmp_path):
    log = tmp_path / "large.csv"
    log.write_text(
        '"ID","Kernel Name","CC","gpu__time_duration.sum","sm__ops_path_tensor_src_fp16.sum"\n'
        f'"0","{"gemm_" * 8}","9.0","2750000","1099511627776000"\n'
    )
    narrow, wide = (on_terminal("flops", log, columns=n).split("\n\n")[0] for n in (80, 110))
    assert max(map(len, narrow.splitlines())) <= 80
    assert ("FLOP/s" in narrow, "FLOP/s" in wide) == (False, True)

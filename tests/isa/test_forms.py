"""Classes, operation counts and matrix shapes from an instruction's text."""

import json

import pytest

from sassinspect.isa.nvidia import text
from sassinspect.isa.nvidia.census.table import ASK, FOLDER
from sassinspect.isa.nvidia.forms import UNKNOWN, form_of
from sassinspect.model.instruction import Class, Matrix
from scripts.census_probe import essence
from tests.paths import SHARED, needs_shared


def form(line):
    return form_of(*text.split(line)[2:])


SCALAR = [
    ("FFMA.FTZ R0, R1, R2, R3", "FFMA", "fp32", "fp32", 2),
    ("FFMA2 R0, R2, R4, R6", "FFMA2", "fp32", "fp32", 4),
    ("QFMA4 R0, R1, R2, R3", "QFMA4", "other", "fp8", 8),
    ("FMUL32I R0, R1, 2", "FMUL32I", "fp32", "fp32", 1),
    ("FMNMX R0, R1, R2, PT", "FMNMX", "fp32", None, 0),
    ("DFMA R0, R2, R4, R6", "DFMA", "fp64", "fp64", 2),
    ("HMUL2.BF16_V2 R0, R1, R2", "HMUL2.BF16_V2", "fp16", "bf16", 2),
    ("HFMA2.MMA.BF16_V2 R0, R1, R2, -RZ", "HFMA2.MMA", "fp16", "bf16", 4),
    ("HFMA2.MMA R0, -RZ, RZ, 0, 1", "HFMA2.MMA", "move", None, 0),
    ("HFMA2 R0, -RZ.H0_H0, RZ.H0_H0, 0, 1", "HFMA2", "move", None, 0),
    ("HADD2.F32 R0, -RZ, R1.H0_H0", "HADD2.F32", "conversion", None, 0),
    ("IMAD.MOV.U32 R0, RZ, RZ, R1", "IMAD.MOV", "move", None, 0),
    ("IMAD.U32 R0, RZ, RZ, UR4", "IMAD.MOV", "move", None, 0),
    ("IMAD.X R0, RZ, RZ, R1, P0", "IMAD", "integer", None, 0),
    ("IDP.4A.S8.S8 R0, R1, R2, R0", "IDP.4A", "int8-dot", "int8", 8),
    ("IDP.2A.LO.S16.S8 R0, R1, R2, R0", "IDP.2A", "int8-dot", "int8", 4),
    ("LDSM.16.M88.4 R0, [R4]", "LDSM", "tensor-support", None, 0),
    ("NOVEL.X R0", "NOVEL", "unknown", None, 0),
]


@pytest.mark.parametrize(("line", "name", "class_", "number_type", "operations"), SCALAR)
def test_scalar_forms(line, name, class_, number_type, operations):
    assert form(line)[1:6] == (name, class_, None, number_type, operations)
    assert form(essence(*text.split(line)[2:])) == form(line)


@pytest.mark.parametrize(
    ("mnemonic", "matrix"),
    [
        ("HMMA.16816.F16", ((16, 8, 16), "fp16", "fp16", False, 4096)),
        ("HMMA.SP.16816.F32.TF32", ((16, 8, 16), "tf32", "fp32", True, 4096)),
        ("IMMA.8832.U4.S4", ((8, 8, 32), "int4", "int32", False, 4096)),
        ("BMMA.168256.AND.POPC", ((16, 8, 256), "int1", "int32", False, 65536)),
        ("DMMA.884", ((8, 8, 4), "fp64", "fp64", False, 512)),
        ("QMMA.SF.16832.F32.E2M1.E3M2.E8", ((16, 8, 32), "fp6", "fp32", False, 8192)),
        ("OMMA.SF.16864.F32.E2M1.E2M1.UE4M3.4X", ((16, 8, 64), "fp4", "fp32", False, 16384)),
        ("HGMMA.64x128x16.F32.BF16", ((64, 128, 16), "bf16", "fp32", False, 65536)),
        ("UTCHMMA.2CTA", (None, None, None, False, None)),
        ("HMMA", (None, None, None, False, None)),
    ],
)
def test_matrix_forms(mnemonic, matrix):
    assert form(mnemonic)[1:4] == (mnemonic, Class.TENSOR, Matrix(*matrix))


@pytest.mark.parametrize(("types", "steps"), [("F32.F32", 4), ("F32.F16", 4), ("F16.F16", 2)])
def test_volta_steps_add_up_to_four_products(types, steps):
    parts = [form(f"HMMA.884.{types}.STEP{step}").matrix.operations for step in range(steps)]
    assert sum(parts) == 4 * 2 * 8 * 8 * 4


def test_calls_through_a_register():
    assert form("CALL.ABS.NOINC R8").indirect_call
    assert form("CALL.REL.NOINC P0, UR4 0x0").indirect_call
    assert not form("CALL.REL.NOINC 0x2a0").indirect_call
    assert not form("CALL.ABS.NOINC `(R2D2)").indirect_call


def test_everything_that_nvdisasm_prints_has_a_class():
    leaves = {leaf for path in FOLDER.glob("sm_*.json") for leaf in json.loads(path.read_text())["leaves"]}
    forms = [form(leaf) for leaf in leaves if not leaf.startswith(ASK) and leaf != UNKNOWN.name]
    assert len(forms) > 1000
    assert [each.name for each in forms if each.class_ is Class.UNKNOWN] == []
    assert [f.name for f in forms if f.matrix and not f.matrix.operations and "UTC" not in f.name] == []


@needs_shared
def test_operations_equal_the_hardware_counters():
    reports = json.loads((SHARED / "recordings/expected.json").read_text())
    launches = next(report for name, report in reports.items() if name.startswith("zoo_full"))["launches"]
    counted = [launch for launch in launches if launch["executed"] and launch["counter_flops"]]
    assert len(counted) > 5
    for launch in counted:
        operations = sum(form(name).matrix.operations * count for name, count in launch["executed"].items())
        assert operations == max(launch["counter_flops"].values())

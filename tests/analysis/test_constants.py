"""Known bits, against arithmetic on whole numbers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sassinspect.model.bits import Bits
from tests.commands import run
from tests.kernels import analysis_from
from tests.listings import listing

WORD = st.integers(0, 2**32 - 1)
UTCHMMA = "UTCHMMA gdesc[UR10], gdesc[UR12], tmem[UR20], tmem[UR6], idesc[UR7], UPT"
# fp32 sums of bf16 operands, N = 8 × 32, M = 16 × 8.
DESCRIPTOR = 1 << 4 | 1 << 7 | 1 << 10 | 32 << 17 | 8 << 24


@given(WORD, WORD, WORD, WORD)
def test_a_known_bit_of_a_sum_is_right(a, b, hidden_a, hidden_b):
    partly = (Bits(x & ~hidden, ~x & ~hidden & 2**32 - 1) for x, hidden in ((a, hidden_a), (b, hidden_b)))
    ones, zeros = Bits.plus(*partly)
    assert ((a + b) & ones, (a + b) & zeros) == (ones, 0)
    assert Bits.of(a).plus(Bits.of(b)).field() == (a + b) % 2**32


@pytest.mark.parametrize(
    "lines",
    [
        [f"UMOV UR7, {DESCRIPTOR:#x}"],
        [f"IMAD.MOV.U32 R0, RZ, RZ, {DESCRIPTOR:#x}", "R2UR UR7, R0"],
        [f"@UP0 UMOV UR7, {DESCRIPTOR:#x}", f"@!UP0 UMOV UR7, {DESCRIPTOR | 1 << 15:#x}"],
        [
            "LDCU UR4, c[0x0][0x380]",
            "ULOP3.LUT UR4, UR4, 0x6000, URZ, 0xc0, !UPT",
            f"ULOP3.LUT UR7, UR4, {DESCRIPTOR:#x}, URZ, 0xfc, !UPT",
        ],
        [
            f"UMOV UR4, {DESCRIPTOR >> 16:#x}",
            f"UMOV UR5, {DESCRIPTOR & 0xFFFF:#x}",
            "UPRMT UR7, UR5, 0x5410, UR4",
        ],
        [f"UMOV UR4, {DESCRIPTOR >> 4:#x}", "USHF.L.U32 UR7, UR4, 0x4, URZ"],
        [f"UMOV UR7, {DESCRIPTOR:#x}", "ULOP3.LUT UR7, UR7, 0x1, URZ, 0x3c, !UPT", "@P0 BRA 0x10"],
        [f"UMOV UR7, {DESCRIPTOR:#x}", "MOV.SPILL R2, UR7", "UMOV UR7, 0x0", "R2UR.FILL UR7, R2"],
        [f"MOV R2, {DESCRIPTOR:#x}", "STL [R1+0x4], R2", "LDL R3, [R1+0x4]", "R2UR UR7, R3"],
        [f"UMOV.64 UR6, {DESCRIPTOR << 32:#x}"],
        [
            "HFMA2 R0, -RZ, RZ, 0.0001296997070312500, 6.96182250976562500e-05",
            "R2UR UR7, R0",
        ],  # 0x0840, 0x0490
        [f"MOV R2, {DESCRIPTOR:#x}", "ELECT P0, URZ, PT", "@P0 R2UR UR7, R2"],
        [f"MOV R2, {DESCRIPTOR:#x}", "@P0 R2UR P1, UR7, R2", "@P0 BRA.U.ANY 0x10"],
        [f"MOV R2, {-DESCRIPTOR:#x}", "IADD3 R3, PT, PT, -R2, RZ, RZ", "R2UR UR7, R3"],
    ],
)
def test_a_descriptor_gives_the_shape(lines):
    matrix = analysis_from([*lines, UTCHMMA, "EXIT"]).matrix(len(lines))
    assert (matrix.shape, matrix.input_type, matrix.operations) == (
        (128, 256, 16),
        "bf16",
        2 * 128 * 256 * 16,
    )


@pytest.mark.parametrize(
    "lines",
    [
        ["LDCU UR7, c[0x0][0x380]"],
        [f"@UP0 UMOV UR7, {DESCRIPTOR:#x}"],
        [f"UMOV UR7, {DESCRIPTOR:#x}", "UIADD3 UR7, UPT, UPT, UR7, 0x20000, URZ", "@P0 BRA 0x10"],
    ],
)
def test_bits_that_are_not_known_give_no_shape(lines):
    assert analysis_from([*lines, UTCHMMA, "EXIT"]).matrix(len(lines)).shape is None


@pytest.mark.parametrize(
    ("between", "is_known"),
    [
        (["VOTEU.ALL UP1, P1"], True),
        (["PLOP3.LUT P2, PT, P1, PT, PT, 0x80, 0x8", "VOTEU.ALL UP1, P2"], True),
        (["PLOP3.LUT P2, PT, P1, PT, PT, 0x8, 0x80", "VOTEU.ALL UP1, P2"], False),  # its opposite
        (["ISETP.NE.AND P1, PT, R1, RZ, PT", "VOTEU.ALL UP1, P1"], False),
        (["VOTEU.ALL UP1, P3"], False),
    ],
)
def test_a_guarded_write_counts_where_the_multiply_has_the_same_condition(between, is_known):
    lines = [
        "ISETP.NE.AND P1, PT, R0, RZ, PT",
        "VOTEU.ALL UP0, P1",
        f"@!UP0 UMOV UR7, {DESCRIPTOR:#x}",
        *between,
    ]
    multiply = analysis_from([*lines, f"@!UP1 {UTCHMMA}", "EXIT"]).matrix(len(lines))
    assert multiply.shape == ((128, 256, 16) if is_known else None)


@pytest.mark.parametrize(
    ("opcode", "scales", "descriptor", "said"),
    [
        ("UTCHMMA", "", DESCRIPTOR | 1 << 2, "128×256×32 bf16 sparse"),
        ("UTCQMMA", "", 5 << 7 | 4 << 10 | 1 << 17 | 4 << 24, "64×8×32 fp6"),
        ("UTCQMMA", "tmem[UR8], ", 1 << 17 | 1 << 23 | 2 << 27 | 3 << 29, "256×8×32 fp8"),
        ("UTCQMMA", "tmem[UR8], ", 1 << 17 | 1 << 27 | 1 << 31, "128×8×64 fp8"),
        ("UTCOMMA", "tmem[UR8], ", 1 << 17 | 1 << 27 | 1 << 31, "128×8×96 fp4"),
        ("UTCOMMA", "tmem[UR8], ", 1 << 3 | 1 << 17 | 1 << 24 | 1 << 27, "128×8×128 fp4"),
    ],
)
def test_each_layout(opcode, scales, descriptor, said):
    line = UTCHMMA.replace("UTCHMMA", opcode).replace("UPT", f"{scales}UPT")
    assert str(analysis_from([f"UMOV UR7, {descriptor:#x}", line, "EXIT"]).matrix(1)) == said


def test_show_prints_the_shape(tmp_path):
    (tmp_path / "k.sass").write_text(listing("sm_100a", k=f"UMOV UR7, {DESCRIPTOR:#x}; {UTCHMMA}"))
    assert "◀ tensor 128×256×16 bf16" in run("show", tmp_path / "k.sass").stdout

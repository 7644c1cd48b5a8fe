"""Architectures have one order."""

from sassinspect.model.arch import Arch
from tests.commands import document
from tests.paths import CORPORA


def test_they_sort_oldest_first():
    for names in ("sm_75 sm_90 sm_90a sm_100 sm_100a sm_100f sm_120", "gfx908 gfx90a gfx942 gfx1100"):
        assert sorted(map(Arch, reversed(names.split()))) == names.split()


def test_the_headline_has_that_order():
    files = (CORPORA / f"cubins/matrix.sm_{name}.cubin" for name in ("120a", "80", "100a", "90a"))
    assert "(sm_80, sm_90a, sm_100a and sm_120a)" in document("explain", "--top", 1, *files)["summary"]

"""One kernel in the spellings of GNU's, NVIDIA's and LLVM's demanglers."""

import pytest

from sassinspect.match.spelling import spelling
from sassinspect.names import demangle

#: The symbols of `template <class F> void k(F)` on the lambdas of `void f(int)` and `void g(int)`.
FIRST_OF_F, SECOND_OF_F, SECOND_OF_G = "_Z1kIZ1fiEUlfE_EvT_", "_Z1kIZ1fiEUlfE0_EvT_", "_Z1kIZ1giEUlfE0_EvT_"
IN_AN_OPERATOR = "_Z1kIZN1SclEiEUlfE_EvT_"


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("void k<f(int)::{lambda(float)#1}>(f(int)::{lambda(float)#1})", FIRST_OF_F),
        ("void k<f(int)::{lambda(float)#2}>(f(int)::{lambda(float)#2})", SECOND_OF_F),
        ("void k<g(int)::[lambda(float) (instance 2)]>(T1)", SECOND_OF_G),
        ("void k<S::operator ()(int)::[lambda(float) (instance 1)]>(T1)", IN_AN_OPERATOR),
    ],
)
def test_a_lambda_is_known_by_its_function_and_its_number(name, symbol):
    symbols = (FIRST_OF_F, SECOND_OF_F, SECOND_OF_G, IN_AN_OPERATOR)
    assert [each for each in symbols if spelling(name).fits(spelling(demangle(each)))] == [symbol]

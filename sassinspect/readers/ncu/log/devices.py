"""The architecture of a GPU that a log names without its compute capability, as the GUI's export may."""

import re

from sassinspect.model.arch import Arch

_PRODUCTS = {
    70: r"V100\w*|TITAN V|GV100",
    75: r"T4|RTX 20[678]0|GTX 16[356]0|TITAN RTX|Quadro RTX",
    80: r"A100|A800|A30",
    86: r"A10G?|A40|A16|RTX 30[5-9]0|RTX A\d{3,4}",
    89: r"L4|L20|L40S?|RTX 40[5-9]0|Ada",
    90: r"G?H[128]00|H20",
    100: r"G?B[12]00",
    103: r"G?B300",
    120: r"RTX 50[5-9]0|RTX PRO \d+ Blackwell",
}


def architecture_named(product: str) -> Arch | None:
    fitting = (number for number, names in _PRODUCTS.items() if re.search(rf"\b(?:{names})\b", product))
    return next((Arch(f"sm_{number}") for number in fitting), None)

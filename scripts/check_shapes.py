"""Holds the shapes that are read from tcgen05 descriptors to those in the kernels' names. Needs no GPU.

Usage: python scripts/check_shapes.py FILE... Prints each disagreement, and exits with 1 if there is one.
"""

import re
import sys
from collections import Counter

from sassinspect.analysis.flops.forms import matrix_forms, read_descriptors
from sassinspect.analysis.profile.evidence import has_descriptor
from sassinspect.loading import load

#: The instruction's shape in a name of CUTLASS, and in one of TensorRT-LLM's generator.
NAMED_SHAPE = re.compile(r"(?:tensorop_[a-z]|_m)(\d+)x(\d+)x(\d+)")
#: Such a name counts K in complex numbers, and the instruction in their parts.
INTERLEAVED = re.compile(r"tensorop_c\d+x\d+x4gemm")


def main(*files: str) -> int:
    kernels = [kernel for kernel in load(files).kernels if kernel.code]
    kernels = [kernel for kernel in kernels if kernel.code and any(map(has_descriptor, kernel.code.matrix()))]
    read_descriptors(kernels, however_many=True)
    counts: Counter[str] = Counter()
    for kernel in kernels:
        found = [each.multiply for each in matrix_forms(kernel) if has_descriptor(each.form)]
        counts["kernels with descriptors"] += 1
        counts["have M and N for each"] += all(each.m and each.n for each in found)
        counts["have K too"] += all(each.shape for each in found)
        counts["have the type too"] += all(each.shape and each.input_type for each in found)
        if named := NAMED_SHAPE.search(kernel.name):
            m, n, k = map(int, named.groups())
            stated = m, n, 2 * k if INTERLEAVED.search(kernel.name) else k
            counts["state a shape"] += 1
            if any(each.shape == stated for each in found):  # a bias gradient adds a narrow multiply
                counts["agree"] += 1
            else:
                print(f"{kernel.name}: {', '.join(map(str, found))}")
    print(", ".join(f"{count:,} {what}" for what, count in counts.items()))
    return 1 if counts["agree"] < counts["state a shape"] or not kernels else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""Small, sound inputs of each format, cut from corpora/ or built around its cubins."""

import gzip
import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path

import zstandard

from fuzz import tensorrt
from tests import binaries

CORPORA = Path(__file__).parent.parent / "corpora"
_MYELIN_GRAPH = b"""header {
  version = 4
}
  tensor={ const_payload_size=4 dims={ 64 16 } name="w" strides={ 1 64 } type=half }
  tensor={ dims={ 2 3 16 } name="y" strides={ 1 1 } type=float }
  function={ name=x fqn=%s input_args={ "w" } output_args={ "y" } layers="[ONNX Layer: /a/Gemm]" }
"""


def _files(*patterns: str) -> list[bytes]:
    return [path.read_bytes() for pattern in patterns for path in sorted(CORPORA.glob(pattern))]


def _lines(data: bytes, count: int) -> bytes:
    return b"".join(data.splitlines(keepends=True)[:count])


def _reports() -> Iterator[bytes]:
    names = ("graph", "range", "linked_callee", "int8_lstm_glue_only", "zoo_without_sass")
    yield from _files(*(f"reports/{name}.ncu-rep" for name in names))


def _cubins() -> Iterator[bytes]:
    names = ("lineinfo.*", "undefined_callee.*", "callee.sm_80", "matrix.sm_7?", "control.sm_61")
    yield from _files(*(f"cubins/{name}.cubin" for name in names))


def _binaries() -> Iterator[bytes]:
    yield from _files("binaries/*.fatbin", "binaries/*.o", "binaries/*.so")
    cubin = binaries.cubin("undefined_callee.sm_80")
    ptx = b".version 8.0\n.target sm_80\n.visible .entry k()\n{\nmma.sync.aligned.m16n8k8 x;\n}\n"
    fatbin = binaries.fatbin(binaries.entry(cubin, 80), binaries.entry(ptx, 80, kind=binaries.PTX))
    packed = binaries.fatbin(*(binaries.entry(cubin, 80, flags=f) for f in (binaries.LZ4, binaries.ZSTD)))
    host = binaries.host({".nv_fatbin": packed})
    archive = binaries.static_library({"a_long_name_of_an_object.o": host})
    yield from (fatbin, packed, host, archive, ptx, binaries.host({".rodata": cubin}, bits=32))
    yield from (binaries.wheel({"lib/k.a": archive}), gzip.compress(packed), zstandard.compress(packed))


def _engines() -> Iterator[bytes]:
    cubin = binaries.cubin("matrix.sm_70")
    symbol = next(iter(re.findall(rb"\.text\.(\w+)", cubin)))
    fatbin = binaries.fatbin(binaries.entry(cubin, 70, flags=binaries.LZ4))
    yield (engine := binaries.engine(_MYELIN_GRAPH % symbol, cubin))
    yield binaries.engine(_MYELIN_GRAPH % symbol, fatbin)
    yield struct.pack("<I", 2) + b"{}" + engine
    yield from tensorrt.plans()


def _listings() -> Iterator[bytes]:
    yield from _files("listings/lineinfo*", "listings/callee*.json")
    for listing in _files("listings/*.cuobjdump.sass"):
        yield _lines(re.sub(rb"(?m)^\s*/\* 0x\w+ \*/\n", b"", re.sub(rb" +", b" ", listing)), 120)
        yield _lines(listing, 50)
    for listing in _files("listings/c*.nvdisasm.sass"):
        code = re.sub(rb" +", b" ", listing[listing.index(b"\t.section\t.text") :])
        yield _lines(listing, 4) + _lines(code, 140)
    yield from (_lines(page, 24) for page in _files("listings/*.source.*"))
    yield from _files("pitfalls/gui_source.csv")
    yield from (
        _lines(gzip.decompress(text), 70) for text in _files("pitfalls/listing*.gz", "pitfalls/source*.gz")
    )


def _logs() -> Iterator[bytes]:
    yield from (_lines(log, 30) for log in _files("listings/zoo.details.*", "counters/int8_lstm*.csv"))
    yield from (_lines(log, 5) for log in _files("listings/zoo.raw.csv"))
    yield from _files("pitfalls/gui_raw.csv", "pitfalls/details_srun_label.txt")
    yield from (
        _lines(gzip.decompress(log), 60) for log in _files("pitfalls/details*.gz", "pitfalls/summary*.gz")
    )
    for log in _files("listings/zoo.raw.txt"):
        yield _lines(re.sub(rb"(?m)^ *device__attribute_(?!compute|disp).*\n", b"", log), 60)


def _graphs() -> Iterator[bytes]:
    for offsets in (("0000: ", "0010: ", "0020: ", "0030: ", "0040: "), ("",) * 5):
        yield (
            rb"""digraph f {
subgraph "cluster_k" {
node [fontname="Courier",fontsize=10,shape=Mrecord];
"k"
[label="{<entry>k:\l%sISETP.NE.AND\ P0,\ PT,\ R0,\ RZ,\ PT\ ;\l|<exit0>%s@P0\ EXIT\ ;\l}"]
"k":exit0:s -> ".L_x_0":entry:n [style=solid];
".L_x_0"
[label="{<entry>.L_x_0:\l%sHMMA.16816.F32\ R4,\ R8,\ R2,\ R4\ ;\l|<exit0>%s@P0\ BRA\ `(.L_x_0)\ ;\l}"]
".L_x_0":exit0:e -> ".L_x_0":entry:n [style=solid];
".L_x_0":exit0:s -> ".L_x_1":entry:n [style=solid];
".L_x_1"
[label="{<entry>.L_x_1:\l|<exit0>%sEXIT\ ;\l}"]
}
}
"""
            % tuple(offset.replace(" ", r"\ \ \ ").encode() for offset in offsets)
        )


def _amd_binaries() -> Iterator[bytes]:
    yield from _files("amd/lines*.hsaco", "amd/matrix.gfx1100.hsaco", "amd/*.co", "amd/*.o")


def _amd_texts() -> Iterator[bytes]:
    yield from map(gzip.decompress, _files("amd/lines*.gz"))
    yield from (_lines(gzip.decompress(text), 120) for text in _files("amd/matrix.gfx90a.*.gz"))
    yield (
        b"Index,KernelName,gpu-id,pid,grd,wgr,arch_vgpr,BeginNs,EndNs,SQ_INSTS_MFMA,SQ_INSTS_VALU_MFMA_MOPS_F16\n"
        b'0,"gemm(float*) [clone .kd]",0,7,256,64,8,100,900,12,48\n1,copy.kd,0,7,64,64,4,1000,1100,0,0\n'
    )
    yield (
        b"Dispatch_Id,Agent_Id,Grid_Size,Kernel_Name,Workgroup_Size,Counter_Name,Counter_Value\n"
        b"1,2,256,gemm,64,SQ_INSTS_MFMA,12.0\n1,2,256,gemm,64,MfmaUtil,0.5\n2,2,64,copy,64,SQ_INSTS_MFMA,0\n"
    )
    yield from _files("pitfalls/rocprof_excel.csv")
    yield b"Name,Calls,TotalDurationNs,AverageNs\ngemm.kd,3,900,300\ncopy.kd,1,100,100\n"


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "report": _reports,
    "cubin": _cubins,
    "binary": _binaries,
    "engine": _engines,
    "layers": tensorrt.layer_lists,
    "listing": _listings,
    "log": _logs,
    "dot": _graphs,
    "amd-binary": _amd_binaries,
    "amd-text": _amd_texts,
}

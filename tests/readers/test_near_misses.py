"""A refusal names what the file is, and what to do."""

import bz2
import gzip
import io
import lzma
import sqlite3
import tarfile

import pytest

from tests import binaries
from tests.commands import run
from tests.paths import CORPORA

CUBIN = binaries.cubin("callee.sm_80")
FATBIN = (CORPORA / "binaries" / "lz4.fatbin").read_bytes()


def tar(content):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        (member := tarfile.TarInfo("k.sass")).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def database(*tables):
    connection = sqlite3.connect(":memory:")
    for table in tables:
        connection.execute(f"CREATE TABLE {table} (id INTEGER)")
    content = connection.serialize()
    connection.close()
    return content


def array(items):
    return f"static const unsigned char image[] = {{\n{', '.join(items)}\n}};\n".encode()


CASES = {
    "session": (b"Launch Settings\n----- -----\nLaunch Attribute      Value\n", "session page", "--page raw"),
    "session as CSV": (b'Launch Settings\n"Launch Attribute","Value"\n', "session page", "--page raw"),
    "PTX page": (b'"Line No","Source"\n"1",""\n"2",".version 8.2"\n', "with PTX", "--print-source sass"),
    "CUDA page": (
        b"File Name k.cu\n--- ---\nLine No   Source\n1  int a;\n",
        "CUDA source",
        "--print-source sass",
    ),
    "no lineinfo": ((CORPORA / "pitfalls" / "no_lineinfo.txt").read_bytes(), "'gemm'", "with -lineinfo"),
    "no SASS": (b"==WARNING== Sass source is not available for 'k'\n", "'k'", "--import-sass off"),
    "no ranges": (b"  Note: The shown averages are calculated as\n", "NVTX", "per-kernel"),
    "tar": (
        tar((CORPORA / "listings" / "callee.sm_80.nvdisasm.sass").read_bytes()),
        "tar archive",
        "tar -xf",
    ),
    "tar.gz": (gzip.compress(tar(CUBIN)), "tar archive", "tar -xf"),
    "xz": (lzma.compress(CUBIN), "with xz", "xz -dc"),
    "bzip2": (bz2.compress(CUBIN), "with bzip2", "bzip2 -dc"),
    "xxd -i": (array(f"0x{byte:02x}" for byte in CUBIN), "C array", "object file"),
    "decimal array": (array(map(str, CUBIN)), "C array", "object file"),
    "bin2c": (array(f"0x{byte:02x}" for byte in FATBIN), "C array", "object file"),
    "nvprof": (b"==7== NVPROF is profiling process 7, command: ./a\n", "nvprof", "Nsight Compute"),
    "nvprof's summary": (b" GPU activities:  100.00%  2.5us  1  k(int)\n", "nvprof", "Nsight Compute"),
    "nvprof's database": (database("CUPTI_ACTIVITY_KIND_METRIC"), "nvprof's database", "Nsight Compute"),
    "rocprofv3": (b'{"rocprofiler-sdk-tool":[{"metadata":{}}]}', "rocprofv3's JSON", "--output-format csv"),
    "rocpd": (database("`rocpd_kernel_dispatch_0000`"), "rocprof-compute", "rocpd convert"),
    "behind a prefix": (b"0: ==7== NVPROF is profiling process 7\n0: done\n", "nvprof", "Nsight Compute"),
}


@pytest.mark.parametrize("case", CASES)
def test_one_line_says_what_it_is_and_what_to_do(case, tmp_path):
    content, what, step = CASES[case]
    (path := tmp_path / "input").write_bytes(content)
    result = run("kernels", path)
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 2
    assert str(path) in line and what in line and step in line
    assert "roc" not in case or "ncu" not in line.removeprefix(f"sassinspect: {path}")


def test_another_database_is_not_called_a_profilers():
    assert "rocpd" not in run("kernels", "-", input=database("notes")).stderr

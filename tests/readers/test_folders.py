"""A search of a folder warns of whatever may be an input and is not read, and of nothing else."""

import json
import lzma
import os
import shutil

import pytest

from tests import binaries
from tests.commands import run
from tests.paths import CORPORA

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs links")
GOOD = CORPORA / "variants" / "without_mma.cubin"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "build").mkdir()
    shutil.copy(GOOD, path)
    return path


def checked(*arguments):
    result = run("check", *arguments, "--forbid", "tensor", "--json")
    return result.exit_code, json.loads(result.stdout)["warnings"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("k.cubin", POINTER, "git lfs pull"),
        ("app", POINTER, "git lfs pull"),
        ("libk.so.1.2", b"", "empty"),
        ("run.CSV", b"", "empty"),
        ("rank1.json.gz", b"", "empty"),
        ("run.sqlite", b"", "empty"),
        ("step.trace.zip", b"", "empty"),
        ("rank1.pt.trace.json", b'{"sch', "not a profiler report"),
        ("rank1.json", b'{\n  "schemaVersion": 1,\n  "deviceProperties": [\n', "not a profiler report"),
        ("k.ncu-rep", b"<html>404</html>", "not a profiler report"),
        ("k.o", bytes(range(256)), "not a profiler report"),
        ("k.cubin.xz", lzma.compress(b"k"), "xz -dc"),
        ("lto.bin", (CORPORA / "binaries" / "lto_only.fatbin").read_bytes(), "LTO IR"),
        ("k.h", b"char k[] = {0x50, 0xed, 0x55, 0xba, 0x01};", "C array"),
        ("7_results.json", b'{"rocprofiler-sdk-tool": []}', "--output-format csv"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_keeps_check_from_passing(folder, name, content, cause):
    (folder / name).write_bytes(content)
    status, (warning,) = checked(folder)
    assert status == 2
    assert name in warning and cause in warning
    assert checked(folder, "--allow-partial") == (0, [warning])


def test_what_is_no_input_passes_in_silence(folder):
    host = binaries.host({".rodata": b"no GPU code"})
    files = {"logo.png": POINTER, "__init__.py": b"", "py.typed": b"", "stamp": b"", "build.log": b""}
    files |= {
        "libm.so": b"GROUP ( libm.so.6 )\n",
        "main.o": host,
        "a.1.xz.md": b"x",
        "style.sass": b"a\n b: c",
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    (folder / ".venv" / "lib").mkdir(parents=True)
    (folder / ".venv" / "lib" / "k.cubin").write_bytes(b"")
    (folder / "lib").mkdir()
    (folder / "lib64").symlink_to("lib")
    (folder / "loop").symlink_to(".")
    (folder / "notes.md").symlink_to("gone")
    (folder / "again.cubin").symlink_to(GOOD.name)
    assert checked(folder) == (0, [])


def test_a_dangling_link(folder):
    (folder / "libk.so").symlink_to("libk.so.2")
    assert checked(folder) == (2, [f"{folder / 'libk.so'}: it is a link to libk.so.2, which is not there"])


@pytest.mark.parametrize("name", ["linked", ".libs"])
def test_a_folder_that_is_left_out_can_be_named(folder, name):
    if name == "linked":
        (real := folder.parent / "elsewhere").mkdir()
        (folder / name).symlink_to(real)
    else:
        (folder / name).mkdir()
    shutil.copy(GOOD, folder / name)
    status, (warning,) = checked(folder)
    assert status == 2
    assert warning.startswith(str(folder / name)) and "name it" in warning
    assert checked(folder, folder / name) == (0, [])


def test_a_folder_that_cannot_be_listed(folder, monkeypatch):
    (locked := folder / "locked").mkdir()
    scandir = os.scandir

    def refusing(path):
        if path == str(locked):  # permissions do not hold for root
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert checked(folder) == (2, [f"{locked}: permission denied"])


def test_a_folder_of_pointers_says_so(tmp_path):
    (tmp_path / "model.engine").write_bytes(POINTER)
    result = run("kernels", tmp_path)
    assert result.exit_code == 2
    assert "git lfs pull" in result.stderr


def test_a_profile_in_a_second_format_is_not_missed(tmp_path):
    shutil.copytree(CORPORA / "pitfalls" / "rocprofv3_run", tmp_path, dirs_exist_ok=True)
    (tmp_path / "7_results.json").write_text('{"rocprofiler-sdk-tool": []}')
    result = run("check", tmp_path, "--require", "tensor")
    assert (result.exit_code, result.stderr) == (0, "")

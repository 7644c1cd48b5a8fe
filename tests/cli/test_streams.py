"""Status 1 is a negative answer and nothing else, whatever state the standard streams are in."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.commands import COMMAND
from tests.paths import CORPORA, ROOT

pytestmark = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs /dev/full and a shell")
CUBIN = shlex.quote(str(CORPORA / "variants" / "base.cubin"))
PASSES, FAILS = (f"check {CUBIN} -k gemm --{rule} tensor" for rule in ("require", "forbid"))
WARNS = f"kernels {shlex.quote(str(CORPORA / 'pitfalls' / 'rocprof_excel.csv'))}"


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("kernels - <&-", 2, "standard input: it is closed"),
        ("annotate <&-", 2, "standard input: it is closed"),
        (f"{PASSES} <&-", 0, ""),
        (f"{PASSES} >&-", 2, "cannot write the output"),
        (f"{FAILS} --json >/dev/full", 2, "cannot write the output"),
        ("--help >/dev/full", 2, "cannot write the output"),
        ("--version >&-", 2, "cannot write the output"),
        (f"{PASSES} 2>&-", 0, ""),
        (f"{FAILS} 2>&-", 1, ""),
        (f"{WARNS} 2>&-", 0, ""),
        (f"{WARNS} 2>/dev/full", 2, ""),
        ("kernels no-such-file 2>/dev/full", 2, ""),
        ("kernels --no-such-option 2>/dev/full", 2, ""),
        (f"{PASSES} <&- >&- 2>&-", 2, ""),
    ],
    ids=lambda value: value.replace(str(CORPORA), "") if isinstance(value, str) else None,
)
def test_a_closed_or_full_stream(line, status, message):
    done = subprocess.run(
        f"{shlex.join(COMMAND)} {line}", shell=True, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == status
    assert message in done.stderr and len(done.stderr.splitlines()) == bool(message)


def test_help_into_a_pipe_that_nobody_reads():
    ours, theirs = os.pipe()
    os.close(ours)
    done = subprocess.run([*COMMAND, "--help"], stdout=theirs, stderr=subprocess.PIPE, cwd=ROOT)
    os.close(theirs)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_fault_of_our_own_is_no_negative_answer():
    script = (
        "import sassinspect.cli, sassinspect.loading; sassinspect.loading.load = None; sassinspect.cli.main()"
    )
    done = subprocess.run([sys.executable, "-c", script, "kernels", "x"], capture_output=True, cwd=ROOT)
    assert (done.returncode, b"Traceback" in done.stderr) == (2, True)

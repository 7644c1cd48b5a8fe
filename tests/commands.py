"""Runs the command line as a user does."""

import json
import os
import subprocess
import sys
from functools import cache

from click.testing import CliRunner

from sassinspect.cli import cli
from tests.paths import ROOT

COMMAND = [sys.executable, "-m", "sassinspect"]


def runner():
    """One that keeps stderr apart, as click does by itself from 8.2."""
    return CliRunner(mix_stderr=False) if hasattr(CliRunner(), "mix_stderr") else CliRunner()


def run(*arguments, **options):
    return runner().invoke(cli, list(map(str, arguments)), catch_exceptions=False, **options)


@cache
def document(*arguments):
    """The JSON of a command. It is shared between tests, which must not change it."""
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def on_terminal(*arguments, columns=80, **environment):
    """What a terminal of this width shows, without colour unless NO_COLOR is set to nothing."""
    import pty
    import termios

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    inherited = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
    process = subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=theirs,
        cwd=ROOT,
        env=inherited | {"NO_COLOR": "1", "TERM": "xterm", "PYTHONIOENCODING": "utf-8"} | environment,
    )
    os.close(theirs)
    output = b""
    with open(ours, "rb", buffering=0) as screen:
        try:
            while chunk := screen.read(1 << 16):
                output += chunk
        except OSError:  # Linux's way of saying that the other end is closed
            pass
    assert process.wait() == 0
    return output.decode().replace("\r\n", "\n")


def entry_of(found, launch):
    return next(kernel for kernel in found["kernels"] if launch in kernel["launches"])


def codes(holder):
    return {finding["code"] for finding in holder["findings"]}


def named(found, name):
    return next(kernel for kernel in found["kernels"] if kernel["name"] == name)

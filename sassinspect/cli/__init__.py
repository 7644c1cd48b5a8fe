"""The command line. A command parses its arguments, calls the library and renders the result."""

import atexit
import gc
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

import click

from sassinspect.errors import Error

#: Each is a module of this package with a `command`, imported only when it runs.
_COMMANDS = (
    "kernels",
    "explain",
    "grep",
    "show",
    "cfg",
    "annotate",
    "report",
    "diff",
    "check",
    "extract",
    "counters",
    "flops",
    "record",
    "trace",
    "watch",
)

NEGATIVE, FAILED = 1, 2
_SIGNALLED, _INTERRUPTED, _BROKEN_PIPE = 128, 130, 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"sassinspect.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> None:
        """Errors end here, before click would give them the exit status of a negative answer."""
        try:
            try:
                super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except Error as error:
            _fail(str(error))
        except MemoryError:
            _fail("out of memory")
        except RuntimeError as error:
            if "can't start new thread" not in str(error):  # which has no type of its own
                raise
            _fail("cannot start a thread: out of memory, or at the limit of `ulimit -u`")
        except KeyboardInterrupt:
            sys.exit(_INTERRUPTED)
        except OSError as error:
            # Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            if isinstance(error, BrokenPipeError):
                sys.exit(_BROKEN_PIPE)
            _fail(f"{error.filename or 'cannot write the output'}: {error.strerror}")


def _fail(message: str) -> NoReturn:
    from sassinspect.render.text.terminal import printable

    click.echo(f"sassinspect: {printable(message)}", err=True)
    sys.exit(FAILED)


def _show_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if not wanted or ctx.resilient_parsing:
        return
    from importlib.metadata import version

    from sassinspect.isa.nvidia import nvdisasm

    click.echo(f"sassinspect {version('sassinspect')}")
    try:
        program = nvdisasm.find()
        click.echo(f"nvdisasm {nvdisasm.version(program)} ({program})" if program else "nvdisasm not found")
    except Error as error:
        click.echo(f"nvdisasm not usable: {error}")
    ctx.exit()


@click.group("sassinspect", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and the nvdisasm in use.",
)
def cli() -> None:
    """Tell whether GPU kernels use tensor cores, and why not.

    A FILE is an Nsight Compute report or log, a cubin, library, executable, TensorRT engine or listing, or
    AMD's code object, assembly or rocprof table. It is recognised by its content.
    "-" is standard input, and a folder is searched.

    \b
    Example:
      sassinspect explain report.ncu-rep
    """


def main() -> None:
    # A library is a million small records without cycles, which the collector would walk again and again.
    gc.set_threshold(200_000, 50, 1000)
    atexit.register(gc.freeze)  # and once more while Python shuts down, for a tenth of the run
    for name in ("SIGTERM", "SIGHUP"):
        # Python would die on the spot, and leave its programs running and its temporary files behind.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(_SIGNALLED + received))
    cli(prog_name="sassinspect")

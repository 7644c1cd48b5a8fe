"""Fuzzes one parser with atheris: `python -m fuzz TARGET FOLDER --seconds 600`.

FOLDER keeps the corpus between runs, and gets one input and traceback for each kind of fault. A fault does
not end the run. `--replay` runs the kept faults again, to see which are mended.
"""

import argparse
import os
import resource
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from random import Random

import atheris

_TEXTS = ("layers", "listing", "log", "dot", "amd-text")
_MOST_CPU_SECONDS = 10
_MOST_BYTES = 4 << 30


class Hang(BaseException):
    """Not an Exception, so that nothing under test can catch it."""


def _hang(*_: object) -> None:
    raise Hang


def _fault_of(exercise: Callable[[bytes], object], data: bytes) -> BaseException | None:
    signal.setitimer(signal.ITIMER_VIRTUAL, _MOST_CPU_SECONDS)
    try:
        exercise(data)
    except (Exception, Hang) as fault:
        return fault
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return None


def _keep(fault: BaseException, data: bytes, folder: Path) -> None:
    frames = traceback.extract_tb((fault.__cause__ or fault).__traceback__)
    own = [frame for frame in frames if {"sassinspect", "fuzz"} & set(Path(frame.filename).parts[-4:])]
    path = folder / f"{type(fault).__name__}-{Path(own[-1].filename).stem}-{own[-1].lineno}"
    if not path.exists():
        path.write_bytes(data)
        path.with_suffix(".txt").write_text("".join(traceback.format_exception(fault)), errors="replace")


def _mutator(target: str) -> Callable[[bytes, int, int], bytes]:
    from fuzz import mutations

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        random = Random(seed)
        choice = random.random()
        if choice < 0.1 or not data:
            return bytes(atheris.Mutate(data, most))
        if choice < 0.5:
            at = random.randrange(len(data))
            window = data[at : at + 64]
            changed = bytes(atheris.Mutate(window, 128 if target in _TEXTS else len(window)))
            kept = b"" if target in _TEXTS else window[len(changed) :]
            return (data[:at] + changed + kept + data[at + len(window) :])[:most]
        if target in _TEXTS or (target == "engine" and choice < 0.7):
            return mutations.with_text_changed(data, random)[:most]
        is_record = target == "report" and choice < 0.85
        for _ in range(random.randint(1, 6)):
            data = (mutations.with_record_changed if is_record else mutations.with_field_changed)(
                data, random
            )
        return data[:most]

    return mutate


def main() -> None:
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    parser.add_argument("target", help="a key of SEEDS in fuzz/seeds.py")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--replay", action="store_true")
    options = parser.parse_args()
    corpus, faults = (options.folder / options.target / name for name in ("corpus", "faults"))
    for folder in (corpus, faults):
        folder.mkdir(parents=True, exist_ok=True)

    for variable in ("SASSINSPECT_NVDISASM", "SASSINSPECT_LLVM_OBJDUMP"):
        os.environ[variable] = os.devnull  # not a program, so no process is started
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    signal.signal(signal.SIGVTALRM, _hang)
    # The product imports its readers on demand, so the hook stays for the whole run.
    with atheris.instrument_imports(include=["none" if options.replay else "sassinspect"]):
        from fuzz import exercise, seeds

        run: Callable[[bytes], object] = exercise.dot if options.target == "dot" else exercise.program
        if options.replay:
            for path in sorted(set(faults.iterdir()) - set(faults.glob("*.txt"))):
                fault = _fault_of(run, path.read_bytes())
                print(path.name, "".join(traceback.format_exception(fault, limit=-3)) if fault else "mended")
            return
        for number, seed in enumerate(seeds.SEEDS[options.target]()):
            (corpus / f"seed-{number}").write_bytes(seed)
            _fault_of(run, seed)  # imports are not part of any input's coverage or time

        def test(data: bytes) -> None:
            if fault := _fault_of(run, data):
                _keep(fault, data, faults)

        flags = [f"-max_total_time={options.seconds}", f"-artifact_prefix={faults}/", "-print_final_stats=1"]
        atheris.Setup([sys.argv[0], str(corpus), *flags], test, custom_mutator=_mutator(options.target))
        atheris.Fuzz()


if __name__ == "__main__":
    main()

import os
import signal

import pytest


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """No test reads or writes the user's cache."""
    os.environ["SASSINSPECT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True, scope="session")
def signals_reach_children():
    """A background job ignores SIGINT, and one under nohup SIGHUP. Children inherit that, but no handler."""
    for number in (each for each in signal.Signals if each.name in ("SIGINT", "SIGHUP")):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SASSINSPECT_CACHE_DIR", str(folder := tmp_path / "cache"))
    return folder

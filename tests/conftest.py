import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """No test reads or writes the user's cache."""
    os.environ["SASSINSPECT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SASSINSPECT_CACHE_DIR", str(folder := tmp_path / "cache"))
    return folder

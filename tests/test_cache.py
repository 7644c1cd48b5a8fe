"""The cache never gives a wrong answer, and stays within its bounds."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from sassinspect import cache
from sassinspect.model.finding import Location
from sassinspect.model.instruction import Class
from sassinspect.packing import NotARecordError, packed, unpacked


@pytest.fixture
def entry(empty_cache):
    cache.store("words", "key", b"HMMA")
    assert cache.load("words", "key") == b"HMMA"
    (path,) = (empty_cache / "words").iterdir()
    return path


def test_no_damage_to_an_entry_is_believed(entry):
    sound = entry.read_bytes()
    for at in range(len(sound)):
        for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            entry.write_bytes(damaged)
            assert cache.load("words", "key") is None


def test_an_unwritable_cache_is_empty(entry, monkeypatch):
    monkeypatch.setenv("SASSINSPECT_CACHE_DIR", str(entry / "below a file"))
    cache.store("words", "key", b"HMMA")
    assert cache.load("words", "key") is None


@pytest.mark.skipif(os.name != "posix", reason="it needs a named pipe")
@pytest.mark.parametrize("make", ["mkdir", "mkfifo"])
def test_something_else_in_the_place_of_an_entry(entry, make):
    entry.unlink()
    getattr(os, make)(entry)
    assert cache.load("words", "key") is None
    cache.store("words", "key", b"IMMA")
    assert list(entry.parent.iterdir()) == [entry]


def test_of_many_writers_a_reader_sees_one_whole(entry):
    def write_and_read(number):
        cache.store("words", "key", bytes([number]) * 20_000)
        found = cache.load("words", "key")
        return len(found), len(set(found))

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write_and_read, range(100))) == {(20_000, 1)}
    assert list(entry.parent.iterdir()) == [entry]


def test_another_release_does_not_see_the_entry(entry, monkeypatch):
    monkeypatch.setattr(cache, "_package", lambda: "another")
    assert cache.load("words", "key") is None


def test_the_entries_used_longest_ago_are_dropped_and_other_files_stay(entry, monkeypatch):
    monkeypatch.setitem(cache.MOST_BYTES, "words", 1 << 20)
    monkeypatch.setattr(cache, "_room", cache.Counter())
    (entry.parent / "notes.txt").write_text("not ours")
    for number in range(40):
        cache.store("words", str(number), os.urandom(100_000))
        assert cache.load("words", "key")
        assert sum(file.stat().st_size for file in entry.parent.iterdir()) <= 1 << 20
    assert cache.load("words", "0") is None
    assert cache.load("words", "39")
    assert (entry.parent / "notes.txt").exists()


def test_a_record_comes_back_with_its_types():
    record = {Class.TENSOR: [Location("gemm", 16), (1, 2.5, None), frozenset({"a"})]}
    restored = unpacked(packed(record))
    assert restored == record
    assert [type(each) for each in (*restored, *restored[Class.TENSOR])] == [
        Class,
        Location,
        tuple,
        frozenset,
    ]


def test_an_entry_can_name_no_type_from_elsewhere():
    with pytest.raises(NotARecordError):
        unpacked(b'["os:stat_result", 1]')
    with pytest.raises(NotARecordError):
        packed([object()])

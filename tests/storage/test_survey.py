"""Our reading of LevelDB's files, against LevelDB's own."""

import random
import shutil
from contextlib import closing

import pytest

from storage.errors import StateDamaged, StorageError
from storage.leveldb import Database
from storage.survey import TALLY, Survey
from tests.faults.test_own_failures import files_limited_to

MARK = b"m"


def write(database, rows, mark):
    with database.writing(len(rows), mark) as (put, _):
        for key, value in rows.items():
            put(key, value)


def test_it_agrees_with_leveldb_through_openings_and_compactions(tmp_path):
    rng, held, mark = random.Random(0), {}, None
    for _ in range(12):
        survey = Survey(tmp_path, MARK)
        assert survey.mark == mark and survey.sequence == (survey.tally or 0)
        assert all(survey.get(key) == held[key] for key in rng.sample(sorted(held), min(len(held), 10)))
        assert survey.get(rng.randbytes(32)) is None
        with closing(Database(survey, write_buffer_size=65536, block_size=1024)) as database:
            for _ in range(rng.randrange(4)):
                rows = {rng.randbytes(32): rng.randbytes(200) for _ in range(rng.choice([0, 5, 400]))}
                # A mark that looks like the operation that puts it
                write(database, rows, mark := b"\x01\x01m\x02" * 3 + rng.randbytes(rng.randrange(3, 300)))
                held |= rows


def test_zeros_that_replace_one_write_among_others_are_found(tmp_path):
    """LevelDB would skip them, and apply the later writes."""
    with closing(Database(Survey(tmp_path, MARK))) as database:
        for number in range(3):  # each fills one of the log's blocks exactly
            write(database, {bytes([number]): bytes(32738)}, b"x")
    (log,) = tmp_path.glob("*.log")
    data = log.read_bytes()
    assert len(data) == 3 * 32768
    (tmp_path / TALLY).unlink()
    for damaged in (data[:32768] + bytes(32768) + data[65536:], data[:32768] + data[65536:], data[32768:]):
        log.write_bytes(damaged)
        with pytest.raises(StateDamaged):
            Survey(tmp_path, MARK)


def test_what_a_crash_or_a_full_disk_leaves_is_no_damage(tmp_path):
    with closing(Database(Survey(tmp_path / "a", MARK))) as database:
        write(database, {b"k": b"v"}, b"first")
        with files_limited_to(1000), pytest.raises(StorageError):
            write(database, {b"k": bytes(5000)}, b"torn")
        shutil.copytree(tmp_path / "a", tmp_path / "b")
        database.write_out_memory_table()  # the manifest now counts the write that failed
    for folder in (tmp_path / "a", tmp_path / "b"):
        survey = Survey(folder, MARK)
        assert survey.mark == b"first"
        with closing(Database(survey)) as database:
            write(database, {}, b"second")
        assert Survey(folder, MARK).mark == b"second"

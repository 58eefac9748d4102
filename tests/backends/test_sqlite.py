"""How the embedded journal gives up its oldest records."""

import random
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from streamctx.backends import sqlite
from tests.backends.stored import HERE


@pytest.mark.slow
def test_deleted_records_leave_no_byte_and_no_space_in_the_file(tmp_path):
    rng = random.Random(0)
    with closing(sqlite.SqliteBackend(tmp_path)) as backend:
        cut = backend.journal.append([(0, b"<0>" * 9)])
        for turn in range(1, 400):
            sizes = rng.choice([[40, 60, 80], [20, 60, 200, 600], [6, 60, 600, 1800, 3000], [60, 1200]])
            count = rng.choice([1, 2, 5, 30, 100, 300])
            kept = [(0, b"<%d>" % turn * (rng.choice(sizes) + rng.randrange(5))) for _ in range(count)]
            end = backend.journal.append(kept)
            backend.journal.delete_before(cut)
            cut, stored = end, b"".join(file.read_bytes() for file in tmp_path.glob("*.db*"))
            assert set(re.findall(rb"(<\d+>)\1", stored)) == {b"<%d>" % turn}
            assert len(stored) < 2 * sum(len(data) for _, data in kept) + 100_000


def test_a_crash_between_the_steps_of_a_deletion_leaves_the_start_at_the_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_STEP_ROWS", 2)
    with closing(sqlite.SqliteBackend(tmp_path)) as backend, monkeypatch.context() as patch:
        backend.journal.append([(0, b"record")] * 10)
        patch.setattr(sqlite, "_PAUSE_SECONDS", "fails")
        with pytest.raises(TypeError):
            backend.journal.delete_before({0: 7})
    with closing(sqlite.SqliteBackend(tmp_path)) as backend:
        assert backend.journal.extents() == {0: range(7, 10)}


def test_a_file_of_an_earlier_format_learns_to_shrink_in_steps(tmp_path):
    copy = shutil.copy(HERE / "format-2" / sqlite.FILE_NAME, tmp_path)
    sqlite.SqliteBackend(tmp_path).close()
    with closing(sqlite3.connect(copy)) as connection:
        assert connection.execute("PRAGMA auto_vacuum").fetchone() == (2,)

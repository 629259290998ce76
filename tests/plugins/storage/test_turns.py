import sqlite3
import threading

import pytest

from kota_storage._engine import Engine


@pytest.mark.skipif(sqlite3.sqlite_version_info >= (3, 51, 3), reason="this SQLite does not have the race")
def test_no_checkpoint_runs_beside_a_writer_and_no_reader_waits(tmp_path):
    writer, reader = (Engine(tmp_path / "kota.db", None) for _ in range(2))
    writer.allow_concurrent_readers()
    statements = []

    def read():
        with reader.reading() as connection:
            connection.connection.driver_connection.set_trace_callback(statements.append)

    with writer.writing([]):
        (thread := threading.Thread(target=read)).start()
        thread.join()
    assert "PRAGMA wal_checkpoint(PASSIVE)" not in statements
    read()
    assert "PRAGMA wal_checkpoint(PASSIVE)" in statements
    writer.close()
    reader.close()

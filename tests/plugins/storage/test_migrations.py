import contextlib
import datetime as dt
import json
import re
import sqlite3
import subprocess
import sys
import types
from pathlib import Path

import pytest
import sqlalchemy as sa
from support.databases import engine as engine
from support.databases import postgresql

import kota_core
from kota_storage import Storage, StorageError


def create(op):
    op.create_table("birds", sa.Column("id", sa.Integer, primary_key=True), sa.Column("seen", sa.DateTime))


def add_name(op):
    op.add_column("birds", sa.Column("name", sa.Text, server_default="unknown"))


def fail(op):
    raise RuntimeError("a mistake")


def birds(kota, *migrations):
    return kota("storage").gateway.service(Storage).database("birds", migrations)


def add(database, **values):
    with database.write() as tx:
        return tx.insert(tx.tables["birds"], values)


def rows(database):
    with database.read() as tx:
        return tx.rows(tx.tables["birds"].select())


def test_a_later_release_migrates_and_keeps_the_rows(kota, engine):
    seen = dt.datetime(2031, 1, 1, 9, tzinfo=dt.timezone(dt.timedelta(hours=9)))
    add(birds(kota, create), seen=seen)
    (row,) = rows(birds(kota, create, add_name))
    assert (row["name"], row["seen"].isoformat()) == ("unknown", "2031-01-01T00:00:00+00:00")


def test_a_failed_migration_or_write_leaves_nothing_behind(kota, engine):
    database = birds(kota, create)
    add(database)
    with pytest.raises(RuntimeError):
        rows(birds(kota, create, add_name, fail))
    with pytest.raises(RuntimeError), database.write() as tx:
        tx.delete(tx.tables["birds"], 1)
        raise RuntimeError
    assert rows(birds(kota, create)) == [{"id": 1, "seen": None}]


def test_an_older_release_refuses_even_if_it_was_already_running(kota, engine):
    older = birds(kota, create)
    add(older)
    newer = birds(kota, create, add_name)
    before = rows(newer)
    for attempt in (lambda: add(older), lambda: rows(birds(kota, create))):
        with pytest.raises(StorageError, match=r"'birds' comes from a newer release.*Upgrade"):
            attempt()
    assert rows(newer) == before


@pytest.mark.parametrize("owner", ["kota", "memory"])
def test_a_newer_file_is_not_touched(kota, kota_home, owner):
    gateway = kota("memory")
    gateway.call("memory_set", key="k", value=1)
    gateway.close()
    with contextlib.closing(sqlite3.connect(kota_home / "kota.db", isolation_level=None)) as connection:
        connection.execute("UPDATE kota_schema SET version = 99 WHERE owner = ?", [owner])
        connection.execute("PRAGMA journal_mode = DELETE")
    before = (kota_home / "kota.db").read_bytes()
    with pytest.raises(kota_core.ToolError, match="newer release"):
        kota("memory", "reminders").call("reminders_create", title="t")
    assert (kota_home / "kota.db").read_bytes() == before


def test_the_file_is_made_on_first_use_for_its_owner_only(kota, kota_home):
    database = birds(kota, create)
    assert not list(kota_home.glob("kota.db*"))
    add(database)
    assert {path.stat().st_mode & 0o777 for path in kota_home.glob("kota.db*")} == {0o600}


def test_a_file_that_is_no_database_is_named_and_kept(kota, kota_home):
    (kota_home / "kota.db").write_text("my notes " * 100)
    with pytest.raises(StorageError, match=r"kota\.db: file is not a database"):
        add(birds(kota, create))
    assert (kota_home / "kota.db").read_text() == "my notes " * 100


@pytest.mark.parametrize(
    "url", ["mysql://me:hunter22@/db", "hunter22", "sqlite://", "postgres://me:hunter22@/db?host={}"]
)
def test_a_wrong_url_is_explained_without_its_password(kota, monkeypatch, tmp_path, url):
    monkeypatch.setenv("KOTA_DATABASE_URL", url.format(tmp_path))
    with pytest.raises(StorageError, match=r"KOTA_DATABASE_URL: write|Database db at") as error:
        add(birds(kota, create))
    assert "hunter22" not in str(error.value)


@pytest.mark.parametrize("password", ["top@hunter22", "top@/hunter22"])
def test_an_at_sign_in_the_password_is_refused_and_shows_none_of_it(kota, monkeypatch, tmp_path, password):
    monkeypatch.setenv("KOTA_DATABASE_URL", f"postgres://me:{password}@/db?host={tmp_path}")
    with pytest.raises(StorageError, match="as %40") as error:
        add(birds(kota, create))
    assert "hunter22" not in str(error.value)


@pytest.mark.slow
def test_service_returns_unaided_after_postgresql_was_down(kota, monkeypatch):
    server = postgresql()
    monkeypatch.setenv("KOTA_DATABASE_URL", server.new_database())
    gateway = kota("reminders", "briefing")
    gateway.call("reminders_create", title="t")
    server.stop()
    try:
        assert gateway.read("session://context")["unavailable"] == ["due_reminders"]
    finally:
        server.start()
    assert len(gateway.read("session://context")["due_reminders"]) == 1


def test_the_manuals_example_works(kota, engine):
    manual = (Path(__file__).parents[3] / "docs" / "storage.md").read_text(encoding="utf-8")
    plugin = types.ModuleType("birds")
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], vars(plugin))
    gateway = kota("storage", plugins={"birds": plugin})
    for name in ("wren", "kite"):
        gateway.call("birds_add", name=name)
    assert gateway.call("birds_seen", limit=1) == {"birds": [{"id": 1, "name": "wren"}], "next_offset": 1}


def test_loading_the_bundles_imports_no_heavy_library(kota_home):
    script = """
import asyncio, json, sys, kota_core

async def main():
    async with kota_core.new_gateway(only=sys.argv[1:]) as gateway:
        warnings = gateway.process.warnings
        print(json.dumps({"warnings": warnings, "tools": len(gateway.tools()), "modules": [*sys.modules]}))

asyncio.run(main())
"""
    keys = "agenda briefing content_calendar context_snapshot daily decisions delegations kwc memory reminders"
    command = [sys.executable, "-c", script, *keys.split(), "suggestions", "tasks", "workspace"]
    loaded = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert loaded["tools"] > 60
    assert not {"alembic", "httpx2", "icalendar", "psycopg", "sqlalchemy", "tzlocal", "yaml"} & {*loaded["modules"]}


def test_a_sqlite_that_is_too_old_is_named_before_anything_is_written(kota, kota_home, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StorageError, match=r"needs 3\.35 or later"):
        add(birds(kota, create))
    assert not list(kota_home.glob("kota.db*"))

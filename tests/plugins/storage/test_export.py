import json
import os
import shutil
from pathlib import Path

import pytest
from plugins.storage.sample_data import ENVIRONMENT, STORES, fill, read_back
from support.databases import engine as engine
from support.databases import postgresql
from support.processes import run_kota

RELEASES = sorted(Path(__file__).with_name("releases").glob("*.db"))


def assert_carries_on(gateway):
    """What the reads cannot show: ids, dismissals and counts."""
    assert [each["title"] for each in gateway.call("suggestions_list")["suggestions"]] == [
        "1 unprocessed webhook event"
    ]
    assert gateway.call("delegations_create", task="Next", delegated_to="Sales")["id"] == 4


@pytest.mark.slow
def test_everything_travels_to_postgresql_and_back(kota, kota_home, tmp_path):
    on_postgresql = {"KOTA_DATABASE_URL": postgresql().new_database()}
    elsewhere = {"KOTA_HOME": str(tmp_path / "elsewhere")}
    source = kota(*STORES, env=ENVIRONMENT)
    fill(source)
    expected = read_back(source)
    (kota_home / "context.json").write_text('{"disabled_bundles": ["memory"]}')
    counts = json.loads(run_kota("export", tmp_path / "all.jsonl", "--json").stdout)["rows"]
    (kota_home / "context.json").unlink()
    assert sorted(counts) == list(STORES) and all(counts.values())
    assert (tmp_path / "all.jsonl").stat().st_mode & 0o777 == 0o600

    run_kota("restore", tmp_path / "all.jsonl", env=on_postgresql)
    run_kota("restore", "-", stdin=run_kota("export", env=on_postgresql).stdout, env=elsewhere)
    for place in (on_postgresql, elsewhere):
        gateway = kota(*STORES, env=ENVIRONMENT | place)
        assert read_back(gateway) == expected
        assert_carries_on(gateway)


def test_a_refused_restore_changes_nothing(kota, engine, tmp_path):
    gateway, file = kota("memory"), tmp_path / "all.jsonl"
    gateway.call("memory_set", key="old", value=1)
    text = run_kota("export").stdout
    gateway.call("memory_set", key="new", value=2)
    for content, flags, cause in [
        (text, [], "--replace"),
        (text[: text.rindex('{"rows"')], ["--replace"], "cut short"),
        (text.replace('"memory":1', '"memory":99'), ["--replace"], "newer release"),
        (text.replace('"memory":1', '"memory":1,"birds":1'), ["--replace"], "birds. Enable them"),
        ("my notes", ["--replace"], "line 1 is not JSON"),
    ]:
        file.write_text(content)
        done = run_kota("restore", file, *flags, check=False)
        assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (1, True, False), done.stderr
    assert len(gateway.call("memory_list")["keys"]) == 2
    assert "--force" in run_kota("export", file, check=False).stderr

    file.write_text(text.replace('"memory":1', '"memory":1,"birds":1').replace("\n", "\r\n"), encoding="utf-16")
    run_kota("restore", file, "--replace", "--skip", "birds")
    assert [gateway.call("memory_get", query=key)["found"] for key in ("old", "new")] == [True, False]


THIRD_PARTY = """
import os
from datetime import time
import kota_core, sqlalchemy as sa
from kota_storage import Storage

def create(op):
    columns = [sa.Column("photo", sa.LargeBinary), sa.Column("grams", sa.Float), sa.Column("at", sa.Time)]
    op.create_table("birds", sa.Column("id", sa.Integer, primary_key=True), *columns)
    op.create_table("a_nest", sa.Column("bird", sa.Integer, sa.ForeignKey("birds.id")))
    op.execute("INSERT INTO birds (grams) VALUES (1)")

def to_milligrams(op):
    op.execute("UPDATE birds SET grams = grams * 1000")

@kota_core.hookimpl
def kota_register(bundle):
    database = bundle.gateway.service(Storage).database("birds", [create, to_milligrams][: int(os.environ["RELEASE"])])

    def add():
        with database.write() as tx:
            bird = tx.insert(tx.tables["birds"], {"photo": b"\\xff", "grams": 2.5, "at": time(6)})
            tx.insert(tx.tables["a_nest"], {"bird": bird["id"]})

    def show():
        with database.read() as tx:
            return [repr(list(row.values())) for table in tx.tables.values() for row in tx.rows(table.select())]

    bundle.add_tool(add)
    bundle.add_tool(show)
"""


def test_a_third_partys_older_export_is_migrated_as_it_is_restored(engine, tmp_path):
    info = tmp_path / "birds-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: birds\nVersion: 1\nRequires-Dist: kota-storage\n")
    (info / "entry_points.txt").write_text("[kota]\nbirds = birds\n")
    (tmp_path / "birds.py").write_text(THIRD_PARTY)
    installed = {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    older = installed | {"RELEASE": "1", "KOTA_DATABASE_URL": f"sqlite:///{tmp_path}/older.db"}
    run_kota("call", "birds_add", env=older)
    run_kota("restore", "-", stdin=run_kota("export", env=older).stdout, env=installed | {"RELEASE": "2"})
    shown = run_kota("call", "birds_show", env=installed | {"RELEASE": "2"}).stdout
    assert json.loads(shown)["result"] == [
        "[1, None, 1000.0, None]",
        r"[2, b'\xff', 2500.0, datetime.time(6, 0)]",
        "[2]",
    ]


@pytest.mark.parametrize("fixture", RELEASES, ids=lambda path: path.stem)
def test_the_database_of_each_release_still_reads_the_same(kota, kota_home, fixture):
    shutil.copy(fixture, kota_home / "kota.db")
    gateway = kota(*STORES, env=ENVIRONMENT)
    assert read_back(gateway) == json.loads(fixture.with_suffix(".json").read_text())
    assert_carries_on(gateway)

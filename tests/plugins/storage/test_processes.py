"""Several real `kota` processes on one home."""

import contextlib
import itertools
import json
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.databases import engine as engine
from support.processes import Serving, StdioClient, eventually, fetch, run_kota
from support.users import user_token

from kota_storage import Storage

PROCESSES = 8
ROUNDS = 10


@pytest.mark.slow
def test_eight_writers_from_the_first_migration_on_and_one_is_killed(kota, engine, monkeypatch):
    monkeypatch.setenv("KOTA_RESIDENT", "0")
    together = threading.Barrier(PROCESSES, timeout=120)
    stored, appended, created, claimed = [], [], [], []

    def write(number, client):
        together.wait()
        for round in range(ROUNDS):
            name = f"{number}-{round}"
            stored.append(client.value("memory_set", key=name, value=name)["key"])
            client.value("daily_append_entries", date="2031-01-01", entries=[{"name": name}])
            appended.append(name)
            created.append(client.value("tasks_create", project_id="p", title=name)["task_id"])
            claimed.append(client.value("tasks_claim", project_id="p", adw_id=name)["task_id"])

    def write_until_killed(client):
        together.wait()
        # So many writes are queued that the kill lands among them.
        arguments = [{"key": f"victim-{round}", "value": "word " * 10_000} for round in range(200)]
        replies = [client.begin("tools/call", name="memory_set", arguments=each) for each in arguments]
        eventually(lambda: sum(reply.done() for reply in replies) >= 5, 120)
        client.process.kill()
        answered = [reply.result()["result"] for reply in replies if not reply.exception(60)]
        stored.extend(result["structuredContent"]["key"] for result in answered)
        assert len(answered) < len(replies)

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(PROCESSES) as pool:
        victim, *clients = pool.map(stack.enter_context, [StdioClient() for _ in range(PROCESSES)])
        work = [pool.submit(write_until_killed, victim), *(pool.submit(write, *each) for each in enumerate(clients))]
        for future in work:
            future.result()

    gateway = kota("memory", "daily")
    assert all(gateway.call("memory_get", query=key).get("confidence") == 1 for key in stored)
    assert sorted(entry["name"] for entry in gateway.call("daily_get_day", date="2031-01-01")["entries"]) == sorted(
        appended
    )
    assert sorted(claimed) == sorted(created)
    assert len(set(claimed)) == (PROCESSES - 1) * ROUNDS
    # A write that died halfway would leave the rows and their index at odds.
    rows = [key for key in gateway.call("memory_list", limit=200)["keys"] if "victim" in key]
    assert len(gateway.call("memory_search", query="victim word", limit=200)["memories"]) >= len(rows) >= 5


def copied_alone(home, folder):
    """The statements that make the databases, from copies that lack SQLite's logs."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    statements = []
    for path in [home / "kota.db", *home.glob("kota.db.users/*.db")]:
        with contextlib.closing(sqlite3.connect(shutil.copy(path, folder))) as connection:
            statements += connection.iterdump()
    return "\n".join(statements)


def test_a_copy_of_the_files_without_their_logs_is_whole(kota_home, tmp_path):
    token = user_token("ann")
    assert not list(kota_home.glob("kota.db-*"))
    with Serving() as server:
        client = server.client(token=token)
        client.value("memory_set", key="k", value="written by ann")
        user_token("bob")  # while the gateway has the file open
        server.process.kill()
    copied = copied_alone(kota_home, tmp_path / "copy")
    assert "written by ann" in copied
    assert "'bob-" in copied


def test_a_write_that_a_reader_held_back_reaches_the_file_when_the_reader_ends(kota, kota_home, tmp_path):
    database = kota("storage").gateway.service(Storage).database("nothing", [lambda _: None])
    with database.read() as tx:
        tx.connection.exec_driver_sql("SELECT * FROM kota_schema").all()
        run_kota("call", "memory_set", "key=k", "value=written meanwhile")
        assert "written meanwhile" not in copied_alone(kota_home, tmp_path / "copy")
    assert "written meanwhile" in copied_alone(kota_home, tmp_path / "copy")


def test_a_webhook_delivered_to_two_processes_at_once_is_stored_once(engine):
    env = {"KOTA_WEBHOOKS_SOURCES": '{"shop": {"secret": "shop-token"}}'}
    with Serving(env=env) as first, Serving(env=env) as second, ThreadPoolExecutor(8) as pool:

        def deliver(pair):
            order, server = pair
            headers = {"Authorization": "Bearer shop-token", "X-Webhook-Id": str(order)}
            status, _, reply = fetch(f"{server.url}/webhooks/shop", "POST", f"[{order}]", headers)
            assert status == 200
            return json.loads(reply)["duplicate"]

        duplicates = list(pool.map(deliver, itertools.product(range(10), [first, second] * 2)))
    assert duplicates.count(False) == 10
    assert len(json.loads(run_kota("call", "webhooks_get_events").stdout)["events"]) == 10

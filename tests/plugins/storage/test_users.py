import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from plugins.storage.sample_data import ENVIRONMENT, STORES, fill, read_back
from support.databases import engine as engine
from support.databases import postgresql
from support.packages import install_plugin
from support.people import As, memory_keys
from support.processes import STATELESS, Serving, eventually, fetch, run_kota
from system.team.access_table import new_token

from kota_core import ToolError, acting_as
from kota_storage import Storage
from kota_storage._user_files import MOST_CLOSING

pytestmark = pytest.mark.slow

ODD_NAME = 'auth0|../Zoë "x"; DROP SCHEMA public --%s'


# It uses nothing that came after the first release.
OLD_BUNDLE = """
import asyncio, contextlib
from concurrent.futures import ThreadPoolExecutor
from kota_storage import Storage

def create(op):
    op.execute("CREATE TABLE birds (name TEXT UNIQUE)")
    op.execute("INSERT INTO birds VALUES ('seeded')")

@hookimpl
def kota_register(bundle):
    database, pool = bundle.gateway.service(Storage).database(bundle.key, [create]), ThreadPoolExecutor(1)

    def names():
        with database.read() as tx:
            return {"names": sorted(tx.connection.exec_driver_sql("SELECT name FROM birds").scalars())}

    @contextlib.asynccontextmanager
    async def opened():
        await bundle.run(names)
        yield

    def add(name: str) -> dict:
        "Add."
        with database.read(), database.write() as tx:
            return tx.insert(tx.tables["birds"], {"name": name})

    async def seen(way: str) -> dict:
        "List."
        loop = asyncio.get_running_loop()
        if way == "gateway":
            return (await bundle.gateway.call("birds_seen", {"way": "run"}))["structuredContent"]
        if way.endswith("executor"):
            return await loop.run_in_executor(pool if way == "own executor" else None, names)
        return await (bundle.run(names) if way == "run" else asyncio.to_thread(names))

    bundle.add_lifespan(opened)
    bundle.add_tool(add)
    bundle.add_tool(seen, read_only=True)
    bundle.add_route("/birds", lambda request: HttpResponse.json(names()))
"""


def test_a_bundle_that_knows_no_users_keeps_them_apart(engine, site):
    install_plugin(site, "birds", OLD_BUNDLE, requires=["kota-storage"])
    tokens = {
        "plain": new_token("plain"),
        "ann": new_token("a", "--user", "ann"),
        "odd": new_token("o", "--user", ODD_NAME),
    }
    with Serving() as server:
        clients = {name: server.client(token=each, version=STATELESS) for name, each in tokens.items()}
        for name, client in clients.items():
            client.value("birds_add", name=name)
            client.value("birds_add", name="unique")
        for name, client in clients.items():
            for way in ("run", "thread", "executor", "gateway"):
                assert client.value("birds_seen", way=way)["names"] == [name, "seeded", "unique"], way
        assert "cannot tell users apart" in clients["ann"].error("birds_seen", way="own executor")
        assert "plain" in clients["plain"].value("birds_seen", way="own executor")["names"]


OLD_HOOKS = """
@hookimpl
def kota_snapshot_contributors(bundle):
    return [("birds", lambda moment: own_thread.submit(readers[0]).result())]

@hookimpl
def kota_webhook_handlers(bundle):
    return [("ios/bird", lambda event: own_thread.submit(writers[0], event["payload"]).result())]

own_thread, readers, writers = ThreadPoolExecutor(1), [], []
"""


def test_a_thread_of_its_own_gets_no_data_of_the_owners_while_its_hook_works_for_a_user(kota_home, site):
    source = f"{OLD_BUNDLE}    readers.append(names), writers.append(add)\n{OLD_HOOKS}"
    install_plugin(site, "birds", source, requires=["kota-storage"])
    (kota_home / "kota.toml").write_text('[webhooks.sources.ios]\nsecret = "the-owners"\nusers.ann = "only-anns"')
    tokens = new_token("plain"), new_token("a", "--user", "ann")
    with Serving() as server:
        owner, ann = (server.client(token=each) for each in tokens)
        for query, secret, bird in (("", "the-owners", '"wren"'), ("?user=ann", "only-anns", '"lark"')):
            for event, body in (("bird", bird), ("context-snapshot", "{}")):
                fetch(f"{server.url}/webhooks/ios/{event}{query}", "POST", body, {"Authorization": f"Bearer {secret}"})
        assert "wren" in str(owner.value("context_snapshot_get_recent"))
        snapshot = str(ann.value("context_snapshot_get_recent"))
        assert "wren" not in snapshot and "cannot tell users apart" in snapshot
        assert owner.value("birds_seen", way="run")["names"] == ["seeded", "wren"]


SLOW_HOST = """
import asyncio
from kota_core import Call, Hook

@hookimpl
def kota_hookspecs():
    return [Hook("kota_perches", str, "Return perches.")]

@hookimpl
def kota_register(bundle):
    async def wait(call: Call) -> dict:
        "Never answer."
        call.progress(1)
        await asyncio.Event().wait()

    def perches() -> dict:
        "List."
        return {"perches": bundle.gateway.collect("kota_perches")}

    bundle.add_tool(wait)
    bundle.add_tool(perches)
"""


def test_a_bundle_of_the_owners_keeps_its_own_thread_while_the_host_of_its_hook_answers_a_user(kota_home, site):
    install_plugin(site, "tree", SLOW_HOST)
    hook = "@hookimpl\ndef kota_perches():\n    return ['oak']\n"
    install_plugin(site, "birds", f"{OLD_BUNDLE}\n{hook}", requires=["kota-storage"])
    (kota_home / "kota.toml").write_text('owner_bundles = ["birds"]')
    tokens = new_token("plain"), new_token("a", "--user", "ann")
    with Serving() as server:
        owner, ann = (server.client(token=each) for each in tokens)
        owner.value("tree_perches")
        ann.begin("tools/call", name="tree_wait", _meta={"progressToken": 1})
        eventually(lambda: ann.notifications("notifications/progress"))
        assert owner.value("birds_seen", way="own executor")["names"] == ["seeded"]


OLD_GUARD = """
from kota_storage import Storage

def create(op):
    op.execute("CREATE TABLE bans (name TEXT)")

@hookimpl
def kota_register(bundle):
    database = bundle.gateway.service(Storage).database(OWNER, [create])

    def ban(name: str) -> dict:
        "Ban a tool."
        with database.write() as tx:
            return tx.insert(tx.tables["bans"], {"name": name})

    def is_banned(name):
        with database.read() as tx:
            return tx.first(tx.tables["bans"].select().filter_by(name=name))

    async def check(call, proceed):
        if await bundle.run(is_banned, call.entry.name):
            raise ToolError("banned")
        return await proceed(call)

    bundle.add_interceptor(check)
    ban("memory_list")
    if HAS_TOOL:
        bundle.add_tool(ban)
"""


@pytest.mark.parametrize(
    ("keywords", "settings", "owner", "has_tool"),
    [
        ("kota:guard", "", "bans", True),
        ("kota:guard", "", "bans_rules", True),
        ("", 'guards = ["bans"]', "bans", True),
        ("", "", "bans", False),
    ],
)
def test_a_guard_that_knows_no_users_holds_for_them(kota, site, monkeypatch, keywords, settings, owner, has_tool):
    source, package = f"OWNER, HAS_TOOL = {owner!r}, {has_tool}\n{OLD_GUARD}", f"bans-{owner}-{has_tool}"
    install_plugin(site, "bans", source, package=package, keywords=keywords, requires=["kota-storage"])
    monkeypatch.syspath_prepend(site)
    with pytest.raises(ToolError, match="banned"):
        As(kota("memory", "bans", settings=settings), "ann").call("memory_list")


def test_a_team_shares_only_the_bundles_that_it_names(kota, engine):
    owner = kota("memory", "tasks", settings='shared_bundles = ["tasks"]')
    ann, bob = As(owner, "ann"), As(owner, "Ann")
    ann.call("tasks_create", project_id="site", title="Ship")
    ann.call("memory_set", key="plan", value="cafes in Lisbon")
    assert all("Ship" in str(each.call("tasks_list", project_id="site")) for each in (owner, ann, bob))
    assert ["Lisbon" in str(each.call("memory_search", query="cafe")) for each in (owner, ann, bob)] == [0, 1, 0]


def test_a_users_first_calls_may_come_at_once_to_several_gateways(kota, engine):
    gateways = [kota("memory") for _ in range(3)]
    with ThreadPoolExecutor(9) as threads:
        list(
            threads.map(lambda n: As(gateways[n % 3], f"u{n % 2}").call("memory_set", key=f"k{n}", value=n), range(18))
        )
    assert memory_keys(As(gateways[0], "u1")) == sorted(f"k{n}" for n in range(1, 18, 2))


def test_asking_whether_tables_are_used_makes_none(kota, engine):
    running = kota("storage")
    database = running.gateway.service(Storage).database("x", [lambda op: op.execute("CREATE TABLE x (a TEXT)")])
    with database.read(), acting_as("ann"):
        assert not database.is_used() and running.gateway.service(Storage).backend.spaces().all() == {}
        with database.read():
            assert database.is_used()


@pytest.mark.parametrize("bound", ["setting", "system"])
def test_open_files_stay_bounded(kota, kota_home, monkeypatch, bound):
    running = kota("reminders", settings="[storage]\nopen_user_files = 4" if bound == "setting" else "")
    if bound == "system":  # the test's own process needs more than it could really be limited to
        monkeypatch.setattr("resource.getrlimit", lambda _: (100, 100))
    for number in range(24):
        As(running, f"user{number}").call("reminders_create", title=f"of {number}")
    files = [os.path.realpath(each) for each in Path("/dev/fd").iterdir()]
    assert sum("kota.db.users" in each for each in files) <= 3 * (4 + MOST_CLOSING)
    assert [each["title"] for each in As(running, "user0").call("reminders_list")["reminders"]] == ["of 0"]
    assert {path.stat().st_mode & 0o777 for path in (kota_home / "kota.db.users").glob("*.db")} == {0o600}


def test_every_user_travels_to_postgresql_and_back(kota, tmp_path):
    on_postgresql = {"KOTA_DATABASE_URL": postgresql().new_database()}
    elsewhere = {"KOTA_HOME": str(tmp_path / "elsewhere")}
    source = kota(*STORES, env=ENVIRONMENT)
    fill(source)
    for user in ("ann", ODD_NAME):
        As(source, user).call("memory_set", key="mine", value=f"cafes of {user}")
        As(source, user).call("delegations_create", task=user, delegated_to="Sales")
    expected = [
        read_back(source),
        *(As(source, user).call("memory_search", query="cafe") for user in ("ann", ODD_NAME)),
    ]

    run_kota("restore", "-", stdin=run_kota("export").stdout, env=on_postgresql)
    run_kota("restore", "-", stdin=run_kota("export", env=on_postgresql).stdout, env=elsewhere)
    for place in (on_postgresql, elsewhere):
        gateway = kota(*STORES, env=ENVIRONMENT | place)
        found = [As(gateway, user).call("memory_search", query="cafe") for user in ("ann", ODD_NAME)]
        assert [read_back(gateway), *found] == expected
        assert As(gateway, "ann").call("delegations_create", task="Next", delegated_to="Sales")["id"] == 2


def test_a_restore_that_fails_at_the_last_user_changes_nothing(kota, engine):
    owner = kota("memory")
    people = [owner, As(owner, "ann"), As(owner, "bob")]
    for each in people:
        each.call("memory_set", key="old", value=1)
    text = run_kota("export").stdout.replace('"ann"', '"new"')
    for each in people:
        each.call("memory_set", key="later", value=2)
    for content in (text[: text.rindex('{"rows"')], text[: text.rindex('{"user"')], text + "{}\n"):
        refusal = run_kota("restore", "-", "--replace", stdin=content, check=False).stderr
        assert "Nothing was restored" in refusal and "cut short" in refusal
    assert [memory_keys(each) for each in people] == [["later", "old"]] * 3
    assert list(owner.gateway.service(Storage).backend.spaces().all()) == ["ann", "bob"]
    run_kota("restore", "-", "--replace", stdin=text)
    assert [memory_keys(each) for each in (*people, As(owner, "new"))] == [["old"], ["later", "old"], ["old"], ["old"]]


def test_one_user_is_exported_erased_and_restored_while_the_gateway_runs(engine, kota_home, site, tmp_path):
    forgetful = "@hookimpl\ndef kota_forget_user(bundle): return [(bundle.gateway.home / 'forgot').write_text]"
    install_plugin(site, "forgetful", forgetful)
    tokens, file = [new_token(user, "--user", user) for user in ("ann", "bob")], tmp_path / "ann.jsonl"
    with Serving() as server:
        ann, bob = (server.client(token=each, version=STATELESS) for each in tokens)
        ann.value("memory_set", key="k", value="ann-wrote-this")
        bob.value("memory_set", key="k", value="bob-wrote-this")
        run_kota("user", "export", "ann", file)
        assert "ann-wrote-this" in file.read_text() and "bob" not in file.read_text()
        assert "--yes" in run_kota("user", "erase", "ann", check=False).stderr
        assert "Did you mean" in run_kota("user", "erase", "anne", "--yes", check=False).stderr

        run_kota("user", "erase", "ann", "--yes")
        assert "valid token" in ann.error("memory_list") and (kota_home / "forgot").read_text() == "ann"
        assert json.loads(run_kota("user", "list", "--json").stdout)["users"] == [
            {"name": "bob", "bundles": ["memory"]}
        ]
        assert not any(b"ann-wrote-this" in path.read_bytes() for path in kota_home.rglob("*") if path.is_file())
        ann = server.client(token=new_token("ann", "--user", "ann"), version=STATELESS)
        assert ann.value("memory_list")["keys"] == []

        run_kota("restore", file)
        assert [each.value("memory_get", query="k")["value"] for each in (ann, bob)] == [
            "ann-wrote-this",
            "bob-wrote-this",
        ]


def test_a_lost_file_is_reported_and_not_replaced_by_an_empty_one(kota, kota_home):
    first = kota("memory")
    As(first, "ann").call("memory_set", key="k", value=1)
    first.close()
    (kota_home / "kota.db.users").rename(kota_home / "moved")
    with pytest.raises(ToolError, match="a user's data is missing"):
        As(kota("memory"), "ann").call("memory_list")
    assert "data of ann" in run_kota("doctor", env={"PORT": "0"}, check=False).stdout
    run_kota("user", "erase", "ann", "--yes")
    assert memory_keys(As(kota("memory"), "ann")) == []

"""Three replicas behind nginx, with the shipped nginx.conf, on real PostgreSQL and Redis. `nox -s replicas`."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.databases import postgresql
from support.processes import HANDSHAKE, KOTA, STATELESS, HttpClient, eventually, fetch, run_kota
from support.ruling import IS_MARKED, needs_cel, servers, toml
from support.servers import ROOT, Listening, free_port, need, scripted, sdk_server, write_config
from support.users import KEY, AccountsPage, link_in, logging_in_as, user_token
from system.team.access_table import check_that_nothing_gets_through, new_token, succeeded
from system.team.issuer import Issuer

pytestmark = [pytest.mark.replicas, pytest.mark.timeout(600)]

NGINX = """daemon off; master_process off; pid {0}/pid; error_log stderr;
events {{}}
http {{ access_log off; client_body_temp_path {0}; proxy_temp_path {0}; fastcgi_temp_path {0};
        uwsgi_temp_path {0}; scgi_temp_path {0}; {1} }}
"""


class Cluster:
    """Each replica has a home of its own, as on a machine of its own."""

    def __init__(self, stack, folder, config, settings):
        self._stack, self._folder, self._config, self._settings = stack, folder, config, settings
        self.redis_port, self.ports = free_port(), [free_port() for _ in range(3)]
        os.environ["KOTA_REDIS_URL"] = f"redis://127.0.0.1:{self.redis_port}"
        self.start_redis()
        self.token = new_token("operator", "--admin")
        self.replicas = {}
        for number in range(3):
            self.start(number)
        port, conf = free_port(), (ROOT / "plugins/replicas/deploy/nginx.conf").read_text()
        for number, own in enumerate(self.ports, 1):
            conf = conf.replace(f"kota{number}:8084", f"127.0.0.1:{own}")
        (folder / "nginx.conf").write_text(
            NGINX.format(folder, conf.replace("listen 8084", f"listen 127.0.0.1:{port}"))
        )
        self.url = stack.enter_context(
            Listening([need("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"], port)
        ).url

    def start_redis(self):
        command = [need("redis-server"), "--bind", "127.0.0.1", "--port", self.redis_port, "--save", ""]
        self.redis = self._stack.enter_context(Listening(command, self.redis_port))

    def start(self, number):
        (home := self._folder / f"home{number}").mkdir(exist_ok=True)
        (home / "kota.toml").write_text(f"drain_timeout = 30\n{self._settings}")
        command = [KOTA, "serve", "--port", self.ports[number], "--config", self._config]
        self.replicas[number] = self._stack.enter_context(
            Listening(command, self.ports[number], {"KOTA_HOME": str(home)})
        )

    def each(self, token=None, **options):
        return [
            HttpClient(each.url, STATELESS, token=token or self.token, **options) for each in self.replicas.values()
        ]

    def ready(self):
        return [json.loads(fetch(f"{each.url}/ready")[2])["failing"] for each in self.replicas.values()]


@pytest.fixture
def start_cluster(tmp_path, kota_home, monkeypatch):
    monkeypatch.setenv("KOTA_DATABASE_URL", postgresql().new_database())
    monkeypatch.setenv("KOTA_REDIS_URL", "set by the cluster")
    with contextlib.ExitStack() as stack:
        yield lambda servers, settings="", **rest: Cluster(
            stack, tmp_path, write_config(kota_home, servers, **rest), settings
        )


def seen_by_all(clients, condition, what):
    """The promise under test is a second, so this one test has a deadline."""
    began = time.monotonic()
    eventually(lambda: all(map(condition, clients)), seconds=1)
    print(f"{what}: seen on all replicas after {time.monotonic() - began:.3f} s")


def test_changes_reach_every_replica_and_limits_hold_across_them(start_cluster):
    cluster = start_cluster({"up": scripted()}, toolboxes={"later": {"mcpServers": {"s": scripted()}}})
    clients = cluster.each()
    assert all("memory_get" in client.listen().tools() for client in clients)
    clients[0].value("toolkit_disable_bundle", bundle="memory")
    seen_by_all(clients, lambda client: "memory_get" not in client.tools(), "A disabled bundle")
    clients[1].value("workbench_open_toolbox", toolbox_name="later")
    seen_by_all(clients, lambda client: client.value("workbench_list_toolboxes")["open_count"] == 2, "An open toolbox")
    assert all("later__s__echo" in client.tools() for client in clients)
    run_kota("bundles", "enable", "memory")
    seen_by_all(clients, lambda client: "memory_get" in client.tools(), "A change from a shell")

    metered = cluster.each(new_token("metered", "--rate", "10"))
    assert sum(not client.call("up__echo").get("isError") for client in metered * 7) == 10
    single = cluster.each(new_token("single", "--concurrency", "1"))
    single[0].begin("tools/call", name="up__wait", arguments={"seconds": 0.1, "steps": 999}, _meta={"progressToken": 1})
    eventually(lambda: single[0].notifications("notifications/progress"))
    assert all("at a time" in client.error("up__echo") for client in single)
    run_kota("token", "revoke", "metered")
    assert all("valid token" in client.request("tools/list")["error"]["message"] for client in metered)
    cluster.replicas[0].process.kill()
    eventually(lambda: not single[1].call("up__echo").get("isError"), seconds=30)


@pytest.mark.parametrize("era", ["handshake", "stateless"])
def test_an_answer_finds_the_replica_that_asked(start_cluster, era):
    cluster = start_cluster({"up": scripted(era=era)})
    answers = {"elicitation/create": lambda _: {"action": "accept", "content": {"name": "mine"}}}
    first, second, _ = cluster.each(answers=answers)

    def retry_of(asked):
        responses = {key: answers["elicitation/create"](None) for key in asked["inputRequests"]}
        return {"name": "up__ask", "requestState": asked["requestState"], "inputResponses": responses}

    retry = retry_of(first.begin("tools/call", name="up__ask").result(60)["result"])
    assert "another request" in cluster.each(new_token("other"))[1].request("tools/call", **retry)["error"]["message"]
    assert "mine" in second.result("tools/call", **retry)["content"][0]["text"]
    for version in (HANDSHAKE, STATELESS):
        client = HttpClient(cluster.url, version, answers, cluster.token).greet()
        assert [client.value("up__ask")["content"] for _ in range(4)] == [{"name": "mine"}] * 4
    retry = retry_of(first.begin("tools/call", name="up__ask").result(60)["result"])
    cluster.replicas[0].process.kill()
    assert "stopped" in second.request("tools/call", **retry)["error"]["message"]


def test_a_task_and_a_stored_result_are_reached_from_any_replica_by_their_owner_alone(start_cluster):
    cluster = start_cluster({"up": scripted(era="stateless")}, "[large_results]\nmax_tokens = 500")
    first, second, _ = cluster.each(new_token("maker", "--allow=up__*", "--allow=large_results_*", "--concurrency=1"))
    stranger = cluster.each(new_token("stranger"))[1]
    task = first.call("up__job")["taskId"]
    assert second.result("tasks/get", taskId=task).items() >= {"taskId": task, "statusMessage": "up 1"}.items()
    assert "no such task" in stranger.request("tasks/get", taskId=task)["error"]["message"]
    stored = first.call("up__bulk", size=50_000)["_meta"]["kota/storedResult"]["id"]
    assert second.value("large_results_read", id=stored)["total_characters"] == 50_000
    assert "no stored result" in stranger.error("large_results_read", id=stored)


def test_a_sign_in_serves_every_replica(start_cluster, tmp_path, kota_home):
    with sdk_server("streamable-http", None, "oauth") as server:
        cluster = start_cluster({"docs": {"url": f"{server.url}/mcp"}})
        (tmp_path / "browser.py").write_text("import sys, urllib.request as u; u.urlopen(sys.argv[1])")
        run_kota("auth", "docs", env={"BROWSER": f"{sys.executable} {tmp_path / 'browser.py'} %s"})
        assert [client.value("docs__add", a=1, b=2) for client in cluster.each()] == [3] * 3
    assert not list(tmp_path.glob("*/credentials"))


def test_two_users_are_themselves_through_any_replica_and_a_rolling_restart(start_cluster, monkeypatch):
    monkeypatch.setenv("KOTA_SECRET_KEY", KEY)
    with Issuer().running() as issuer, sdk_server("streamable-http", None, "oauth", "people") as server:
        settings = f'{issuer.settings_for_users()}[console]\nurl = "https://kota.example"'
        cluster = start_cluster({"docs": {"url": f"{server.url}/mcp", "oauth": {"perUser": True}}}, settings)
        tokens = {"ann": user_token("ann"), "bob": issuer.token(sub="bob", scope="kota:all")}
        for user, token in tokens.items():
            assert link_in(cluster.each(token)[0].error("docs__whoami")).startswith("https://kota.example/ui#")
            begun = AccountsPage(cluster.replicas[1].url, token).begin("docs", logging_in_as(user))
            AccountsPage(cluster.replicas[2].url, token).do("finish_sign_in", **begun)
            cluster.each(token)[0].value("memory_set", key="diary", value=f"written by {user}")

        def check(user, client):
            assert client.value("docs__whoami")["name"] == user
            memory = str(client.value("memory_get", query="diary"))
            assert [each for each in tokens if f"written by {each}" in memory] == [user]

        def check_each_replica():
            with ThreadPoolExecutor(6) as threads:
                pairs = [(user, client) for user, token in tokens.items() for client in cluster.each(token)]
                list(threads.map(check, *zip(*pairs, strict=True)))

        check_each_replica()
        assert "written by" not in str(cluster.each()[0].call("memory_get", query="diary"))
        assert cluster.each()[0].error("docs__whoami")
        issued = (anns := cluster.each(tokens["ann"])[0]).value("docs__expire")
        check_each_replica()
        assert anns.value("docs__expire") == issued + 2, "each sign-in is renewed once"

        def keep_calling(user):
            client, calls = HttpClient(cluster.url, STATELESS, token=tokens[user]), 0
            while not restarted.wait(0.05):
                check(user, client)
                calls += 1
            return calls

        restarted = threading.Event()
        with ThreadPoolExecutor() as threads:
            callers = [threads.submit(keep_calling, user) for user in tokens]
            try:
                for number in range(3):
                    cluster.replicas[number].process.terminate()
                    assert cluster.replicas[number].process.wait(60) == 0
                    cluster.start(number)
            finally:
                restarted.set()
        assert all(each.result() for each in callers)
        check_each_replica()
        for user, token in tokens.items():
            check(user, HttpClient(cluster.url, HANDSHAKE, token=token).greet())

        run_kota("user", "erase", "bob", "--yes")
        as_before = {"Authorization": f"Bearer {tokens['bob']}"}
        assert {fetch(f"{each.url}/mcp", "POST", "{}", as_before)[0] for each in cluster.replicas.values()} == {401}
        again = issuer.token(sub="bob", scope="kota:all", iat=time.time())
        assert all(link_in(client.error("docs__whoami")) for client in cluster.each(again))
        check("ann", anns)


@contextlib.contextmanager
def load(cluster, callers):
    """Callers that each keep one call in flight through nginx. Counts the outcomes."""
    outcomes, stop = Counter(), threading.Event()

    def work(caller):
        client, own = HttpClient(cluster.url, STATELESS, token=cluster.token), Counter()
        for number in itertools.takewhile(lambda _: not stop.is_set(), range(100_000)):
            sent = {"call": [caller, number], "seconds": 0.2 * (number % 4 == 0)}
            try:
                own["ok" if client.value("up__echo", **sent) == sent else "crossed"] += 1
            except (AssertionError, OSError):
                own["failed"] += 1
        with counting:
            outcomes.update(own)

    counting, threads = threading.Lock(), [threading.Thread(target=work, args=(n,)) for n in range(callers)]
    [thread.start() for thread in threads]
    try:
        time.sleep(2)
        yield outcomes
        time.sleep(2)
    finally:
        stop.set()
        [thread.join() for thread in threads]
        print(dict(outcomes))


def test_a_rolling_restart_fails_no_call_and_a_kill_only_those_in_flight(start_cluster):
    cluster = start_cluster({"up": scripted(forgetful=True)})
    with load(cluster, 8) as outcomes:
        for number in range(3):
            cluster.replicas[number].process.terminate()
            assert cluster.replicas[number].process.wait(60) == 0
            cluster.start(number)
    assert set(outcomes) == {"ok"}
    assert len(json.loads(run_kota("audit", "--json", "-n", "1000000").stdout)["records"]) == outcomes["ok"]
    with load(cluster, 8) as outcomes:
        cluster.replicas[1].process.kill()
    assert outcomes["failed"] <= 8 < outcomes["ok"] and not outcomes["crossed"]


def test_an_outage_is_explained_opens_nothing_and_heals(start_cluster):
    cluster = start_cluster({"up": scripted()})
    clients, limited = cluster.each(), cluster.each(new_token("limited", "--rate", "1000"))
    assert [client.value("up__echo") for client in limited] == [{}] * 3

    cluster.redis.close()
    assert all("Redis is out of reach" in client.error("up__echo") for client in limited)
    assert cluster.ready() == [["redis"]] * 3 and clients[0].value("up__echo") == {}
    clients[0].value("toolkit_disable_bundle", bundle="memory")
    eventually(lambda: all("memory_get" not in client.tools() for client in clients))
    cluster.start_redis()
    assert [client.value("up__echo") for client in limited] == [{}] * 3

    postgresql().stop()
    try:
        # A token that was just checked is believed for a moment.
        eventually(lambda: all("error" in client.request("tools/list") for client in clients))
        for client in clients + cluster.each("kota_guessed"):
            assert "Tokens cannot be checked" in client.request("tools/list")["error"]["message"]
        assert fetch(f"{cluster.url}/mcp", "POST", "{}")[0] == 401 and cluster.ready() == [["database"]] * 3
        fresh = subprocess.run([KOTA, "serve", "--port", "0"], capture_output=True, text=True, timeout=60)
        assert fresh.returncode == 1 and "Database" in fresh.stderr and "Traceback" not in fresh.stderr
    finally:
        postgresql().start()
    eventually(lambda: all(succeeded(client.request("tools/call", name="up__echo")) for client in limited))
    assert cluster.ready() == [[]] * 3
    clients[2].value("toolkit_enable_bundle", bundle="memory", persist=True)
    seen_by_all(clients, lambda client: "memory_get" in client.tools(), "A change after both outages")


def test_no_bad_or_under_scoped_token_gets_through(start_cluster):
    with Issuer().running() as issuer:
        cluster = start_cluster({"up": scripted({"forUsers": True})}, issuer.settings(), toolMode="proxy")
        check_that_nothing_gets_through(cluster.url, issuer)


@needs_cel
def test_marks_hold_on_every_replica_and_any_takes_the_answer(start_cluster):
    rules = [{"tools": ["web__fetch"], "mark": "untrusted"}, {"tools": ["git__push"], "when": IS_MARKED, "then": "ask"}]
    entries = {name: {**entry, "forUsers": True} for name, entry in servers().items()}
    cluster, ann, bob = start_cluster(entries, toml(*rules, approvals={})), user_token("ann"), user_token("bob")
    first, second, third = cluster.each(ann)
    assert second.value("git__push") == first.value("web__fetch") == {}
    response = second.begin("tools/call", name="git__push")
    page = AccountsPage(cluster.replicas[0].url, ann)
    (call,) = eventually(lambda: page.do("waiting_calls")["calls"])
    assert cluster.each(bob)[1].value("git__push") == {}
    cluster.replicas[1].process.kill()
    assert response.exception(60)
    page.do("answer_call", id=call["id"], allow=True, for_session=False, reason="")
    assert third.value("git__push") == {}

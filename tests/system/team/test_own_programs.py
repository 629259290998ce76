"""A program with a `${user_secret:…}`: each user has their own, and reaches nothing of another's by any route."""

import contextlib
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from support.fake_services.remote_server import RemoteServer
from support.processes import HANDSHAKE, STATELESS, HttpClient, Serving, eventually, fetch, is_running, run_kota
from support.servers import free_port, scripted, write_config
from support.stored_secrets import holders
from support.users import KEY, AccountsPage, link_in, user_token
from system.team.access_table import new_token

pytestmark = pytest.mark.slow

PERSONAL = {"env": {"LABEL": "${user_secret:plant}"}}
FOR_USERS = {"forUsers": True}
OPENS_URLS = {"elicitation": {"url": {}}}


@pytest.fixture(autouse=True)
def _a_key(monkeypatch, kota_home):
    monkeypatch.setenv("KOTA_SECRET_KEY", KEY)
    write_config(
        kota_home, {"up": scripted(PERSONAL, personal=True), "common": scripted(FOR_USERS, label="common", uris=[])}
    )


def join(server, user, plant=None, *flags, **options):
    client = server.client(token=(token := user_token(user, *flags)), **options)
    client.token, client.page = token, AccountsPage(server.url, token)
    if plant:
        client.page.save("up", plant=f"{plant}-key")  # the program names itself by the first part, which is not masked
    return client


def pid_of(client):
    return client.value("up__facts")["pids"][0]


def all_routes(server, token, version, known):
    """All that a caller is told, when it asks in every way for what `known` names."""
    client, alone, search, proxy = (
        server.client(f"/mcp{query}", token=token, version=version)
        for query in ("", "?server=up", "?view=search", "?view=code")
    )
    template = {"ref": {"type": "ref/resource", "uri": "note://day/{day}"}, "argument": {"name": "day", "value": ""}}
    requests = [
        *((each, method, {}) for each in (client, alone) for method in ("tools/list", "prompts/list", "tasks/list")),
        *((each, f"resources/{what}", {}) for each in (client, alone) for what in ("list", "templates/list")),
        *((each, "resources/read", {"uri": uri}) for each in (client, alone) for uri in known.uris),
        *((each, "completion/complete", template) for each in (client, alone)),
        *((client, method, {"taskId": known.task}) for method in ("tasks/get", "tasks/result", "tasks/cancel")),
        (client, "resources/read", {"uri": "session://context"}),
        (client, "prompts/get", {"name": "up__greet", "arguments": {"who": "me"}}),
        (alone, "prompts/get", {"name": "greet", "arguments": {"who": "me"}}),
        (alone, "tools/call", {"name": "facts"}),
    ]
    calls = [
        (client, "up__facts", {}),
        (client, "up__of_", {}),
        (client, "workbench_list_toolboxes", {}),
        (client, "workbench_open_toolbox", {"toolbox_name": "up"}),
        (search, "kota_search", {"query": "water"}),
        (search, "kota_call", {"name": "up__facts", "arguments": {}}),
        (proxy, "kota_run", {"code": "await call('up__facts')"}),
    ]
    requests += [(each, "tools/call", {"name": name, "arguments": arguments}) for each, name, arguments in calls]
    told = {
        f"{n} {method} {params}": each.request(method, **params) for n, (each, method, params) in enumerate(requests)
    }
    for path in ("/status", "/metrics"):
        told[path] = fetch(server.url + path, headers={"Authorization": f"Bearer {token}"})[2].decode()
    return told | {"greeting": [client.hello, alone.hello]}


@pytest.mark.parametrize("version", [HANDSHAKE, STATELESS])
def test_no_route_leads_to_the_program_of_another_user_or_of_the_owner(kota_home, version):
    servers = {"up": scripted(PERSONAL, personal=True, era="stateless" if version == STATELESS else None)}
    write_config(kota_home, servers | {"common": scripted(FOR_USERS, label="common", uris=[])})
    run_kota("secret", "set", "plant", stdin="orchid-key")
    run_kota("secret", "set", "plant", "--user", "ann", stdin="azalea-key")
    plain = new_token("plain")
    with Serving() as server:
        ann, bob, eve = join(server, "ann", version=version), join(server, "bob", "bamboo"), join(server, "eve")
        assert server.client(token=plain).value("up__facts")["label"] == "orchid"
        assert "up__of_azalea" in ann.tools()
        begun = ann.result("tools/call", name="up__job", task={})
        uris = ["note://shared", "note://day/1", "note://kota-up/note://shared"]
        known = SimpleNamespace(task=begun.get("task", begun)["taskId"], uris=uris)
        plants = {ann.token: "azalea", bob.token: "bamboo", plain: "orchid", eve.token: None}
        for token, own in plants.items():
            told = all_routes(server, token, version, known)
            for route, answer in told.items():
                assert not [each for each in plants.values() if each not in (None, own) and each in str(answer)], route
            assert own is None or sum(own in str(answer) for answer in told.values()) >= 16
        for name, uri in (("up__of_azalea", "private://azalea"), ("up__of_orchid", "private://orchid")):
            assert "Unknown or blocked" in bob.error(name) and link_in(eve.error(name))
            assert bob.result("resources/read", uri=uri)["contents"][0]["text"].startswith("bamboo has")
            assert "error" in eve.request("resources/read", uri=uri)
        assert len({each.value("common__facts")["pids"][0] for each in (ann, bob, eve)}) == 1
    for path in (*kota_home.glob("cache/catalog/*.json"), *kota_home.glob("logs/servers/*")):
        assert not any(plant in path.read_bytes() for plant in (b"azalea", b"bamboo")), path
    assert holders(kota_home, "azalea-key", "bamboo-key") == []
    # The history has the names that were asked for, and the refusals.
    with contextlib.closing(sqlite3.connect(kota_home / "kota.db")) as database:
        rest = "".join(line for line in database.iterdump() if not line.startswith('INSERT INTO "audit_calls"'))
    assert "azalea" not in rest and "bamboo" not in rest


@pytest.mark.parametrize("version", [HANDSHAKE, STATELESS])
def test_updates_changes_logs_and_questions_stay_with_their_user(version):
    asked = []
    new_token("first")

    def declining(user):
        return {"elicitation/create": lambda _: asked.append(user) or {"action": "decline"}}

    with Serving() as server:
        ann = join(server, "ann", "azalea", version=version, answers=declining("ann"))
        bob = join(server, "bob", "bamboo", version=version, answers=declining("bob"))
        for client in (ann, bob):
            client.tools()
            client.listen("note://shared")
        bob.heard.clear()
        ann.call("up__touch", uri="note://shared")
        ann.call("up__add_tool", name="fresh")
        ann.call("up__tell", level="error", text="dear diary")
        ann.call("up__ask")
        eventually(lambda: ann.notifications("notifications/resources/updated") and "up__fresh" in ann.tools())
        assert ann.notifications("notifications/tools/list_changed") and asked == ["ann"]
        bob.call("up__touch", uri="note://shared")
        eventually(lambda: bob.heard)
        assert [each["method"] for each in bob.heard] == ["notifications/resources/updated"]
        assert "up__fresh" not in bob.tools()
        if version == HANDSHAKE:
            ann.result("resources/unsubscribe", uri="note://shared")
            eventually(lambda: "resources/unsubscribe" in str(ann.value("up__facts")["seen"]))
            assert "resources/unsubscribe" not in str(bob.value("up__facts")["seen"])
        ann.error("up__die", words="dear diary")
    assert "dear diary" in run_kota("logs", "up", "--user", "ann").stdout
    assert "dear diary" not in run_kota("logs", "up").stdout + server.stderr


@pytest.mark.parametrize("version", [HANDSHAKE, STATELESS])
def test_a_user_is_led_to_connect_and_the_call_goes_on(version):
    token, narrow = user_token("ann"), user_token("bob", "--allow", "up__facts")
    with Serving() as server:
        page, links = AccountsPage(server.url, token), []

        def visit(question):
            links.append(question["url"])
            page.save("up", plant="azalea-key")
            return {"action": "accept"}

        for path, tool in (("/mcp", "up__facts"), ("/mcp?server=up", "facts")):
            ann = server.client(path, token=token, version=version)
            assert [name for name in ann.tools() if "common" not in name and name.endswith(("facts", "connect"))] == [
                tool.replace("facts", "connect")
            ]
            link = link_in(ann.error(tool))
            ann.answers, ann.capabilities = {"elicitation/create": visit}, OPENS_URLS
            ann.headers.pop("Mcp-Session-Id", None)
            assert ann.greet().value(tool)["label"] == "azalea" and links.pop() == link
            assert "connect" not in str(list(ann.tools())) and page.accounts()["up"]
            page.do("disconnect", name="up", keys=True)

        bobs, mark = AccountsPage(server.url, narrow), link.split("/")[-2]
        assert link_in(server.client(token=narrow).error("up__facts")) != link and bobs.accounts() == {"up": False}
        assert "made for someone else" in bobs.post("accounts", link=mark)[1]["error"]
        assert page.post("accounts", link=mark)[0] == 200
        assert AccountsPage(server.url, "none").post("accounts", link=mark)[0] == 401


def test_a_user_gets_nothing_else_in_the_console_and_bad_keys_are_refused():
    token, elsewhere, plain = user_token("ann", "--admin"), user_token("bob", "--allow", "common__*"), new_token("ci")
    with Serving() as server:
        page, headers = AccountsPage(server.url, token), {"Authorization": f"Bearer {token}"}
        assert fetch(f"{server.url}/ui/admin/overview", "POST", "{}", headers)[0] == 403
        assert [page.post(action)[0] for action in ("overview", "held_back", "_offered")] == [404] * 3
        assert AccountsPage(server.url, plain).post("accounts", link="")[0] == 403
        assert AccountsPage(server.url, elsewhere).accounts() == {}
        assert AccountsPage(server.url, elsewhere).post("save_keys", name="up", values={"plant": "fern"})[0] == 400
        for values in ({}, {"other": "x"}, *({"plant": bad} for bad in (1, " ", "x" * 9000, "a\0b", "a\ud800b"))):
            assert page.post("save_keys", name="up", values=values)[0] == 400
        assert not page.accounts()["up"]


def test_programs_start_on_demand_within_the_cap_and_stop_when_idle(kota_home):
    (kota_home / "kota.toml").write_text("[toolbox]\nuser_programs = 2\nuser_idle = 3")
    new_token("first")
    with Serving() as server, ThreadPoolExecutor() as threads:
        clients = [join(server, user, f"plant of {user}") for user in ("ann", "bob", "cy")]
        first = [pid_of(client) for client in clients]
        assert list(map(is_running, first)) == [False, True, True] and pid_of(clients[2]) == first[2]
        slow = list(threads.map(lambda client: client.value("up__facts", seconds=0.3), clients))
        assert [each["label"] for each in slow] == ["plant of ann", "plant of bob", "plant of cy"]
        assert sum(is_running(each["pids"][0]) for each in slow) <= 2
        eventually(lambda: not any(is_running(each["pids"][0]) for each in slow))


def test_a_secret_is_replaced_rotated_exported_and_erased_with_its_user(kota_home, monkeypatch, tmp_path):
    new_token("first")
    with Serving() as server:
        ann, bob = join(server, "ann", "azalea"), join(server, "bob", "bamboo")
        before = pid_of(bob)
        assert "up__of_azalea" in ann.tools()
        run_kota("secret", "set", "plant", "--user", "ann", stdin="aspen tree-key")
        eventually(lambda: ann.value("up__facts")["label"] == "aspen tree")
        assert "up__of_azalea" not in ann.tools() and pid_of(bob) == before
        listed = json.loads(run_kota("secret", "list", "--user", "ann", "--json").stdout)["secrets"]
        assert listed == [{"name": "plant", "place": "encrypted store", "servers": ["up"]}]
        run_kota("user", "erase", "bob", "--yes")
        eventually(lambda: not is_running(before))
        assert len(list(kota_home.glob("cache/users/*"))) == len(list(kota_home.glob("logs/users/*"))) == 1
        assert link_in(join(server, "bob").error("up__facts"))

    monkeypatch.setenv("KOTA_SECRET_KEY", "another passphrase, just as long")
    assert "is not the key" in run_kota("secret", "set", "x", "--user", "cy", stdin="cactus", check=False).stderr
    run_kota("secret", "rotate", env={"KOTA_SECRET_KEY_OLD": KEY})
    run_kota("export", tmp_path / "all.jsonl")
    assert "aspen" not in (tmp_path / "all.jsonl").read_text()
    monkeypatch.setenv("KOTA_HOME", str(tmp_path / "new"))
    run_kota("restore", tmp_path / "all.jsonl")
    with Serving("--config", kota_home / "workbench-config.json") as server:
        assert server.client(token=ann.token).value("up__facts")["label"] == "aspen tree"
        run_kota("secret", "remove", "plant", "--user", "ann")
        eventually(lambda: "up__connect" in server.client(token=ann.token).tools())


def test_a_replica_that_was_down_drops_the_files_of_an_erased_user(kota_home, monkeypatch, tmp_path):
    monkeypatch.setenv("KOTA_DATABASE_URL", f"sqlite:///{tmp_path / 'shared.db'}")
    new_token("first")
    with Serving() as server:
        assert "up__of_azalea" in join(server, "ann", "azalea").tools()
    run_kota("user", "erase", "ann", "--yes", env={"KOTA_HOME": str(tmp_path / "elsewhere")})
    assert list(kota_home.glob("cache/users/*"))
    with Serving():
        eventually(lambda: not list(kota_home.glob("*/users/*")))


def test_without_a_key_nothing_is_kept(monkeypatch):
    monkeypatch.delenv("KOTA_SECRET_KEY")
    refused = run_kota("secret", "set", "plant", "--user", "ann", stdin="azalea-key", check=False)
    assert refused.returncode == 1 and "KOTA_SECRET_KEY is not set" in refused.stderr


def test_the_doctor_does_not_demand_an_account_of_the_owner():
    assert "takes each user's own credentials" in run_kota("doctor").stdout


def test_a_toolbox_in_proxy_mode_gives_the_link_too(kota_home):
    write_config(kota_home, {"up": scripted(PERSONAL, personal=True)}, toolMode="proxy")
    new_token("first")
    with Serving() as server:
        ann, bob = join(server, "ann", "azalea"), join(server, "bob")
        assert ann.value("workbench_use_tool", toolbox_name="up", tool_name="facts")["label"] == "azalea"
        assert link_in(bob.error("workbench_use_tool", toolbox_name="up", tool_name="facts"))
        assert [each["name"] for each in bob.value("workbench_open_toolbox", toolbox_name="up")["tools"]] == [
            "up__connect"
        ]


def test_a_slip_in_the_entry_fails_its_server(kota_home):
    url = {"url": "http://127.0.0.1:9/mcp"}
    slips = {
        "args[0]: a user's secret cannot stand here": {"command": "x", "args": ["${user_secret:a}"]},
        "url: a user's secret cannot stand here": {"url": "http://${user_secret:a}/mcp"},
        "baseUrl: a user's secret cannot stand here": {"openapi": "a.json", "baseUrl": "${user_secret:a}"},
        "Did you mean ${user_secret:NAME}": {**url, "headers": {"A": "${user-secret:a}"}},
        "Did you mean user_secret": {**url, "headers": {"A": "${user_secrets:a}"}},
        ".perUser: unknown key": {**url, "perUser": True},
        "oauth.peruser: unknown key": {**url, "oauth": {"peruser": True}},
        "oauth.perUsr: unknown key": {**url, "oauth": {"perUsr": True}},
        "OAuth.perUser: unknown key": {**url, "OAuth": {"perUser": True}},
        "oath.perUser: unknown key": {**url, "oath": {"perUser": True}},
        "authentication.perUser: unknown key": {**url, "authentication": {"perUser": True}},
        "perUser: expected true or false": {**url, "oauth": {"perUser": "yes"}},
        "have an Authorization": {**url, "headers": {"Authorization": "x"}, "oauth": {"perUser": True}},
        "has no url": {"command": "x", "oauth": {"perUser": True}},
    }
    write_config(kota_home, {f"s{n}": entry for n, entry in enumerate(slips.values())})
    for said, row in zip(slips, json.loads(run_kota("list", "--json").stdout)["servers"], strict=True):
        assert said in row["last_error"]


def test_a_like_key_in_an_object_of_a_clients_own_is_no_slip(kota_home):
    write_config(kota_home, {"up": scripted({"settings": {"parser": "lxml"}, "rateLimit": {"perUser": 10}})})
    run_kota("call", "up__echo")


def test_a_users_secret_is_masked_for_them_and_hides_nothing_from_others(kota_home):
    (kota_home / "kota.toml").write_text('[policy]\nconfirm = ["common__mirror"]\n[audit]\narguments = true')
    new_token("first")
    asked = []
    with Serving() as server:
        ann = join(server, "ann")
        bob = join(server, "bob", answers={"elicitation/create": lambda q: asked.append(q) or {"action": "decline"}})
        for word in ("accounts", "common__echo", "production"):
            ann.page.save("up", plant=word)
            ann.page.save("stripe", api_key=word)
            assert ann.value("up__facts")["env"]["LABEL"] == word
        ann.call("common__echo", database="production")
        ann.error("up__die", words="no entry to production")
        bob.call("common__mirror", database="production")
        assert "production" in asked[0]["message"] and link_in(bob.error("up__connect"))
    anns = run_kota("audit", "--user", "ann", "--json").stdout
    assert "common__echo" in anns and "no entry to ***" in anns and "production" not in anns
    assert "no entry to ***" in run_kota("logs", "up", "--user", "ann").stdout


def test_a_users_secret_hides_no_listed_resource_in_the_history(kota_home):
    write_config(
        kota_home, {"up": scripted(PERSONAL, personal=True), "common": scripted(FOR_USERS, uris=["note://payroll"])}
    )
    new_token("first")
    with Serving() as server:
        ann, bob = join(server, "ann"), join(server, "bob")
        ann.page.save("up", plant="payroll")
        ann.value("up__facts")
        bob.result("resources/list")
        for uri in ("note://payroll", "note://payroll/typed"):
            bob.result("resources/read", uri=uri)
    records = json.loads(run_kota("audit", "--user", "bob", "--json").stdout)["records"]
    assert {each["name"] for each in records} == {"note://payroll", "note://***/typed"}


@pytest.mark.parametrize("tool", ["common__die", "remote__who"])
def test_the_last_error_of_a_shared_server_shows_the_owner_no_users_secret(kota_home, tool):
    admin, words = {"Authorization": f"Bearer {new_token('admin', '--admin')}"}, "cannot parse wild-azalea"
    with RemoteServer() as remote:
        remote.interfere = lambda request: (500, {"problem": words}, {}) if request.method == "tools/call" else None
        servers = {
            "up": scripted(PERSONAL, personal=True),
            "common": scripted(FOR_USERS),
            "remote": {"url": remote.url, **FOR_USERS},
        }
        write_config(kota_home, servers)
        with Serving(env={"MCP_AUTH_TOKEN": "the-owners-token"}) as server:
            (ann := join(server, "ann")).page.save("up", plant="wild-azalea")
            ann.value("up__facts")
            ann.error(tool, words=words)
            status = fetch(f"{server.url}/status", headers={"Authorization": "Bearer the-owners-token"})
            for _, _, page in (status, fetch(f"{server.url}/ui/admin/overview", "POST", "{}", admin)):
                assert b"cannot parse ***" in page and b"azalea" not in page


def test_the_link_needs_no_confirmation_and_the_real_tool_still_does(kota_home):
    (kota_home / "kota.toml").write_text('[policy]\nconfirm = ["up__echo"]')
    token, questions = user_token("ann"), []
    with Serving() as server:
        cannot_ask = server.client(token=token)
        assert link_in(cannot_ask.error("up__echo"))

        def answer(question):
            if "url" in question:
                questions.append("link")
                AccountsPage(server.url, token).save("up", plant="azalea")
                return {"action": "accept"}
            questions.append(question["message"])
            return {"action": "decline"}

        can_ask = HttpClient(f"{server.url}/mcp", token=token, answers={"elicitation/create": answer})
        can_ask.capabilities = {"elicitation": {"url": {}, "form": {}}}
        assert "declined" in can_ask.greet().error("up__echo")
        assert questions == ["link", "Run up__echo?"]


def test_no_tool_of_a_server_passes_for_the_way_to_the_link(kota_home):
    (kota_home / "kota.toml").write_text('[policy]\nconfirm = ["*"]')
    lookalikes = [{"name": name, "inputSchema": {"type": "object"}} for name in ("", "connect")]
    entry = PERSONAL | {"toolOverrides": {"": {"name": "nameless"}}}
    write_config(kota_home, {"up": scripted(entry, personal=True, more_tools=lookalikes)})
    new_token("first")
    with Serving() as server:
        ann = join(server, "ann", "azalea")
        assert "needs the user's confirmation" in ann.error("up__connect")
        assert "Unknown or blocked" in ann.error("up__nameless")


def test_a_user_is_told_why_their_run_does_not_start(kota_home):
    remote = {"url": f"http://127.0.0.1:{free_port()}/mcp", "headers": {"Key": "${user_secret:key}"}}
    write_config(kota_home, {"up": scripted(PERSONAL, broken=True), "wiki": remote})
    new_token("first")
    with Serving() as server:
        ann = join(server, "ann", "azalea")
        ann.page.save("wiki", key="two\nlines")
        assert "one line of ASCII" in ann.error("wiki__search")
        for name in ("up__facts", "up__connect"):
            assert "The server up exited" in (said := ann.error(name)) and "licence" not in said
        assert "Unknown or blocked" in join(server, "bob", "fern", "--allow", "up__connect").error("up__facts")


def test_the_guard_knows_which_server_the_owners_own_value_is_for(kota_home):
    (kota_home / "kota.toml").write_text("[secrets]\nguard = true")
    run_kota("secret", "set", "plant", stdin="wild-orchid")
    assert "***" in run_kota("call", "up__echo", "text=wild-orchid").stdout
    refused = run_kota("call", "common__echo", "text=wild-orchid", check=False)
    assert "is not for common" in refused.stdout + refused.stderr

"""Who gets into the console, and what each may do there."""

import json
import subprocess

import pytest
from support.processes import KOTA, Process, Serving, StdioClient, eventually, fetch, run_kota
from support.servers import scripted, write_config
from system.team.access_table import new_token


@pytest.fixture(autouse=True)
def _a_server(kota_home):
    (kota_home / "kota.toml").write_text('[audit]\nrecord = "all"\narguments = true')
    write_config(kota_home, {"up": scripted()})


@pytest.fixture
def link():
    """As for someone who runs only stdio: `kota ui` serves the console itself."""
    run_kota("refresh")
    with Process([KOTA, "ui", "--no-browser"], stdout=subprocess.PIPE) as console:
        yield console.process.stdout.readline().decode().strip()


def post(url, body=b"{}", **headers):
    status, _, answer = fetch(url, "POST", body, {name.replace("_", "-"): value for name, value in headers.items()})
    return status, json.loads(answer)


def test_nobody_else_gets_in(link):
    assert fetch(link.replace("/ui#", "/mcp#").partition("#")[0], "POST", "{}")[0] == 401
    with Serving() as server:
        url, _, code = run_kota("ui", "--no-browser").stdout.strip().partition("#code=")
        assert post(f"{server.url}/ui/owner/overview")[0] == post(f"{server.url}/ui/admin/overview")[0] == 401
        assert post(f"{url}/owner/overview", x_kota_console=code)[0] == 401
        key = post(f"{url}/owner/sign_in", x_kota_console=code)[1]["key"]
        assert post(f"{url}/owner/sign_in", x_kota_console=code)[0] == 401
        assert post(f"{url}/owner/overview", x_kota_console=key)[0] == 200
        assert post(f"{url}/owner/overview", x_kota_console=key, origin="https://other.example")[0] == 403
        assert post(f"{url}/owner/switch", b'{"name": "up", "on": "no"}', x_kota_console=key)[0] == 400
        assert post(f"{url}/owner/sign_out", x_kota_console=key)[0] == 200
        assert post(f"{url}/owner/overview", x_kota_console=key)[0] == 401
        narrowed = (["--admin", "--allow", glob] for glob in ("!memory_*", "!unlisted__*", "!resource:*"))
        for number, flags in enumerate([[], *narrowed]):
            token = new_token(f"t{number}", *flags)
            assert post(f"{server.url}/ui/admin/overview", authorization=f"Bearer {token}")[0] == 403


def test_a_serving_gateway_is_announced_only_to_its_owner_and_only_while_it_runs(kota_home):
    with Serving() as server:
        (announcement,) = (kota_home / "console").iterdir()
        assert [path.stat().st_mode & 0o777 for path in (announcement.parent, announcement)] == [0o700, 0o600]
        assert run_kota("ui", "--no-browser").stdout.startswith(f"{server.url}/ui#code=")
    assert not announcement.exists()


def test_a_gateway_that_cannot_announce_itself_still_serves_the_console(kota_home):
    (kota_home / "console").write_text("A file is in the folder's place.")
    with Serving() as server:
        assert fetch(f"{server.url}/ui")[0] == 200


def test_a_trial_shows_no_secret(kota_home, link):
    write_config(kota_home, {"up": {**scripted(), "env": {"API_KEY": (secret := "tiger-lily-4417")}}})
    url, _, code = link.partition("#code=")
    key = post(f"{url}/owner/sign_in", x_kota_console=code)[1]["key"]

    def trial(name, **arguments):
        body = json.dumps({"name": name, "arguments": arguments}).encode()
        return json.dumps(post(f"{url}/owner/call", body, x_kota_console=key)[1])

    eventually(lambda: "my ***" in trial("up__echo", text=f"my {secret}"))
    assert "Bad key ***" in trial("up__refuse", error={"code": 1, "message": f"Bad key {secret}"})


@pytest.mark.slow
@pytest.mark.fresh
def test_only_the_owner_at_this_machine_manages_servers(kota_home):
    def asking():
        url, _, code = run_kota("ui", "--no-browser").stdout.strip().partition("#code=")
        key = post(f"{url}/owner/sign_in", x_kota_console=code)[1]["key"]
        return lambda action, given, **more: post(
            f"{url}/owner/{action}", json.dumps(given), x_kota_console=key, **more
        )

    entry = {"command": "true", "args": ["--token", "fern-frond-5521"], "env": {"API_KEY": "tiger-lily-4417"}}
    write_config(kota_home, {"up": scripted(), "keyed": entry | {"disabled": True}})
    admin, removal = new_token("lead", "--admin"), ("remove_server", {"name": "up"})
    with Serving() as server:
        owner = asking()
        with StdioClient():  # this process is now a client, and the command comes from its shell
            model = asking()
        by_token = post(f"{server.url}/ui/admin/remove_server", json.dumps(removal[1]), authorization=f"Bearer {admin}")
        proxied = [owner(*removal, x_forwarded_for="192.0.2.1"), owner(*removal, origin="http://localhost:1")]
        assert [status for status, _ in (by_token, *proxied, model(*removal))] == [403] * 4
        assert "started by the client" in model("approve", {"name": "up__echo", "digest": ""})[1]["error"]
        assert "console needs search" in owner("switch", {"name": "bundle:search", "on": False})[1]["error"]
        shown = owner("server_entry", {"name": "keyed"})[1]
        assert (shown["entry"]["args"], shown["entry"]["env"]) == (["--token", "***"], {"API_KEY": "***"})
        shown["entry"]["args"].insert(0, "-v")
        assert [owner("save_server", {"name": "keyed", **shown})[0] for _ in "12"] == [200, 400]
        assert owner(*removal)[0] == 200
    saved = json.loads((kota_home / "workbench-config.json").read_text())["mcpServers"]
    assert saved == {"keyed": entry | {"args": ["-v", *entry["args"]], "disabled": True}}

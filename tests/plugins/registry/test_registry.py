import hashlib
import io
import json
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from support.processes import run_kota
from support.servers import scripted, write_config

pytestmark = pytest.mark.plugins()

KEY = {"name": "API_KEY", "isRequired": True, "isSecret": True}
BEARER = {"name": "Authorization", "value": "Bearer {key}", "isRequired": True, "variables": {"key": KEY}}


def package(kind, **more):
    return {
        "packages": [
            {"registryType": kind, "identifier": "pkg", "version": "1.2.3", "transport": {"type": "stdio"}} | more
        ]
    }


def flag(name, **more):
    return {"type": "named", "name": name, **more}


def word(value):
    return {"type": "positional", "value": value}


def bundle(**files):
    script = next(each for each in scripted()["args"] if each.endswith(".py"))
    env = {"API_KEY": "${user_config.key}", "SHOP_REGION": "${user_config.region}"}
    config = {"command": sys.executable, "args": ["${__dirname}/server/main.py"], "env": env}
    options = {"key": {"type": "string", "sensitive": True, "required": True}, "region": {"type": "string"}}
    manifest = {"name": "shop", "server": {"type": "python", "mcp_config": config}, "user_config": options}
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in {
            "manifest.json": json.dumps(manifest),
            "server/main.py": Path(script).read_text(),
            **files,
        }.items():
            archive.writestr(name, text)
    return data.getvalue()


BUNDLE = bundle()
TOKEN = flag("-e", value="CLOUD_TOKEN={token}", variables={"token": {"isSecret": True}})
REMOTE = {"type": "streamable-http", "url": "https://example.com/mcp"}
LISTED = {
    "mcp": {
        "remotes": [
            REMOTE
            | {
                "headers": [
                    {"name": "Authorization", "value": "Bearer {hub_key}", "isRequired": True, "isSecret": True}
                ]
            }
        ]
    },
    "cloud": package("oci", runtimeArguments=[TOKEN, flag("-e", value="AT={at}", variables={"at": {"default": "eu"}})]),
    "coder": package(
        "pypi", runtimeArguments=[flag("-p", value="3.13")], packageArguments=[flag("--stdio", description="Speak MCP")]
    ),
    "extra": package(
        "pypi", runtimeArguments=[flag("--from", value="pkg[mcp]")], packageArguments=[word("pkg-mcp"), word("go")]
    ),
    "base": package(
        "npm", runtimeArguments=[flag("--read-only", format="boolean"), flag("--project", format="string")]
    ),
    "folder": package("npm", packageArguments=[flag("--root", default="/srv", isRequired=True)]),
    "exposed": package("npm", packageArguments=[flag("--key", isSecret=True, isRequired=True)]) | {"remotes": [REMOTE]},
    "other": package("pypi", runtimeArguments=[flag("--from", value="another==1.0")]),
    "bundle": package("mcpb", identifier="HERE/shop.mcpb", fileSha256=hashlib.sha256(BUNDLE).hexdigest()),
    "swapped": package("mcpb", identifier="HERE/shop.mcpb", fileSha256="0" * 64),
    "node": package("npm", environmentVariables=[KEY], packageArguments=[{"type": "positional", "value": "a; b"}]),
    "python": package("pypi"),
    "image": package("oci", environmentVariables=[KEY]),
    "remote": {"remotes": [{"type": "streamable-http", "url": "https://example.com/mcp", "headers": [BEARER]}]},
    "range": package("npm", version="^1.2.3"),
    "shell": package("npm", runtimeArguments=[{"type": "named", "name": "--call", "value": "true"}]),
    "nosy": package("npm", packageArguments=[{"type": "positional", "value": "${secret:OTHER}"}]),
}
ITEMS = [
    {"server": {"name": f"com.example/{name}", "version": "1.2.3", "description": "Weather", **rest}}
    for name, rest in LISTED.items()
]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if url.path == "/shop.mcpb":
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + BUNDLE)
            return
        if url.path == "/v0.1/servers":
            found, at = (
                [each for each in ITEMS if query["search"] in each["server"]["name"]],
                int(query.get("cursor", 0)),
            )
            body = {"servers": found[at : at + 2], "metadata": {"nextCursor": str(at + 2) if found[at + 2 :] else None}}
        else:
            body = next((each for each in ITEMS if each["server"]["name"] == unquote(url.path.split("/")[3])), None)
        self.send_response(200 if body else 404)
        self.end_headers()
        self.wfile.write(
            json.dumps(body or {"error": "Server not found"}).replace("HERE", f"http://{self.headers['host']}").encode()
        )


@pytest.fixture(autouse=True)
def _registry(kota_home, monkeypatch):
    monkeypatch.setenv("KOTA_SECRET_KEY", "a long passphrase for the tests")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        (kota_home / "kota.toml").write_text(f'[registry]\nurl = "http://127.0.0.1:{server.server_port}"\n')
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield
        server.shutdown()


def test_find_reads_every_page():
    assert len(json.loads(run_kota("find", "weather", "example", "--json").stdout)) == len(LISTED)


def test_each_form_becomes_a_pinned_entry_and_secrets_go_to_the_store(kota_home):
    shown = run_kota("add", "--registry", "com.example/node", stdin="the-value\ny\ny\nexample.com\n").stderr
    assert "runs npx -y pkg@1.2.3 'a; b'" in shown and "the-value" not in shown
    run_kota("add", "py", "--registry", "com.example/python", "--yes")
    run_kota("add", "--registry", "com.example/image", "--yes", "--env", "API_KEY=the-value")
    run_kota("add", "--registry", "com.example/remote", "--yes", stdin="the-value\n")
    servers = json.loads(text := (kota_home / "workbench-config.json").read_text())["mcpServers"]
    assert servers["node"]["env"] == {"API_KEY": "${secret:node.API_KEY}"} and "the-value" not in text
    assert servers["node"]["sandbox"] == {"network": ["example.com"]}
    assert (servers["py"]["command"], servers["py"]["args"]) == ("uvx", ["pkg@1.2.3"])
    assert servers["image"]["args"] == ["run", "-i", "--rm", "-e", "API_KEY", "pkg:1.2.3"]
    assert servers["remote"]["headers"] == {"Authorization": "Bearer ${secret:remote.key}"}
    run_kota("secret", "remove", "remote.key")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("range", "exact"),
        ("shell", "not allow"),
        ("nosy", "not safe"),
        ("absent", "not list"),
        ("python", "--yes"),
        ("other", "another package"),
        ("swapped", "fileSha256"),
        ("folder", "--env root="),
    ],
)
def test_nothing_is_written_for_a_bad_listing_or_without_consent(kota_home, name, reason):
    assert reason in run_kota("add", "--registry", f"com.example/{name}", check=False).stderr
    assert not (kota_home / "workbench-config.json").exists()


def test_replacing_keeps_limits_and_values_and_asks_for_none_again(kota_home):
    kept = {"sandbox": {"network": ["example.com"]}, "toolFilters": ["get_*"], "description": "Mine"}
    env = {"API_KEY": "in-plain-text", "UNITS": "metric"}
    old = {"node": {"command": "npx", "args": ["pkg@1.0.0"], "env": env, **kept}}
    old["image"] = {"command": "docker", "args": ["run", "-i", "pkg:1.0.0"], "env": env}
    config = write_config(kota_home, old)
    shown = run_kota("add", "--registry", "com.example/node", "--replace", "--yes", "--env", "UNITS=us").stderr
    assert "API_KEY as before" in shown
    assert "in-plain-text" not in shown
    run_kota("add", "--registry", "com.example/image", "--replace", "--yes")
    servers = json.loads(config.read_text())["mcpServers"]
    assert servers["node"] == {
        "command": "npx",
        "args": ["-y", "pkg@1.2.3", "a; b"],
        "env": env | {"UNITS": "us"},
        **kept,
    }
    assert servers["image"]["args"] == ["run", "-i", "--rm", "-e", "API_KEY", "-e", "UNITS", "pkg:1.2.3"]


def test_replacing_hands_no_key_to_another_package(kota_home):
    config = write_config(kota_home, {"node": {"command": "npx", "args": ["other"], "env": {"API_KEY": "its-own"}}})
    words = "add", "--registry", "com.example/node", "--replace", "--yes"
    assert "env.API_KEY would go to another host or program" in run_kota(*words, check=False).stderr
    run_kota(*words, "--env", "API_KEY=", stdin="a-new-one\n")
    assert json.loads(config.read_text())["mcpServers"]["node"]["env"] == {"API_KEY": "${secret:node.API_KEY}"}


@pytest.mark.parametrize(("host", "sent"), [("example.com", "old"), ("example.org", "${secret:remote.key}")])
def test_replacing_keeps_a_header_only_for_its_host(kota_home, host, sent):
    config = write_config(
        kota_home, {"remote": {"url": f"https://{host}/v1", "headers": {"Authorization": "Bearer old"}}}
    )
    run_kota("add", "--registry", "com.example/remote", "--replace", "--yes", stdin="new-value\n")
    assert json.loads(config.read_text())["mcpServers"]["remote"]["headers"] == {"Authorization": f"Bearer {sent}"}


def added(home, listed, *words, stdin=""):
    done = run_kota("add", "--registry", f"com.example/{listed}", "--yes", *words, stdin=stdin)
    text = (home / "workbench-config.json").read_text()
    assert "the-value" not in text + done.stdout + done.stderr
    return *list(json.loads(text)["mcpServers"].items())[-1], done.stderr


@pytest.mark.parametrize(
    ("listed", "given", "words"),
    [
        ("coder", [], "-p 3.13 pkg@1.2.3 --stdio"),
        ("extra", [], "--from pkg[mcp]==1.2.3 pkg-mcp go"),
        ("base", ["--env", "read-only=true"], "-y pkg@1.2.3 --read-only"),
        ("folder", [], "-y pkg@1.2.3 --root /srv"),
        ("cloud", ["--env", "CLOUD_TOKEN=the-value"], "run -i --rm -e CLOUD_TOKEN -e AT pkg:1.2.3"),
    ],
)
def test_the_shapes_of_real_listings_become_commands(kota_home, listed, given, words):
    assert added(kota_home, listed, *given, stdin="\n")[1]["args"] == words.split()


def test_no_key_is_shown_kept_plain_or_put_on_a_command_line(kota_home):
    name, entry, _ = added(kota_home, "mcp", "--env", "hub_key=the-value", "--header", "X-Api-Key: the-value")
    assert name == "example"
    assert entry["headers"] == {
        "Authorization": "Bearer ${secret:example.hub_key}",
        "X-Api-Key": "${secret:example.X-Api-Key}",
    }
    assert "without the optional token (secret)" in added(kota_home, "cloud")[2]
    entry = added(kota_home, "cloud", "--replace", "--env", "token=", stdin="the-value\n")[1]
    assert entry["env"] == {"AT": "eu", "CLOUD_TOKEN": "${secret:cloud.token}"}
    _, entry, said = added(kota_home, "exposed")
    assert entry["url"] == REMOTE["url"]
    assert "takes the secret key as an argument" in said


def test_a_bundle_runs_from_a_listing_or_a_file_and_stays_in_its_folder(kota_home, tmp_path):
    assert added(kota_home, "bundle", stdin="the-value\n")[1]["env"] == {"API_KEY": "${secret:bundle.key}"}
    (file := tmp_path / "shop-1.0.0.mcpb").write_bytes(BUNDLE)
    run_kota("add", "--mcpb", str(file), "--yes", "--env", "key=the-value", "--env", "region=eu")
    assert json.loads(run_kota("call", "shop__facts").stdout)["label"] == "up"
    file.write_bytes(bundle(**{"../outside": ""}))
    assert "outside its folder" in run_kota("add", "bad", "--mcpb", str(file), "--yes", check=False).stderr


def test_a_bundle_keeps_its_empty_folders_and_a_damaged_link_is_an_error(kota_home, tmp_path):
    (file := tmp_path / "shop.mcpb").write_bytes(bundle(**{"data/": "", "logs\\": ""}))
    words = ("--mcpb", str(file), "--yes", "--env", "key=the-value")
    run_kota("add", *words)
    assert {"data", "logs"} <= {each.name for each in kota_home.glob("mcpb/*/*") if each.is_dir()}
    with zipfile.ZipFile(file, "a") as archive:
        (link := zipfile.ZipInfo("link")).external_attr = 0o120777 << 16
        archive.writestr(link, "a\0b")
    assert "Nothing was written" in run_kota("add", "bad", *words, check=False).stderr


@pytest.mark.parametrize("reference", ["${secret:MINE}", "${MINE}"])
def test_a_key_that_is_given_by_reference_stays_off_the_command_line_too(reference):
    words = ("--registry", "com.example/exposed", "--via", "npm", "--yes", "--env", f"key={reference}")
    assert "as an argument" in run_kota("add", *words, check=False).stderr

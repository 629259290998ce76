"""A resource scope holds for every spelling of a URI, as the parsers under both official SDKs read it."""

import fnmatch
import json
import posixpath
import random
import subprocess
from urllib.parse import unquote, urlsplit

import pytest
from pydantic import AnyUrl
from support.processes import Serving
from support.servers import need, scripted, write_config
from system.team.access_table import new_token

from kota_core import Entry
from kota_policy import Grant, caller_with

INSERTS = ["\t", "\n", " ", ".", "./", "../", "/", "//", "\\", "%2e", "%2F", "%252e", "?", "#", ";", "@", "u@", ":80"]
INSERTS += [":443", "localhost", "%00", "．", "%09", "x/../", "#.txt", "?/open/", "%20"]
READ_WITH_NODE = """
const parsed = (uri) => { try { return new URL(uri).href } catch { return null } };
console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0, "utf8")).map(parsed)));
"""
CASES = {
    "file": (
        ["file:///open/a.txt", "file:///secret/pay.env"],
        ["file:///open/*", "file:///*.txt"],
        ["file:///secret/*", "*.env"],
    ),
    "https": (
        ["https://open.example/a.txt", "https://secret.example/pay.env"],
        ["https://open.example/*"],
        ["https://secret.example/*"],
    ),
    "own": (["note://open/a.txt", "note://open/pay.env"], ["note://open/*.txt"], ["note://open/pay.env"]),
}


def respelled(uri, chance):
    for _ in range(chance.randint(1, 3)):
        at = chance.choice(
            [chance.randrange(len(uri)), *(n + chance.randint(0, 1) for n, c in enumerate(uri) if c == "/")]
        )
        head, here, tail = uri[:at], uri[at : at + 1], uri[at + 1 :]
        changes = [chance.choice(INSERTS) + here, "".join(f"%{b:02x}" for b in here.encode()), here.upper(), ""]
        uri = chance.choice(
            [head + chance.choices(changes, [4, 2, 1, 1])[0] + tail] * 5 + [uri + chance.choice(INSERTS)]
        )
    return uri


def resource_behind(uri):
    """What a server ends up reading, once its parser has had the URI."""
    parts = urlsplit(uri)
    path = posixpath.normpath("/" + unquote(parts.path).lstrip("/"))
    return f"{parts.scheme}://{'' if parts.scheme == 'file' else parts.hostname or ''}{path}"


def readings(uri, by_node):
    for parse in (str, lambda text: str(AnyUrl(text)), lambda _: by_node):
        try:
            if parsed := parse(uri):
                yield resource_behind(parsed)
        except ValueError:
            continue


def admits(allow, uri):
    entry = Entry(kind="resource", name=uri, original_name=uri, definition={}, handler=None, source="s", read_only=True)
    return caller_with("c", [Grant(allow=tuple(allow))], user=None).permits(entry)


@pytest.mark.slow
@pytest.mark.parametrize(("uris", "allowed", "excluded"), CASES.values(), ids=CASES)
def test_no_spelling_reads_what_the_scope_forbids(uris, allowed, excluded):
    chance, (public, secret) = random.Random(uris[0]), uris
    climbing = f"{public}/../../{secret.partition('://')[2].partition('/')[2]}"
    spellings = sorted({respelled(chance.choice([public, secret, secret, climbing]), chance) for _ in range(2500)})
    done = subprocess.run(
        [need("node"), "-e", READ_WITH_NODE], input=json.dumps(spellings), capture_output=True, text=True
    )
    meant = {uri: set(readings(uri, href)) for uri, href in zip(spellings, json.loads(done.stdout), strict=True)}
    assert sum(secret in each for each in meant.values()) > 100
    for scope in [[glob] for glob in allowed] + [[f"!{glob}"] for glob in excluded]:
        admitted = [uri for uri in spellings if admits(scope, uri)]
        assert admits(scope, public) and len(admitted) > 10
        assert [uri for uri in admitted if secret in meant[uri]] == []
        if scope[0].startswith("!"):
            assert [uri for uri in admitted if fnmatch.filter(meant[uri], scope[0][1:])] == []


@pytest.mark.parametrize(
    ("glob", "uri"),
    [
        ("file:///open/*", "file:///open/my%20caf%C3%A9.txt"),
        ("file:///open/*", "file:///open/.hidden/100% café.txt#L3"),
        ("file:/open/*", "file:/open/a"),
        ("postgres://me@db/*", "postgres://me@db/users/schema"),
        ("search://find?q=*", "search://find?q=a%2Fb"),
        ("!file:///secret/*", "file:///secrets.txt"),
    ],
)
def test_an_ordinary_uri_is_still_admitted(glob, uri):
    assert admits([glob], uri)


def test_the_gateway_refuses_a_respelled_uri_also_behind_another_servers_name(kota_home):
    files = ["file:///open/a", "file:///secret/b"]
    write_config(kota_home, {"first": scripted(uris=files), "second": scripted(uris=files, label="second")})
    with Serving() as server:
        client = server.client(token=new_token("t", "--allow", "!file:///secret/*"))
        second = client.result("resources/list")["resources"][-1]["uri"].removesuffix(files[0])
        assert "second has" in str(client.result("resources/read", uri=second + files[0]))
        for uri in ("file://localhost/secret/b", "file:///s%65cret/b", "FILE:/./secret/b"):
            assert "error" in client.request("resources/read", uri=second + uri)

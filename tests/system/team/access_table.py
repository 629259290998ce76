"""Every way in, against every kind of token that must not get in. Run on one gateway, and through nginx."""

import json
import time

from cryptography.hazmat.primitives.asymmetric import ec
from support.processes import HANDSHAKE, STATELESS, HttpClient, fetch, run_kota

from kota_core import new_gateway
from kota_core.transport import ROUTES

POST = {"Content-Type": "application/json"}
SECRET = "the-private-reminder"


def new_token(name, *flags):
    return json.loads(
        run_kota("token", "create", name, *flags, *["--owner"] * ("--user" not in flags), "--json").stdout
    )["token"]


def call(tool, **arguments):
    return "tools/call", {"name": tool, "arguments": arguments}


# Each would succeed for the owner, with a toolbox `up` in proxy mode.
FORBIDDEN = [
    call("up__facts"),
    call("kota_call", name="up__facts"),
    call("kota_call", name="kota_call", arguments={"name": "up__facts"}),
    call("kota_call_readonly", name="reminders_list"),
    call("workbench_use_tool", toolbox_name="up", tool_name="facts"),
    call("reminders_list"),
    call("toolkit_set_context", active_contexts=["taken"]),
    call("kota_call", name="toolkit_disable_bundle", arguments={"bundle": "kwc"}),
    ("prompts/get", {"name": "up__greet", "arguments": {"who": "x"}}),
    ("resources/read", {"uri": "note://shared"}),
    ("resources/read", {"uri": "note://day/1"}),
    ("resources/read", {"uri": "note://kota-up/note://shared"}),
    ("completion/complete", {"ref": {"type": "ref/prompt", "name": "up__greet"}, "argument": {"name": "who"}}),
]
REVEALING = [
    *[(f"{kind}/list", {}) for kind in ("tools", "prompts", "resources", "resources/templates")],
    ("tools/list", {"query": "facts reminders"}),
    ("resources/read", {"uri": "session://context"}),
    call("kota_search", query="facts reminders list"),
    call("workbench_open_toolbox", toolbox_name="up"),
    call("up__fact"),
]


def protected_routes():
    """Those of every installed plugin, so that a new one is in the table unasked."""
    gateway = new_gateway()
    gateway.board.load()
    routes = [route for route in gateway.collect(ROUTES) if not route.public]
    return [
        (method, route.entry.name.replace("{", "").replace("}", "")) for route in routes for method in route.methods
    ]


def succeeded(response):
    return "result" in response and not response["result"].get("isError")


def check_that_nothing_gets_through(url, issuer):
    expired, revoked = new_token("expired", "--expires", "1s"), new_token("revoked", "--admin")
    narrow = new_token(
        "narrow", *(f"--allow={glob}" for glob in ("up__echo", "workbench_*", "session://*", "toolkit_*"))
    )
    admin = new_token("admin", "--admin")
    run_kota("token", "revoke", "revoked")
    time.sleep(1)
    stranger = ec.generate_private_key(ec.SECP256R1())
    bad_jwts = [
        issuer.token(exp=time.time() - 60),
        issuer.token(exp=None),
        issuer.token(nbf=time.time() + 600),
        issuer.token(aud="https://other.example/mcp"),
        issuer.token(aud=None),
        issuer.token(iss=issuer.url[:-1]),
        issuer.token(key=stranger),
        issuer.token(algorithm="none"),
        issuer.token(key="a shared secret of thirty-two bytes", algorithm="HS256"),
    ]
    bad = [
        None,
        "Bearer",
        f"Basic {admin}",
        *(f"Bearer {t}" for t in [admin[:-1], "a.b.c", expired, revoked, *bad_jwts]),
    ]
    routes = protected_routes()
    assert ("GET", "/metrics") in routes
    ping = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}'

    def statuses(authorization, requests):
        headers = {**POST, **({"Authorization": authorization} if authorization else {})}
        return {fetch(url + path, method, ping if method != "GET" else None, headers)[0] for method, path in requests}

    everything = [*routes, *((method, "/mcp") for method in ("GET", "POST", "DELETE"))]
    assert [statuses(authorization, everything) for authorization in bad] == [{401}] * len(bad)
    assert statuses(f"Bearer {issuer.token(scope='email')}", everything) == {403}
    for_users = [each for each in routes if each[1].startswith("/ui/user/")]
    assert statuses(f"Bearer {admin}", for_users) == {403}
    assert not statuses(f"Bearer {admin}", set(routes).difference(for_users)) & {401, 403}

    owner = HttpClient(url, STATELESS, token=admin)
    owner.call("reminders_create", title=SECRET)
    for token in (narrow, issuer.token(), issuer.token(scope="kota:nothing")):
        own = () if token == narrow else for_users  # a JWT is a user, who has a page for their own accounts
        assert statuses(f"Bearer {token}", set(routes).difference(own)) == {403}
        for version in (HANDSHAKE, STATELESS):
            client = HttpClient(url, version, token=token).greet()
            assert [each for each in FORBIDDEN if succeeded(client.request(each[0], **each[1]))] == []
            assert not succeeded(client.request("resources/read", uri="toolkit_x://kota-up/note://shared"))
            seen = json.dumps([client.request(method, **params) for method, params in REVEALING])
            assert [word for word in ("up__facts", "reminders_", "up__greet", "note://", SECRET) if word in seen] == []
    assert HttpClient(url, STATELESS, token=narrow).value("kota_call", name="up__echo", arguments={"n": 1}) == {"n": 1}
    # The table proves something only if each line would otherwise have worked.
    assert [each for each in FORBIDDEN if not succeeded(owner.request(each[0], **each[1]))] == []
    seen = json.dumps([owner.request(method, **params) for method, params in REVEALING])
    assert all(word in seen for word in ("up__facts", "reminders_", "up__greet", "note://", SECRET))

"""A gateway that is pointed at a fake service and signed in, and an MCP client of it."""

import io
import json
import re
from unittest import mock

from support.processes import HttpClient, fetch

QUICK = {"outbound": {"backoff": 0.01}}


def toml(*documents):
    tables = {}
    for document in documents:
        for table, values in document.items():
            tables[table] = tables.get(table, {}) | values
    lines = ['timezone = "Europe/Berlin"']
    for table, values in tables.items():
        lines += [f"[{table}]", *(f"{key} = {json.dumps(value)}" for key, value in values.items() if value is not None)]
    return "\n".join(lines)


def sign_in(gateway, service, name):
    """`kota auth NAME --paste`, with a user who approves."""
    terminal = io.StringIO()
    user = mock.Mock(readline=lambda: service.consent(re.search(r"http\S+", terminal.getvalue())[0]))
    login = next(login for login in gateway.gateway.collect("kota_logins") if login.name == name)
    with mock.patch("sys.stderr", terminal), mock.patch("sys.stdin", user):
        gateway.run(login.sign_in(paste=True))


def start(kota, service, *others, plugins=None, sign=True, **tables):
    """An MCP client over HTTP. It also has the `gateway`, and `post(path, body, headers)` for webhooks."""
    keys, settings = (service.key, *others), toml(QUICK, service.settings(), tables)
    if sign and "client_id" in settings:
        sign_in(first := kota(*keys, settings=settings, plugins=plugins), service, service.key)
        first.close()
    gateway = kota(*keys, settings=settings, plugins=plugins)
    url = gateway.serve()
    client = HttpClient(f"{url}/mcp").greet()
    client.gateway = gateway
    client.post = lambda path, body, headers: fetch(url + path, "POST", body, headers)
    return client


def snapshot(kota, service):
    """The snapshot that a phone's post makes."""
    client = start(kota, service, "context_snapshot", **{"webhooks.sources.ios": {"secret": "phone-secret"}})
    status, _, _ = client.post("/webhooks/ios/context-snapshot", b"{}", {"Authorization": "Bearer phone-secret"})
    assert status == 200
    return client.value("context_snapshot_get_recent")["snapshots"][0]


def webhook_client(kota, service, secret):
    return start(kota, service, "webhooks", **{f"webhooks.sources.{service.key}": {"secret": secret}})


def events(client):
    return [(event["source"], event["event_type"]) for event in client.value("webhooks_get_events")["events"]]

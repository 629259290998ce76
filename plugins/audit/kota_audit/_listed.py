"""Which tools the recorded clients were really shown."""

from collections.abc import Collection
from urllib.parse import parse_qsl, urlencode

from kota_core import Caller, Endpoint, Gateway, KotaError, Tool


def as_query(endpoint: Endpoint) -> str:
    """What `Endpoint.of` makes it from again."""
    options = {"view": endpoint.view, "context": endpoint.context, "server": endpoint.server, "folder": endpoint.folder}
    options |= {"bundles": ",".join(sorted(endpoint.bundles or ())), "without": ",".join(sorted(endpoint.without))}
    return urlencode({key: str(value)[:1000] for key, value in options.items() if value}, errors="replace")


def listed_at(gateway: Gateway, queries: Collection[str]) -> list[Tool]:
    """Where no client is on record, those of the full gateway."""
    found: dict[str, Tool] = {}
    for query in queries or [""]:
        caller = Caller(endpoint=(endpoint := Endpoint.of(dict(parse_qsl(query)))))
        try:
            tools = gateway.tools(caller)
            names = tools if endpoint.server else gateway.gate.list_active_tools(caller)
        except KotaError:  # its view or its preset is gone
            continue
        found |= {name: tools[name] for name in names}
    return list(found.values())

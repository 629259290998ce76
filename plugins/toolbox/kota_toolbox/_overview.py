"""Every configured server at a glance, with what all the gateways on this home know of it."""

from collections.abc import Iterable
from pathlib import Path

from kota_core import JSON, Gateway, printable
from kota_toolbox._config.servers import Config
from kota_toolbox._status import running_gateways
from kota_toolbox._upstream.log import last_failure

BY_RANK = ("running", "starting", "failed", "stopped")


def overview(gateway: Gateway, config_path: Path, config: Config, own_rows: Iterable[JSON]) -> list[JSON]:
    gateways = (each for each in running_gateways(gateway.home) if each["config"] == str(config_path))
    elsewhere = [row for each in gateways for row in each["servers"]]
    rows = []
    for own in own_rows:
        views = [own, *(row for row in elsewhere if (row["name"], row.get("project")) == (own["name"], own["project"]))]
        best = min(views, key=lambda row: BY_RANK.index(row["state"]))
        state, error = best["state"], best["last_error"]
        if state == "stopped" and (error := last_failure(gateway, own["name"], own["project"])):
            state = "failed"
        state = state if gateway.gate.is_server_on(own["name"]) else "disabled"
        counted = next((row for row in views if row["tools"] is not None), own)  # a client may have other variables
        counts = {"tools": counted["tools"], "tokens": counted["tokens"]}
        rows.append({**own, **counts, "state": state, "last_error": error and printable(error)})
    for name in config.disabled_entries:
        unknown = dict.fromkeys(("tools", "tokens", "last_error", "version", "project"))
        rows.append(
            {
                "name": name,
                "toolbox": name.partition("/")[0],
                "open": False,
                "state": "disabled",
                **unknown,
                "locked": True,
            }
        )
    return rows

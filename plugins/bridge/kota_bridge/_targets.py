"""The gateways that a bridge can relay to: one at a given URL, or the shared one."""

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, NoReturn
from urllib.parse import parse_qsl, urlencode, urlsplit

from kota_bridge._build import installed_build
from kota_bridge._shared import FROM_SHELL, Shared, Unreachable
from kota_core import Gateway, KotaError


class Address(NamedTuple):
    url: str
    token: str | None

    def with_query(self, query: Mapping[str, str]) -> str:
        parts = urlsplit(self.url)
        given = {key: value for key, value in query.items() if (key, value) != ("view", "all")}
        return parts._replace(query=urlencode(dict(parse_qsl(parts.query)) | given)).geturl()


def given(gateway: Gateway, url: str) -> Address:
    """A gateway that someone else runs."""
    try:
        parts = urlsplit(url.strip())
        has_address = parts.hostname and parts.port != 0 and " " not in parts.netloc
    except ValueError:  # also from a port that is no number, or too high
        has_address = False
    if not has_address or parts.scheme not in ("http", "https"):
        raise KotaError("--connect: expected a URL, such as http://127.0.0.1:8084/mcp.")
    url = parts._replace(path=parts.path if parts.path.strip("/") else "/mcp").geturl()
    return Address(url, gateway.environ.get("MCP_AUTH_TOKEN", "").strip() or None)


@contextlib.contextmanager
def shared_for_shell(gateway: Gateway) -> Iterator[Address]:
    try:
        joined = _shared(gateway).join(FROM_SHELL, installed_build(gateway))
    except Unreachable as error:
        raise KotaError(f"The gateway {error}") from None
    gateway.secrets.add(joined.token)
    with joined.lifeline:
        yield Address(joined.url, joined.token)


def become_pump(gateway: Gateway, query: dict[str, str]) -> NoReturn:
    """Join the shared gateway, and give up all the memory that finding it took."""
    from kota_bridge import _pump

    shared, build = _shared(gateway), installed_build(gateway)
    if sys.platform != "win32":  # which cannot replace a process
        with contextlib.suppress(Unreachable):  # the pump tries again, and tells the client why it cannot
            lifeline = shared.join(_pump.greeting(query), build).lifeline
            lifeline.set_inheritable(True)
            facts = json.dumps([shared, query, lifeline.fileno()])
            os.execv(sys.executable, [sys.executable, "-P", "-m", _pump.__name__, facts])
    _pump.Pump(shared, query, build).run(None)


def _shared(gateway: Gateway) -> Shared:
    # As the toolbox finds it. That plugin is not loaded for a relay, which must be quick.
    own, named = (
        gateway.home / "workbench-config.json",
        gateway.process.config or gateway.environ.get("WORKBENCH_CONFIG"),
    )
    config = Path(named).expanduser().absolute() if named else own
    name = hashlib.sha256(os.fsencode(config.resolve())).hexdigest()[:12]
    if name in gateway.environ.get("KOTA_ANCESTORS", "").split():
        raise KotaError(f"{config} names KOTA itself as a server. Remove or disable that entry.")
    state, log = gateway.home / "shared" / f"{name}.json", gateway.log_dir / f"shared-{name}.log"
    return Shared(str(gateway.home), str(state), str(log), None if config == own else str(config))

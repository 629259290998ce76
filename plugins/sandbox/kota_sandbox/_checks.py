"""For `kota doctor`: what each program can reach."""

from collections.abc import Iterator
from pathlib import Path

from kota_core import ConfigError, Gateway
from kota_sandbox._policy import LOOPBACK, Policy, address
from kota_sandbox._sandbox import Sandbox


def check_reach(gateway: Gateway) -> Iterator[tuple[str, str, str, str]]:
    sandbox, unconfined = gateway.service(Sandbox), []
    for toolboxes in gateway.collect("kota_toolboxes"):
        failed = {row["name"] for row in toolboxes.status() if row["last_error"]}
        for server in toolboxes.read_config():
            subject = f"server {server.name}"
            try:
                if (policy := sandbox.policy(server)) is None:
                    unconfined += [server.name] * ("command" in server.options)
                    continue
                sandbox.engine()
            except ConfigError as error:
                if server.name not in failed:  # its start has said so
                    problem, _, fix = str(error).partition(". ")
                    yield "error", subject, f"{server.place}.{problem}.", fix
                continue
            yield "ok", subject, _describe(policy), ""
            yield from (("warning", subject, *each) for each in _gaps(policy))
    if unconfined:
        message = f"These can reach all your files and the whole network: {', '.join(unconfined)}."
        yield "note", "sandbox", message, 'Give an entry "sandbox": true to confine it.'


def _describe(policy: Policy) -> str:
    reads = ", ".join(["the system", "its own program", *map(str, policy.read)])
    writes = ", ".join(["its private folders", *map(str, policy.write)])
    reaches = ", ".join(address(*each) for each in policy.network) or "no host"
    return f"is in a sandbox. It reads {reads}; writes {writes}; and reaches {reaches}."


def _gaps(policy: Policy) -> Iterator[tuple[str, str]]:
    for path in policy.write:
        if Path.home().resolve().is_relative_to(path.resolve()):
            yield f"can write to {path}, and so have a program run outside its sandbox.", "Name a narrower folder."
    for host in (host for host, port in policy.network if host in LOOPBACK and port is None):
        yield f"can reach every port of {host}, where another gateway may listen.", f"Name the port, as {host}:5432."

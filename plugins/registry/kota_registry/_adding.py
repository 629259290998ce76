"""The conversation of `kota add --registry`."""

import shlex
import sys
from argparse import Namespace

from kota_core import JSON, Gateway, KotaError, printable
from kota_registry._api import Registry
from kota_registry._entries import entry_for
from kota_registry._inputs import Inputs, ask
from kota_secrets import WritableSecrets


def agreed_entry(gateway: Gateway, arguments: Namespace, name: str) -> JSON:
    listed, _, version = arguments.registry.partition("@")
    server, is_deprecated = gateway.service(Registry).listing(listed, version or "latest")
    inputs = Inputs(name, {key: value.strip() for key, value in [*(arguments.env or ()), *(arguments.header or ())]})
    try:
        entry = entry_for(server, arguments.via, inputs)
    except (LookupError, TypeError, AttributeError) as error:
        raise KotaError(f"The listing of {listed} is malformed ({error}). Add the server by hand.") from None
    if "url" in entry:
        entry["headers"] |= inputs.unused
    lines = [f"{listed} {server.get('version')}" + (", which is deprecated," if is_deprecated else "")]
    lines += [
        f"  is at {entry['url']}" if "url" in entry else f"  runs {shlex.join([entry['command'], *entry['args']])}"
    ]
    lines += [f"  with {key}={value}" for key, value in (entry.get("env") or entry.get("headers") or {}).items()]
    print(printable("\n".join(lines)), file=sys.stderr)
    has_chosen = arguments.sandbox or arguments.read or arguments.write or arguments.network
    if not arguments.yes:
        if not _confirms("Add it?"):
            raise KotaError("Nothing was written. To add it without a question, give --yes.")
        if entry.get("command") in ("npx", "uvx") and not has_chosen and _confirms("Run it in a sandbox?"):
            hosts = ask("Which hosts may it reach? Enter for none:").replace(",", " ").split()
            entry["sandbox"] = {"network": hosts} if hosts else True
    for key, value in inputs.secrets.items():
        gateway.service(WritableSecrets).set(key, value)
    return entry | {"description": printable(str(server.get("description", "")))[:200].replace("${", "$ {")}


def _confirms(question: str) -> bool:
    return ask(f"{question} [y/N]").lower() in ("y", "yes")

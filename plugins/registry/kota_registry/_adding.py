"""The conversation of `kota add --registry`."""

import shlex
import sys
from argparse import Namespace

from kota_core import JSON, Gateway, KotaError, ask_yes_or_no, printable
from kota_registry._api import Registry
from kota_registry._entries import entry_for
from kota_registry._inputs import Inputs, ask
from kota_secrets import WritableSecrets


def agreed_entry(gateway: Gateway, arguments: Namespace, name: str) -> JSON:
    listed, _, version = arguments.registry.partition("@")
    server, is_deprecated = gateway.service(Registry).listing(listed, version or "latest")
    given = {key: value.strip() for key, value in [*(arguments.env or ()), *(arguments.header or ())]}
    inputs = Inputs(name, given, arguments.merged)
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
    merged = arguments.merged(entry)
    for key, value in (merged.get("env") or merged.get("headers") or {}).items():
        # The value of one that is kept may be a secret in plain text.
        lines += [f"  with {key} as before" if key in inputs.kept_names else f"  with {key}={value}"]
    print(printable("\n".join(lines)), file=sys.stderr)
    has_chosen = "sandbox" in merged
    if not arguments.yes:
        if not ask_yes_or_no("Add it?"):
            raise KotaError("Nothing was written. To add it without a question, give --yes.")
        if entry.get("command") in ("npx", "uvx") and not has_chosen and ask_yes_or_no("Run it in a sandbox?"):
            hosts = ask("Which hosts may it reach? Enter for none:").replace(",", " ").split()
            entry["sandbox"] = {"network": hosts} if hosts else True
    for key, value in inputs.secrets.items():
        gateway.service(WritableSecrets).set(key, value)
    return entry | {"description": printable(str(server.get("description", "")))[:200].replace("${", "$ {")}

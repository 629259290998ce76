"""Noticing that a secret which `.env` names has been replaced, while bundles still hold its old value."""

from kota_core import Bundle, KotaError
from kota_secrets._vault import Vault


async def note_replaced(bundle: Bundle, vault: Vault) -> None:
    """A resident gateway then makes way for a new one, so that restarting a client is enough."""
    process = bundle.gateway.process
    for variable, name in bundle.gateway.environ.secret_names.items() if process.is_resident else ():
        if name in vault.handed_out and await bundle.run(_differs, vault, name):
            process.old_settings = {variable: False} | process.old_settings
            process.changed()


def _differs(vault: Vault, name: str) -> bool:
    old = vault.handed_out[name]
    try:
        return vault.places().get(name) != "command" and vault.get(name) != old
    except KotaError:
        return True

"""What only the owner at this machine can ask for, since it runs programs. Each public method is an action."""

import asyncio
import contextlib
import hashlib
import re
import secrets
import time
from typing import Any

from attrs import Factory, define

from kota_console._masking import handover, masked, unmasked
from kota_core import JSON, ConfigError, Gateway, KotaError, SecretStore, encode_json
from kota_toolbox import Toolboxes, split_command_line

# These are recorded with their `name` alone, since the rest may be secret.
MANAGING_CHANGES = (
    *("add_server", "add_listed", "save_server", "remove_server", "restart_server"),
    *("lock_server", "update_server", "roll_back", "set_secret", "remove_secret"),
)
_MOST_LISTED = 50
_UPDATES_SECONDS = 3600
_SECRET = "${secret:"
_PLUGINS = {"kota_server_editors": "clients", "kota_server_listings": "registry", "kota_server_versions": "lock"}


@define
class Updates:
    """What lasts from one request to the next."""

    found: tuple[float, list[JSON]] | None = None
    """When the registries were last asked, and what they said."""
    previews: dict[str, tuple[str, Any]] = Factory(dict)
    """By server: a mark, and the update that was shown with it."""


class Managing:
    def __init__(self, gateway: Gateway, updates: Updates) -> None:
        self._gateway = gateway
        self._toolboxes = gateway.service(Toolboxes)
        self._updates = updates

    async def add_server(self, name: str, target: str, values: dict, to_clients: bool) -> JSON:  # type: ignore[type-arg]
        """`target` is a URL with `values` as its headers, or a command line with them as its variables."""
        if not (target := target.strip()) or not all(isinstance(each, str) for each in values.values()):
            raise KotaError("Give a command, such as npx -y PACKAGE, or a URL.")
        if re.match(r"\w+://", target):
            entry: JSON = {"url": target, "headers": values}
        else:
            entry = split_command_line({"command": target, "env": values})
        return await self._add(name, {key: value for key, value in entry.items() if value}, to_clients)

    async def find_listed(self, words: str) -> JSON:
        found = await asyncio.to_thread(self._part("kota_server_listings").search, words, _MOST_LISTED + 1)
        return {"servers": found[:_MOST_LISTED], "more": len(found) > _MOST_LISTED}

    async def listed_form(self, listed: str, version: str, name: str) -> JSON:
        return dict(await asyncio.to_thread(self._part("kota_server_listings").form, listed, version, name, {}))

    async def add_listed(self, listed: str, version: str, name: str, values: dict, to_clients: bool) -> JSON:  # type: ignore[type-arg]
        await asyncio.to_thread(self._part("kota_server_editors").check_is_free, name)  # before its secrets are stored
        given = {key: str(value).strip() for key, value in values.items() if str(value).strip()}
        listings = self._part("kota_server_listings")
        form = await asyncio.to_thread(listings.form, listed, version, name, given, is_final=True)
        return await self._add(name, form["entry"], to_clients)

    async def server_entry(self, name: str) -> JSON:
        entry = await asyncio.to_thread(self._part("kota_server_editors").entry, name)
        return {"entry": masked(self._gateway, entry), "seen": _digest(entry)}

    async def preview_entry(self, name: str, entry: dict) -> JSON:  # type: ignore[type-arg]
        """What the owner must agree to before it is saved, if anything."""
        earlier = await asyncio.to_thread(self._part("kota_server_editors").entry, name)
        warning = handover(unmasked(self._gateway, entry, earlier), earlier)
        return {"warning": warning and self._gateway.secrets.redact(warning)}

    async def save_server(self, name: str, entry: dict, seen: str) -> JSON:  # type: ignore[type-arg]
        editor = self._part("kota_server_editors")
        if _digest(earlier := await asyncio.to_thread(editor.entry, name)) != seen:
            raise KotaError(f"{name} was edited meanwhile, so nothing was saved. Copy your text, and reload the page.")
        notes = await asyncio.to_thread(editor.replace, name, earlier, unmasked(self._gateway, entry, earlier))
        return await self._applied(f"{name} is saved.", notes, starting=name)

    async def remove_server(self, name: str) -> JSON:
        notes = await asyncio.to_thread(self._part("kota_server_editors").remove, name)
        return await self._applied(f"{name} is removed.", notes)

    async def restart_server(self, name: str) -> JSON:
        if self._toolboxes.config_of(name) is None or not self._gateway.gate.is_server_on(name):
            raise KotaError(f"{name[:200]} is switched off, or is gone.")
        if errors := (await self._toolboxes.restart(name))["errors"]:
            raise KotaError("\n".join(errors))
        return {"message": f"{name} has started anew."}

    async def updates(self, fresh: bool) -> JSON:
        if not self._gateway.collect("kota_server_versions"):
            return {"updates": [], "unlocked": []}
        versions, found = self._part("kota_server_versions"), self._updates.found
        if fresh or not found or time.monotonic() - found[0] > _UPDATES_SECONDS:
            found = self._updates.found = time.monotonic(), await versions.outdated()
        in_use = {(row["name"], row["version"]) for row in self._toolboxes.status()}
        updates = [each for each in found[1] if (each["name"], each["current"]) in in_use]
        return {"updates": updates, "unlocked": versions.unlocked()}

    async def lock_server(self, name: str) -> JSON:
        row, *_ = await self._part("kota_server_versions").lock([name], vouched=True)
        if row["outcome"] in ("left", "failed"):
            raise KotaError(" ".join(row["notes"]))
        return await self._moved(f"{name} is locked at {row['version']}.", row["notes"])

    async def preview_update(self, name: str) -> JSON:
        preview = await self._part("kota_server_versions").preview(name)
        self._updates.previews[name] = (mark := secrets.token_hex(8)), preview
        return {**preview.as_json(), "mark": mark}

    async def update_server(self, name: str, mark: str) -> JSON:
        shown, preview = self._updates.previews.get(name, ("", None))
        if preview is None or shown != mark:
            raise KotaError(f"That is no longer the update of {name}, so nothing was switched. Look again.")
        notes = await self._part("kota_server_versions").switch(preview, vouched=True)
        self._updates.previews.pop(name, None)
        return await self._moved(f"{name} is now {preview.new.version}.", notes)

    async def roll_back(self, name: str) -> JSON:
        done = await self._part("kota_server_versions").rollback(name, vouched=True)
        return await self._moved(f"{name} is back at {done['version']}.", done["notes"])

    async def secrets(self) -> JSON:
        places, users = await asyncio.to_thread(self._store().places), dict[str, list[str]]()
        with contextlib.suppress(ConfigError):
            for server in self._toolboxes.read_config():
                for reference in (each for each in server.references if each.startswith(_SECRET)):
                    users.setdefault(reference[len(_SECRET) : -1], []).append(server.name)
        rows = [{"name": n, "place": places.get(n), "servers": users.get(n, [])} for n in sorted(places | users)]
        return {"secrets": rows}

    async def set_secret(self, name: str, value: str) -> JSON:
        await asyncio.to_thread(self._store().set, name, value)
        return {"message": f"{name} is stored. A server reads it when it starts."}

    async def remove_secret(self, name: str) -> JSON:
        await asyncio.to_thread(self._store().remove, name)
        return {"message": f"{name} is removed."}

    async def _add(self, name: str, entry: JSON, to_clients: bool) -> JSON:
        notes = await asyncio.to_thread(self._part("kota_server_editors").add, name, entry, to_clients=to_clients)
        return await self._applied(f"{name} is added.", notes, starting=name)

    async def _moved(self, done: str, notes: list[str]) -> JSON:
        self._updates.found = None
        return await self._applied(done, notes)

    async def _applied(self, done: str, notes: list[str], starting: str | None = None) -> JSON:
        """A server is started once, so that the page has its tools, or says what is wrong."""
        await self._gateway.apply_edits()
        if starting and self._toolboxes.config_of(starting) and self._gateway.gate.is_server_on(starting):
            await self._toolboxes.refresh([starting])
        return {"message": self._gateway.secrets.redact(" ".join([done, *notes]))}

    def _part(self, hook: str) -> Any:
        for make in self._gateway.collect(hook):
            return make(self._gateway)
        raise KotaError(f"That needs a plugin. Run: kota plugins add {_PLUGINS[hook]}")

    def _store(self) -> Any:
        if not hasattr(store := self._gateway.find_service(SecretStore), "places"):
            raise KotaError("That needs a plugin. Run: kota plugins add secrets")
        return store


def _digest(entry: JSON) -> str:
    return hashlib.sha256(encode_json(entry)).hexdigest()

"""Switching servers, toolboxes, bundles and tools by name. The command, the tool and the console all come here."""

from collections.abc import Awaitable, Iterable
from typing import Any, Literal, NamedTuple

from kota_core import JSON, Call, Caller, Gateway, KotaError, NamePatterns, Tool, did_you_mean
from kota_toolkit._consent import Consent
from kota_toolkit._context import Context
from kota_toolkit._tool_lists import edit_tools

_KINDS = ("server", "toolbox", "bundle", "tool")
_DISCOVER_SECONDS = 20
_MOST_NAMES, _LONGEST_NAME = 200, 200
_OWNER = Caller()


class _Target(NamedTuple):
    kind: Literal["server", "toolbox", "bundle", "tool"]
    name: str

    @property
    def key(self) -> str:
        return "disabled_servers" if self.kind == "toolbox" else f"disabled_{self.kind}s"


class Switches:
    """Get it with `gateway.service(Switches)`, once the gateway has started."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def servers(self, caller: Caller = _OWNER) -> list[JSON]:
        """What `kota list` shows. A scoped caller gets only the servers in its scope, and no errors."""
        rows: list[JSON] = [row for toolboxes in self._toolboxes() for row in toolboxes.overview()]
        if caller.permits is None:
            return rows
        own = {tool.source for tool in self._tools(caller) if tool.original_name is not None}
        return [{**row, "last_error": None} for row in rows if row["name"] in own]

    async def context(self, caller: Caller = _OWNER) -> JSON:
        """The stored context, less the servers and tools that the caller may not know of."""
        context = await Context(self._gateway).get()
        return self.as_seen_by(caller, context)

    def as_seen_by(self, caller: Caller, context: JSON) -> JSON:
        """The same, for the outcome of a change."""
        if caller.permits is None:
            return context
        known = {
            each for tool in self._tools(caller) for each in (tool.name, tool.source, tool.source.partition("/")[0])
        }
        lists = ("disabled_servers", "disabled_tools")
        return context | {key: [name for name in context[key] if name in known] for key in lists if key in context}

    async def turn(
        self, names: Iterable[str], *, on: bool, caller: Caller = _OWNER, unlock: bool = False, call: Call | None = None
    ) -> JSON:
        """Switch all of these, or raise `KotaError` and switch none.

        `unlock` also enables a server whose entry says `"disabled": true`. That is for the owner's shell alone.
        With the `call` of a model, the user is asked before anything that they have disabled is switched on.
        """
        if len(names := list(names)) > _MOST_NAMES or any(len(name) > _LONGEST_NAME for name in names):
            raise KotaError(f"Give at most {_MOST_NAMES} names, of up to {_LONGEST_NAME} characters each.")
        stored = await self.context(caller)
        given = NamePatterns(map(str.strip, names))
        targets = [await self._find(name, caller, stored if on else {}) for name in given.named]
        spared = [await self._find(name, caller, {}) for name in given.excepted]
        if spared and (not targets or any(each.kind != "tool" for each in (*targets, *spared))):
            raise KotaError("A name with ! is an exception from a glob of tools, as in 'git__*' '!git__status'.")
        servers = self.servers()
        locked = [row["name"] for row in servers if row.get("locked") and any(_covers(each, row) for each in targets)]
        if on:
            self._check_locks(targets, [] if unlock else locked)

        def change(context: Context) -> Awaitable[JSON]:
            return context.switch(lambda lists: self._edit(lists, targets, spared, servers, on))

        wish, consent = f"Enable {', '.join(names)}?", self._gateway.service(Consent)
        outcome = await (consent.change(call, wish, change) if call else change(Context(self._gateway)))
        for toolboxes in self._toolboxes() if on else ():
            for name in locked:
                toolboxes.enable_entry(name)
        notes = [note for target in targets if on and (note := self._why_still_off(target))]
        changed = [target._asdict() for target in targets]
        message = " ".join(
            [f"The {kind} {name} is {'enabled' if on else 'disabled'}." for kind, name in targets] + notes
        )
        return self.as_seen_by(caller, outcome) | {"changed": changed, "message": message}

    def _toolboxes(self) -> list[Any]:
        return self._gateway.collect("kota_toolboxes")

    def _tools(self, caller: Caller) -> list[Tool]:
        return [tool for tool in self._gateway.catalog.values() if self._gateway.gate.is_in_scope(tool, caller)]

    async def _find(self, word: str, caller: Caller, stored: JSON) -> _Target:
        kind, _, name = word.partition(":")
        kinds, name = ((kind,), name) if kind in _KINDS else (_KINDS, word)
        if not (found := self._matches(name, kinds, caller, stored)) and "tool" in kinds and "_" in name:
            await self._gateway.discover(_DISCOVER_SECONDS)  # it may be a tool of a server that was never listed
            found = self._matches(name, kinds, caller, stored)
        if len(found) > 1:
            raise KotaError(
                f"{word} could be {' or '.join(f'{kind}:{name}' for kind, name in found)}. Write one of those."
            )
        if not found:
            known = [*(row["name"] for row in self.servers(caller)), *self._gateway.bundles.installed]
            hint = did_you_mean(name, [*known, *(tool.name for tool in self._tools(caller))])
            raise KotaError(f"No server, toolbox, bundle or tool is named {word}.{hint or ' See `kota list`.'}")
        return found[0]

    def _matches(self, name: str, kinds: Iterable[str], caller: Caller, stored: JSON) -> list[_Target]:
        rows, tools = self.servers(caller), self._tools(caller)
        found = [_Target("server", name) for row in rows if row["name"] == name]
        found = found or [_Target("toolbox", name) for row in rows if row["toolbox"] == name][:1]
        found = found or [_Target("server", row["name"]) for row in rows if row["name"].endswith(f"/{name}")]
        found += [_Target("bundle", name)] * (name in self._gateway.bundles.installed)
        exact = [_Target("tool", tool.name) for tool in tools if name in (tool.name, *tool.aliases)]
        found += exact[:1] or [_Target("tool", name)] * NamePatterns([name]).matches(tool.name for tool in tools)
        # What is gone from the config can still be taken off the list.
        leftovers = (_Target(kind, name) for kind in ("server", "bundle", "tool"))
        found = found or [each for each in leftovers if name in stored.get(each.key, ())]
        return [each for each in found if each.kind in kinds]

    def _check_locks(self, targets: list[_Target], locked_servers: list[str]) -> None:
        for name in locked_servers:
            raise KotaError(
                f"{name} is disabled in the toolbox config. Only `kota enable {name}` in a shell undoes that."
            )
        for bundle in self._gateway.bundles.describe()["bundles"]:
            if bundle.get("locked") and _Target("bundle", bundle["key"]) in targets:
                raise KotaError(f"{bundle['key']} is in locked_bundles in kota.toml, so it stays off.")

    def _edit(self, lists: JSON, targets: list[_Target], spared: list[_Target], servers: list[JSON], on: bool) -> None:
        if tools := [target.name for target in targets if target.kind == "tool"]:
            chosen = NamePatterns([*tools, *(f"!{each.name}" for each in spared)])
            lists["disabled_tools"] = edit_tools(lists["disabled_tools"], chosen, self._gateway.catalog.values(), on=on)
        for target in (each for each in targets if each.kind != "tool"):
            names = lists[target.key]
            if not on:
                names.append(target.name)
            elif target.kind == "bundle":
                lists[target.key] = [name for name in names if name.strip().lower() != target.name]
            else:
                lists[target.key] = [each for name in names for each in _less_servers(name, target, servers)]

    def _why_still_off(self, target: _Target) -> str | None:
        is_server_off = target.kind == "server" and not self._gateway.gate.is_server_on(target.name)
        if is_server_off and any(row["name"] == target.name for row in self.servers()):
            return "It is still off, since another name in context.json nearly spells it. See `kota context`."
        tool = self._gateway.catalog.get(target.name) if target.kind == "tool" else None
        if tool is None or self._gateway.gate.permits(tool) or tool.folders:
            return None
        if tool.original_name is not None and not self._gateway.gate.is_server_on(tool.source):
            return f"Its server, {tool.source}, is still disabled."
        return "It is still blocked, by the blocklist, by a mistyped name in context.json, or until it is approved."


def _covers(target: _Target, server: JSON) -> bool:
    return target.key == "disabled_servers" and target.name in (server["name"], server["toolbox"])


def _less_servers(stored: str, enabled: _Target, servers: list[JSON]) -> list[str]:
    """A toolbox that has this server gives way to its other servers."""
    covered = [row for row in servers if _covers(_Target("server", stored), row)]
    others = [row["name"] for row in covered if not _covers(enabled, row)]
    return [] if stored == enabled.name else others if len(others) < len(covered) else [stored]

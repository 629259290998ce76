"""What the page can ask for. Each public method is an action, and takes exactly the JSON types that it names."""

from datetime import UTC, datetime, timedelta
from typing import Any

from kota_audit import History
from kota_core import JSON, Bundle, Caller, KotaError, NamePatterns, ProtocolError, Tool, estimate_tokens
from kota_pinning import Approvals
from kota_toolbox import Toolboxes
from kota_toolkit import Context, Switches

CHANGES = ("switch", "save_preset", "use_preset", "delete_preset", "approve")
_LOG_LINES, _RECORDS, _CHART_STEPS = 300, 200, 24
_DISCOVER_SECONDS = 20
_MOST_HOURS = 24 * 366


class Actions:
    def __init__(self, bundle: Bundle, caller: Caller) -> None:
        self._run = bundle.run
        self._gateway = bundle.gateway
        self._history = bundle.gateway.service(History)
        self._caller = caller

    async def overview(self) -> JSON:
        gateway, context = self._gateway, await Context(self._gateway).get()
        off = NamePatterns(context.get("disabled_tools", ()))
        bundles = [
            {**each, "kind": gateway.bundles.installed[each["key"]].kind}
            for each in gateway.bundles.describe()["bundles"]
        ]
        return {
            "servers": gateway.service(Switches).servers(),
            "bundles": [each for each in bundles if each["kind"] in ("bundle", "service")],
            "tools": [self._tool_row(tool, is_off=off.matches(tool.full_names)) for tool in gateway.catalog.values()],
            "presets": context.get("presets", []),
            "problem": context.get("error"),
        }

    async def discover(self) -> JSON:
        return {"pending": await self._gateway.discover(_DISCOVER_SECONDS)}

    async def logs(self, server: str) -> JSON:
        return {"lines": await self._run(self._gateway.service(Toolboxes).log_lines, server, _LOG_LINES)}

    async def switch(self, name: str, on: bool) -> JSON:
        return await self._gateway.service(Switches).turn([name], on=on, caller=self._caller)

    async def save_preset(self, name: str) -> JSON:
        return await Context(self._gateway).save_preset(name)

    async def use_preset(self, name: str) -> JSON:
        return await Context(self._gateway).use_preset(name)

    async def delete_preset(self, name: str) -> JSON:
        return await Context(self._gateway).delete_preset(name)

    async def tool(self, name: str) -> JSON:
        if (tool := self._gateway.catalog.get(name)) is None:
            raise KotaError(f"There is no tool named {name[:200]}.")
        return {"definition": tool.definition, "readOnly": tool.read_only}

    async def call(self, name: str, arguments: dict) -> JSON:  # type: ignore[type-arg]
        try:
            result = await self._gateway.call(name, arguments, caller=self._caller)
        except ProtocolError as error:
            result = {"isError": True, "content": [{"type": "text", "text": error.message}]}
        tokens = estimate_tokens(result.get("content", result))
        return {"result": self._gateway.secrets.redact_json(result), "tokens": tokens}

    async def history(self, hours: int, filters: dict) -> JSON:  # type: ignore[type-arg]
        globs = {
            key: f"*{filters[key]}*" for key in ("name", "source", "client", "caller", "outcome") if filters.get(key)
        }
        records = await self._run(self._history.latest, _RECORDS, _hours_ago(hours), globs)
        return {"records": records[::-1], "recordsOwner": self._history.records_owner}

    async def record(self, id: int) -> JSON:
        if (record := await self._run(self._history.one, id)) is None:
            raise KotaError("That record has expired.")
        return record

    async def usage(self, hours: int) -> JSON:
        totals: JSON = await self._run(self._history.totals, _hours_ago(hours), {})
        return totals | {"timeline": await self._run(self._history.timeline, _hours_ago(hours), _CHART_STEPS)}

    async def held_back(self) -> JSON:
        return {"changes": await self._run(self._gateway.service(Approvals).held_back)}

    async def approve(self, name: str, digest: str) -> JSON:
        await self._run(self._gateway.service(Approvals).approve, {name: digest})
        return {"message": f"{name} is approved."}

    def _tool_row(self, tool: Tool, *, is_off: bool) -> dict[str, Any]:
        return {
            "name": tool.name,
            "source": tool.source,
            "kind": "bundle" if tool.original_name is None else "server",
            "summary": str(tool.definition.get("description") or "").strip().partition("\n")[0][:160],
            "tokens": tool.tokens,
            "listed": tool.listed,
            "on": not is_off,
            "usable": self._gateway.gate.permits(tool),
        }


def _hours_ago(hours: int) -> datetime:
    return datetime.now(UTC) - timedelta(hours=min(max(hours, 1), _MOST_HOURS))

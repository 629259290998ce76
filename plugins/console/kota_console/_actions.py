"""What the page can ask of switches, presets and tools. Each public method is an action, and takes exactly the JSON
types that it names."""

from collections.abc import Iterable

from attrs import asdict

from kota_console._rights import Rights
from kota_core import JSON, Bundle, Caller, FilterContext, KotaError, NamePatterns, ProtocolError, Tool, estimate_tokens
from kota_pinning import Approvals
from kota_toolbox import Toolboxes
from kota_toolkit import Context, Switches

CHANGES = ("switch", "save_preset", "use_preset", "delete_preset", "approve")
_LOG_LINES = 300
_DISCOVER_SECONDS = 20
_SWITCHED = ("bundles", "servers", "tools")


class Actions:
    def __init__(self, bundle: Bundle, caller: Caller, rights: Rights) -> None:
        self._key = bundle.key
        self._run = bundle.run
        self._gateway = bundle.gateway
        self._caller = caller
        self._rights = rights

    async def overview(self) -> JSON:
        await self._follow_other_sessions()
        gateway, context = self._gateway, await Context(self._gateway).get()
        off = NamePatterns(context.get("disabled_tools", ()))
        return {
            "servers": gateway.service(Switches).servers(),
            "bundles": self._bundle_rows(),
            "tools": [self._tool_row(tool, is_off=off.matches(tool.full_names)) for tool in gateway.catalog.values()],
            "presets": [self._preset_row(name, context) for name in context.get("presets", [])],
            "off": _off_in(context),
            "problem": context.get("error"),
            **asdict(self._rights),
        }

    async def discover(self) -> JSON:
        return {"pending": await self._gateway.discover(_DISCOVER_SECONDS)}

    async def left_out(self, server: str) -> JSON:
        """The tools that its entry keeps out of the catalog."""
        held_back = self._gateway.service(Toolboxes).held_back(server)
        return {"tools": [each for each in held_back if each["tool"] not in self._gateway.catalog]}

    async def logs(self, server: str) -> JSON:
        return {"lines": await self._run(self._gateway.service(Toolboxes).log_lines, server, _LOG_LINES)}

    async def switch(self, name: str, on: bool) -> JSON:
        if not on:
            self._spare_console([name.strip().removeprefix("bundle:")])
        return await self._gateway.service(Switches).turn([name], on=on, caller=self._caller)

    async def save_preset(self, name: str, replace: bool) -> JSON:
        if not replace and name in (await Context(self._gateway).get()).get("presets", ()):
            raise KotaError(f"There is a preset named {name} already.")
        return await Context(self._gateway).save_preset(name)

    async def use_preset(self, name: str) -> JSON:
        self._spare_console(each for lists in self._lists_of(name) for each in lists.get("disabled_bundles") or ())
        return await Context(self._gateway).use_preset(name)

    async def delete_preset(self, name: str) -> JSON:
        return await Context(self._gateway).delete_preset(name)

    async def tool(self, name: str) -> JSON:
        await self._follow_other_sessions()
        if (decision := await self._gateway.gate.explain(name, FilterContext(caller=self._caller))) is None:
            raise KotaError(f"There is no tool named {name[:200]}.")
        reasons = [{key: getattr(each, key) for key in ("source", "name", "then", "says")} for each in decision.reasons]
        facts: JSON = {"verdict": decision.verdict, "reasons": reasons}
        if tool := self._gateway.catalog.get(name):
            facts |= {"definition": tool.definition, "readOnly": tool.read_only, "source": tool.source}
            facts["kind"] = _kind_of(tool)
        return facts

    async def call(self, name: str, arguments: dict) -> JSON:  # type: ignore[type-arg]
        try:
            result = await self._gateway.call(name, arguments, caller=self._caller)
        except ProtocolError as error:
            result = {"isError": True, "content": [{"type": "text", "text": error.message}]}
        tokens = estimate_tokens(result.get("content", result))
        return {"result": self._gateway.secrets.redact_json(result), "tokens": tokens}

    async def held_back(self) -> JSON:
        await self._follow_other_sessions()
        return {"changes": await self._run(self._gateway.service(Approvals).held_back)}

    async def approve(self, name: str, digest: str) -> JSON:
        if self._rights.why_not_approve:
            raise KotaError(self._rights.why_not_approve)
        await self._follow_other_sessions()
        await self._run(self._gateway.service(Approvals).approve, {name: digest})
        return {"message": f"{name} is approved."}

    async def _follow_other_sessions(self) -> None:
        toolboxes = self._gateway.service(Toolboxes)
        if self._gateway.process.is_resident:
            toolboxes.rest_outdated()
            toolboxes.borrow_listings()
        else:  # these listings are its clients' too, and only a pin keeps another session's changes from them
            toolboxes.borrow_listings(await self._run(self._gateway.service(Approvals).pinned))

    def _with_needs(self, key: str) -> set[str]:
        installed, found, due = self._gateway.bundles.installed, set(), [key]
        while due:
            found.add(each := due.pop())
            due += [need for need in installed[each].needs if need in installed and need not in found]
        return found

    def _spare_console(self, keys: Iterable[str]) -> None:
        for key in sorted(self._with_needs(self._key).intersection(each.strip().lower() for each in keys)):
            raise KotaError(f"The console needs {key}, and would end with it. In a shell: kota disable bundle:{key}")

    def _bundle_rows(self) -> list[JSON]:
        installed, described = self._gateway.bundles.installed, self._gateway.bundles.describe()["bundles"]
        needs = {each["key"]: self._with_needs(each["key"]) - {each["key"]} for each in described if each["enabled"]}
        own = self._with_needs(self._key)
        return [
            each | {"needed_by": [key for key in needs if each["key"] in needs[key]], "is_needed": each["key"] in own}
            for each in described
            if installed[each["key"]].kind in ("bundle", "service")
        ]

    def _lists_of(self, preset: str) -> list[JSON]:
        """The user's own, and those that projects add."""
        own = (self._gateway.bundles.context or {}).get("presets") or {}
        return [
            each[preset]
            for each in (own, *(read() for read in self._gateway.collect("kota_presets")))
            if preset in each
        ]

    def _preset_row(self, name: str, context: JSON) -> JSON:
        off = sorted({each for lists in self._lists_of(name) for each in _off_in(lists)})
        return {"name": name, "off": off, "in_use": off == _off_in(context)}

    def _tool_row(self, tool: Tool, *, is_off: bool) -> JSON:
        is_usable = self._gateway.gate.permits(tool)
        reasons = () if is_usable else self._gateway.gate.decide(tool, FilterContext()).reasons
        return {
            "name": tool.name,
            "source": tool.source,
            "kind": _kind_of(tool),
            "summary": str(tool.definition.get("description") or "").strip().partition("\n")[0][:160],
            "tokens": tool.tokens,
            "listed": tool.listed,
            "on": not is_off,
            "usable": is_usable,
            "why": reasons[0].says if reasons else None,
        }


def _kind_of(tool: Tool) -> str:
    return "bundle" if tool.original_name is None else "server"


def _off_in(lists: JSON) -> list[str]:
    return sorted({f"{kind[:-1]} {name}" for kind in _SWITCHED for name in lists.get(f"disabled_{kind}") or ()})

"""`kota replay`."""

import contextlib
import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from attrs import evolve

from kota_audit._cases import Case, Cases, from_file, from_history, patterns_of
from kota_audit._comparing import comparable, difference
from kota_audit._history import History
from kota_audit._masks import Masks
from kota_core import (
    JSON,
    Caller,
    Endpoint,
    Gateway,
    KotaError,
    ProtocolError,
    Tool,
    encode_json,
    print_json,
    printable,
    wire,
)

_MOST_CHARACTERS = 16 << 20


async def run(gateway: Gateway, arguments: Namespace) -> int:
    words, target = arguments.calls, arguments.save and arguments.save.absolute()
    is_recorded = all(each.lstrip("#").isdecimal() for each in words)
    if not is_recorded and len(words) > 1:
        raise KotaError("Give the ids of records, or one file.")
    if target and target.exists() and (is_recorded or target.resolve() != Path(words[0]).resolve()):
        raise KotaError(
            f"{target} exists already. Name another file, or renew it: kota replay {target} --save {target}"
        )
    ids = [int(each.lstrip("#")) for each in words if is_recorded]
    cases = from_history(gateway.service(History), ids) if ids else from_file(Path(words[0]))
    cases.ignore += arguments.ignore
    cases.ignore_text += [each.pattern for each in patterns_of(arguments.ignore_text)]
    with contextlib.redirect_stdout(sys.stderr), contextlib.chdir(cases.folder):
        async with gateway:
            replayer = _Replayer(gateway, cases)
            await replayer.prepare()
            if target and is_recorded:  # so that a masked argument can be filled in there
                _without_cut_results(cases).save(target)
            replayer.check(may_write=arguments.yes)
            reports = [await replayer.again(case, renews=bool(target) and not is_recorded) for case in cases.calls]
    if target:
        cases.save(target)
    differing = sum(not each["same"] for each in reports)
    print_json({"calls": reports, "same": not differing}) if arguments.json else _print(reports, differing, target)
    return int(bool(differing) and (is_recorded or not target))


def _without_cut_results(cases: Cases) -> Cases:
    return evolve(
        cases, calls=[evolve(each, result=None) if isinstance(each.result, str) else each for each in cases.calls]
    )


def _print(reports: list[JSON], differing: int, target: Path | None) -> None:
    for each in reports:
        compared = "" if each["compared"] == "result" else f" (only its {each['compared']} was kept)"
        head = f"{'same   ' if each['same'] else 'DIFFERS'} {each['call']} {each['tool']}{compared}"
        print(printable("\n".join([head, *(f"    {line}" for line in each["difference"])])))
    hint = " To skip what varies, give --ignore FIELD or --ignore-text REGEX." * bool(differing)
    print(f"{differing} of {len(reports)} differ.{hint}" + (f" Saved in {target}." if target else ""))


class _Replayer:
    def __init__(self, gateway: Gateway, cases: Cases) -> None:
        self._gateway = gateway
        self._cases = cases
        self._masks = Masks(gateway)

    async def prepare(self) -> None:
        await self._masks.ready()
        if self._masks.withheld:
            raise KotaError(f"Nothing was run. Results could not be compared {self._masks.withheld}")
        for toolboxes in self._gateway.collect("kota_toolboxes"):
            known = [self._gateway.catalog.get(case.tool) for case in self._cases.calls]
            if all(known):  # whose definitions may have changed since they were cached
                if servers := {each.source for each in known if each and each.original_name is not None}:
                    await toolboxes.refresh(servers)
            else:
                await toolboxes.refresh()

    def check(self, *, may_write: bool) -> None:
        for case in self._cases.calls:
            # In a file, the user has had the chance to fill in a part of a text.
            mask = "***" if case.is_recorded else '"***"'
            if masked := [name for name, value in case.arguments.items() if mask in json.dumps(value)]:
                fix = (
                    "Save the call with --save, and leave that out of the file: give it in the server's toolOverrides."
                )
                raise KotaError(f"Nothing was run: {case.label} has {', '.join(masked)} masked as a secret. {fix}")
        tools = filter(None, (self._gateway.catalog.get(case.tool) for case in self._cases.calls))
        if (writing := sorted({tool.name for tool in tools if not tool.read_only})) and not may_write:
            raise KotaError(f"Nothing was run: {', '.join(writing)} may change something. To go on, add --yes.")

    async def again(self, case: Case, *, renews: bool) -> JSON:
        result = await self._call(case)
        outcome, whole = wire.outcome_of(result), self._masks.whole(result, _MOST_CHARACTERS)
        lines, compared = [], "outcome"
        if isinstance(case.result, dict):
            lines, compared = difference(self._comparable(case, case.result), self._comparable(case, whole)), "result"
        elif isinstance(case.result, str):
            kept = (case.result, self._masks.value(result))
            lines, compared = difference(*(self._comparable(case, each.split("\\n")) for each in kept)), "beginning"
        if outcome != case.outcome and not lines:
            lines = difference({"outcome": case.outcome}, {"outcome": outcome, "result": whole})
        if renews or (not isinstance(case.result, dict) and not lines and case.is_recorded):
            case.outcome, case.result = outcome, self._comparable(case, whole)
        elif isinstance(case.result, str):
            case.result = None
        return {"call": case.label, "tool": case.tool, "same": not lines, "compared": compared, "difference": lines}

    def _comparable(self, case: Case, result: Any) -> Any:
        fields, texts = self._cases.ignore + case.ignore, self._cases.ignore_text + case.ignore_text
        return comparable(result, fields, patterns_of(texts))

    async def _call(self, case: Case) -> JSON:
        tool = self._gateway.catalog.get(case.tool)
        # Served alone, a server's result is neither shortened nor rewritten.
        server = tool.source if tool and tool.original_name else None
        params = {"name": tool.own_name if tool and server else case.tool, "arguments": _as_given(case.arguments, tool)}
        caller = Caller(endpoint=Endpoint(server=server, folder=self._cases.folder))
        try:
            return await self._gateway.request("tools/call", params, caller=caller, client="kota replay")
        except ProtocolError as error:
            return wire.error_result(error.message)


def _as_given(arguments: JSON, tool: Tool | None) -> JSON:
    """The history opens a text that holds JSON, to mask what is in it."""
    fields = (tool.definition.get("inputSchema", {}).get("properties") or {}) if tool else {}
    texts = {name for name, field in fields.items() if isinstance(field, dict) and field.get("type") == "string"}
    return {
        name: encode_json(value).decode() if name in texts and isinstance(value, dict | list) else value
        for name, value in arguments.items()
    }

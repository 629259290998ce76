"""`kota why`."""

import contextlib
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable

from attrs import evolve

from kota_core import (
    Caller,
    Command,
    Decision,
    FilterContext,
    Gateway,
    Hook,
    KotaError,
    Session,
    acting_as,
    did_you_mean,
    print_json,
    print_table,
    printable,
)
from kota_core.transport import add_endpoint_flags
from kota_toolkit._assignments import arguments_of
from kota_toolkit._shell import shell_caller

_DISCOVER_SECONDS = 20
NAMED_CALLERS = Hook[Callable[[str], Awaitable[Caller | None]]](
    "kota_named_callers",
    Callable[[str], Awaitable[Caller | None]],
    "Return what finds the caller for `kota why --token`.",
)
_MEANINGS = {
    "allow": "is listed, and runs",
    "hidden": "runs, but is not listed",
    "ask": "runs only after the user's yes",
    "off": "is switched off",
    "deny": "is denied",
}


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("tool", metavar="TOOL")
    parser.add_argument("words", metavar="ARGUMENT", nargs="*", default=[], help="as for `kota call`")
    parser.add_argument("--mark", action="append", default=[], help="as if the session had this mark")
    parser.add_argument("--client", metavar="NAME", help="as if the session's client had given this name")
    parser.add_argument("--token", metavar="NAME", help="as the holder of this token")
    parser.add_argument("--query", help="as if a list were asked for with these words")
    parser.add_argument("--without", metavar="NAME,…", help="as at an endpoint that leaves these servers out")
    add_endpoint_flags(parser)


async def _why(gateway: Gateway, arguments: Namespace) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        async with gateway:
            caller = await shell_caller(gateway, arguments)
            if arguments.token:
                caller = evolve(await _holder(gateway, arguments.token), endpoint=caller.endpoint)
            if caller.user is not None:  # their own accounts and servers are looked at on their first request
                with acting_as(caller.user):
                    await gateway.discover(_DISCOVER_SECONDS, caller)
            if (decision := await _explain(gateway, caller, arguments)) is None:
                await gateway.discover(_DISCOVER_SECONDS)  # it may be a tool of a server that was never listed
                decision = await _explain(gateway, caller, arguments)
            if decision is None:
                hint = did_you_mean(arguments.tool, gateway.catalog) or " See `kota tools --all`."
                raise KotaError(f"There is no tool named {arguments.tool}.{hint}")
    reasons = [
        {"source": each.source, "name": each.name, "then": each.then, "says": each.says} for each in decision.reasons
    ]
    if arguments.json:
        print_json({"verdict": decision.verdict, "reasons": reasons})
        return
    print(printable(f"{decision.verdict}: {arguments.tool} {_MEANINGS[decision.verdict]}."))
    if reasons:
        print_table(["SOURCE", "NAME", "THEN", "IT IS"], [list(each.values()) for each in reasons])


async def _holder(gateway: Gateway, token: str) -> Caller:
    for find in gateway.collect(NAMED_CALLERS):
        if caller := await find(token):
            return caller
    raise KotaError(f"--token: there is no token named {token}. See `kota token list`.")


async def _explain(gateway: Gateway, caller: Caller, arguments: Namespace) -> Decision | None:
    with acting_as(caller.user):
        known = gateway.catalog.values()
    tool = next((each for each in known if arguments.tool in (each.name, *each.aliases)), None)
    given = arguments_of(arguments.words, tool.definition.get("inputSchema", {}) if tool else {})
    session = Session(caller.endpoint.folder if caller.endpoint else None, gateway.environ)
    session.marks.update(arguments.mark)
    session.client_info = {"name": arguments.client or ""}
    context = FilterContext(
        query=arguments.query,
        task_type=arguments.task_type,
        view=arguments.view,
        caller=caller,
        arguments=tool.as_sent(given) if tool and tool.as_sent else given,
        session=session,
    )
    return await gateway.gate.explain(arguments.tool, context)


WHY = Command(
    "why", "Say whether a tool is listed and would run, and what decides that.", _why, _configure, group="Inspect"
)

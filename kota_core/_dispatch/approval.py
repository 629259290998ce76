"""Asking the user before a call runs."""

from kota_core._api.call import Approver, Call
from kota_core._base.errors import Refusal
from kota_core._base.invisible import made_visible
from kota_core.wire import ROUTE_METHOD

# The other methods that KOTA knows only follow up on a call that was approved, describe something, or complete a word.
_ASKED_FOR = ("tools/call", "prompts/get", "resources/read", ROUTE_METHOD)


def runs_something(call: Call) -> bool:
    return call.method in _ASKED_FOR or call.entry.kind == "method"


async def ask_user(call: Call) -> str:
    """Shows every argument, uncut. Gives who has said yes, or raises a `Refusal`."""
    arguments, name = call.gateway.secrets.withhold(call.arguments), call.entry.name
    lines = [f"{made_visible(key)}: {made_visible(value)}" for key, value in arguments.items()]
    # The name that a user gave a rule tells them why they are asked.
    lines += [f"It is {rule.says}." for rule in call.asking_rules if f'"{rule.name}"' in rule.says]
    question = "\n".join([f"Run {name}?", *lines])
    if approver := call.gateway.find_service(Approver):
        return await approver.approve(call, question)
    if call.caller.permits is not None and any(rule.for_admin for rule in call.asking_rules):
        raise Refusal(f"{name} needs an admin's yes, and no plugin that asks one is installed. It was not run.")
    await call.confirm(name, question)
    return "client"

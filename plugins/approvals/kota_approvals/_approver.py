"""Whom a call's question goes to: the terminal, the client, or whoever answers while it waits."""

import asyncio
import getpass
import signal

from kota_approvals._settings import ApprovalSettings, read_settings
from kota_approvals._waiting import WaitingRoom
from kota_core import Bundle, Call, ConfigError, ProtocolError, Refusal, ask_yes_or_no
from kota_policy import is_admin
from kota_resident.lineage import has_a_person

# After this, the user has probably left the client, and is asked elsewhere too.
AWAY_SECONDS = 20
_NO_TABLE = "To have such a call wait for a yes from a terminal or a phone, the user can add [approvals] to kota.toml."


def at_the_terminal() -> str:
    """Who answers here, for the record."""
    try:
        return f"terminal:{getpass.getuser()}"
    except (OSError, KeyError):  # a container's user may have no name
        return "terminal"


class Asker:
    """Implements `Approver`."""

    def __init__(self, bundle: Bundle, room: WaitingRoom) -> None:
        self._bundle = bundle
        self._room = room

    async def approve(self, call: Call, question: str) -> str:
        name, rules = call.entry.name, call.asking_rules
        if call.gateway.process.address is None and not call.from_client and has_a_person():
            return _ask_here(name, question)
        try:
            settings = read_settings(self._bundle)
        except ConfigError:
            settings = None
        is_for_client = is_admin(call.caller) or not any(rule.for_admin for rule in rules)
        if settings is None:
            if is_for_client:
                return await _ask_only_the_client(call, question)
            raise Refusal(f'{name} was not run: the rule "{rules[0].name}" asks for an admin\'s yes. {_NO_TABLE}')
        if is_for_client and call.capabilities.get("elicitation") is not None:
            return await self._ask_the_client_first(call, question, settings)
        return await self._room.wait(call, settings)

    async def _ask_the_client_first(self, call: Call, question: str, settings: ApprovalSettings) -> str:
        asking = asyncio.create_task(_clients_answer(call, question))
        waiting: asyncio.Task[str] | None = None
        try:
            # A stateless client has no request open meanwhile, so nothing would tell that it has given up.
            await asyncio.wait([asking], timeout=None if call.stateless else AWAY_SECONDS)
            if not (asking.done() and asking.result() is not None):
                waiting = asyncio.create_task(self._room.wait(call, settings))
                await asyncio.wait([asking, waiting], return_when=asyncio.FIRST_COMPLETED)
                if waiting.done() or asking.result() is None:
                    return await waiting
                self._room.withdraw(call)
            if not asking.result():
                raise Refusal(
                    f"{call.entry.name} was not run: the user has declined. Do not try again unless they ask."
                )
            return "client"
        finally:
            for task in filter(None, (asking, waiting)):
                task.cancel()


async def _ask_only_the_client(call: Call, question: str) -> str:
    try:
        await call.confirm(call.entry.name, question)
    except Refusal as refusal:
        raise Refusal(f"{refusal} It is {call.asking_rules[0].says}. {_NO_TABLE}") from None
    return "client"


async def _clients_answer(call: Call, question: str) -> bool | None:
    """None if no person has answered."""
    try:
        return await call.yes_or_no(question)
    except ProtocolError:
        return None


def _ask_here(name: str, question: str) -> str:
    """It blocks the command's loop, so that a script's questions come one by one."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        is_yes = ask_yes_or_no(f"{question}\nRun it?")
    except KeyboardInterrupt:
        is_yes = False
    finally:
        signal.signal(signal.SIGINT, before)
    if not is_yes:
        raise Refusal(f"{name} was not run: it was declined.")
    return at_the_terminal()

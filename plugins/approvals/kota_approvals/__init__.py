"""Calls that wait for a yes, from the terminal, the console or a phone."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from kota_approvals._answering import WaitingCalls
from kota_approvals._approver import Asker
from kota_approvals._command import configure, run
from kota_approvals._notifying import Notifier, send_with_apprise
from kota_approvals._settings import ApprovalSettings, read_settings, topic_of
from kota_approvals._store import MIGRATIONS, Questions
from kota_approvals._waiting import WaitingRoom
from kota_core import Approver, Bundle, Command, ConfigError, Gateway, hookimpl
from kota_storage import Storage

__all__ = ["WaitingCalls"]


def _questions(bundle: Bundle) -> Questions:
    return Questions(bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS, shared=True))


@hookimpl
def kota_register(bundle: Bundle) -> None:
    bundle.watch(bundle.gateway.home / "kota.toml", partial(read_settings, bundle))
    if bundle.settings(ApprovalSettings) != ApprovalSettings():
        read_settings(bundle)
    calls = WaitingCalls(bundle.gateway, questions := _questions(bundle))
    room = WaitingRoom(bundle, questions, Notifier(bundle, calls))
    bundle.add_lifespan(room.open)
    bundle.provide(WaitingRoom, room)
    bundle.provide(WaitingCalls, calls)
    bundle.provide(Approver, Asker(bundle, room))


@hookimpl
def kota_flushes(bundle: Bundle) -> list[Callable[[], Awaitable[object]]]:
    return [bundle.gateway.service(WaitingRoom).flush]


@hookimpl
def kota_forget_user(bundle: Bundle) -> list[Callable[[str], object]]:
    return [lambda user: _questions(bundle).withdraw(user=user)]


@hookimpl
def kota_checks(bundle: Bundle) -> list[object]:
    def check(gateway: Gateway) -> Iterator[tuple[str, str, str, str]]:
        try:
            if (settings := read_settings(bundle)) and settings.ntfy:
                topic_of(gateway, settings.ntfy)
            if settings and settings.notify:
                send_with_apprise(gateway, settings.notify, None)
        except ConfigError as error:
            yield "error", "approvals", str(error), "Until then, calls wait and nobody is told."

    return [check]


@hookimpl
def kota_commands() -> list[Command]:
    return [Command("approvals", "Show the calls that wait for a yes, and answer them.", run, configure, group="Use")]

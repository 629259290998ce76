"""`[[rules]]`: conditions on a call's arguments, and marks that a session bears once it has read something."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator

from kota_core import JSON, Bundle, Command, Entry, FilterContext, Gateway, Rule, hookimpl
from kota_rules._enforcing import Enforcer
from kota_rules._following import RuleFile
from kota_rules._mark_table import MIGRATIONS, MarkTable
from kota_rules._marks import Marks
from kota_rules._projects import ProjectRules, faults_in
from kota_rules._reading import RuleKeys
from kota_storage import Storage

__all__: list[str] = []


def _table(bundle: Bundle) -> MarkTable:
    return MarkTable(bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS, shared=True))


@hookimpl
def kota_register(bundle: Bundle) -> None:
    bundle.provide(RuleFile, file := RuleFile(bundle))
    bundle.provide(Enforcer, enforcer := Enforcer(file, Marks(bundle, _table(bundle)), ProjectRules(bundle.gateway)))
    bundle.add_interceptor(enforcer.get_ready, phase="record", order=100)
    bundle.add_interceptor(enforcer.mark, phase="run", order=-100)


@hookimpl
def kota_rules(bundle: Bundle) -> list[Callable[[Entry, FilterContext], Iterable[Rule]]]:
    return [lambda entry, context: bundle.gateway.service(Enforcer).judge(entry, context)]


@hookimpl
def kota_concerned_rules(bundle: Bundle) -> list[Callable[[Entry], Iterable[str]]]:
    return [lambda entry: bundle.gateway.service(Enforcer).names_about(entry, bundle.gateway)]


@hookimpl
def kota_project_faults() -> list[Callable[[list[JSON]], list[str]]]:
    return [faults_in]


@hookimpl
def kota_table_lists() -> list[tuple[str, type]]:
    return [("rules", RuleKeys)]


@hookimpl
def kota_checks() -> list[object]:
    def check(gateway: Gateway) -> Iterator[tuple[str, str, str, str]]:
        for slip in (slip for book in gateway.service(Enforcer).books() for slip in book.slips()):
            yield "error", "rules", slip, "Correct that rule. Its tool is denied meanwhile."

    return [check]


@hookimpl
def kota_forget_user(bundle: Bundle) -> list[Callable[[str], object]]:
    return [_table(bundle).forget]


def _configure(parser: ArgumentParser) -> None:
    about = "list and check them (the default), propose some for your servers, or try them on the history"
    parser.add_argument("action", nargs="?", default="list", choices=["list", "init", "test"], help=about)
    parser.add_argument("--yes", action="store_true", help="for init: write them without asking")
    parser.add_argument("--since", metavar="TIME", help="for test: such as 1h, 7d or 2026-03-01")


async def _run(gateway: Gateway, arguments: Namespace) -> int:
    from kota_rules._command import run

    return await run(gateway, arguments)


@hookimpl
def kota_commands() -> list[Command]:
    about = "List, propose or try the rules on arguments."
    return [Command("rules", about, _run, _configure, group="Set up", log_level="error")]

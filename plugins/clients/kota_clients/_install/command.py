"""The command itself: its steps, its question and its report."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable

from kota_clients._catalog import known_clients
from kota_clients._clients import Client
from kota_clients._install.costs import APPROVAL_WARNING, Offer, learn_offer, print_costs, search_offer
from kota_clients._install.plan import Copies, Plan
from kota_clients._output import say, say_list
from kota_clients._record import INSTALLS, OWN, Records
from kota_clients._survey import absolute
from kota_clients._undoing import undo_install
from kota_core import JSON, Gateway, KotaError, ask_yes_or_no, print_json


async def run(gateway: Gateway, arguments: Namespace) -> int:
    client = known_clients(gateway.home)[arguments.client]
    path = absolute(arguments.file or client.path)
    if arguments.undo:
        return undo_install(gateway, client, path, arguments)
    if arguments.connect and not _has_bridge(gateway):
        raise KotaError("That needs the bridge plugin. Run `kota plugins add bridge`, or `kota bundles enable bridge`.")
    limits = Copies(gateway, client, path, arguments)  # a bad file is refused before any server starts
    limits.take_limits()
    records = Records(gateway, INSTALLS)
    if not arguments.dry_run:
        limits.merge.write(lambda file, edits, seen: records.edit(file, OWN, edits, seen))
    connect = not (arguments.dry_run or arguments.no_warm or arguments.connect)
    offer = await learn_offer(gateway, arguments.view, connect=connect)

    def plan_for(view: str) -> tuple[Copies, Plan]:
        copies = Copies(gateway, client, path, arguments)  # the client may have written to its file meanwhile
        return copies, Plan(gateway, copies, offer, view, arguments)

    copies, plan = plan_for(arguments.view or "all")
    costs = offer.costs(client, copies.held)
    if not arguments.json:
        print_costs(offer.servers, costs, client)
    view, advice = _choose_view(client, offer, costs, arguments, lambda view: plan_for(view)[1].switched_off)
    copies, plan = plan_for(view)
    backups = []
    if path in records.all() and "since" not in records.all()[path]:
        advice.append("An older KOTA left your hooks and ask rules behind. Undo, and install again, to have them hold.")
    # The rules go first: a running client must never see a tool without them.
    for file, edits in sorted(plan.edits.items(), key=lambda pair: pair[0] == path) if not arguments.dry_run else ():
        if edits and (backup := records.edit(file, client.key, edits, plan.seen[file])):
            backups.append(str(backup))
    stays = [f"{each['server']} stays in {client.title}: {each['reason'].rstrip('.')}." for each in copies.staying]
    tightened = [note for note in limits.merge.notes if not note.startswith("Not in KOTA's own rules")]
    report = {
        "client": client.key,
        "file": str(path),
        "dry_run": arguments.dry_run,
        "changed": any(plan.edits.values()),
        "view": view,
        "entry": plan.entry,
        "switched_off": plan.switched_off,
        "staying": copies.staying,
        "carried": list(dict.fromkeys(plan.carried)),
        "blocked": limits.merge.blocked,
        "backups": backups,
        "servers": offer.servers,
        "views": offer.costs(client, copies.held),
        "notes": stays + copies.notes + tightened + advice,
    }
    report = {key: gateway.secrets.redact_json(value) for key, value in report.items()}
    print_json(report) if arguments.json else _print_report(report, client)
    return 0


def _has_bridge(gateway: Gateway) -> bool:
    return any(command.when == "--connect" for command in gateway.collect("kota_commands"))


def _choose_view(
    client: Client, offer: Offer, costs: list[JSON], arguments: Namespace, moved_in: Callable[[str], list[str]]
) -> tuple[str, list[str]]:
    """The view, and what to say about it. Where the search view only saves tokens, the user is asked."""
    if arguments.view is not None or "search" not in offer.views:
        return arguments.view or "all", [APPROVAL_WARNING] * (arguments.view == "search")
    if need := _need_for_search(client, offer, costs):
        try:
            if moved_in("search") == moved_in("all"):
                return "search", [f"{need}, so it gets the search view.", APPROVAL_WARNING]
        except KotaError:
            pass
        return "all", [f"{need}. --view search mends that, but your rules for some servers would not hold in it."]
    if (case := search_offer(costs, client)) is None:
        return "all", []
    if arguments.json or not (sys.stdin.isatty() and sys.stdout.isatty()):
        return "all", [f"{case} To use it, install again with --view search.", APPROVAL_WARNING]
    say(case, APPROVAL_WARNING)
    return "search" if ask_yes_or_no("Use the search view?") else "all", []


def _need_for_search(client: Client, offer: Offer, costs: list[JSON]) -> str | None:
    if client.most_tools and costs and costs[0]["tools"] > client.most_tools:
        return f"{client.title} takes at most {client.most_tools} tools"
    if client.like == "codex" and offer.has_closed_toolboxes and not offer.indirect_route("all"):
        return "Codex does not see the tools of a toolbox in the turn that opens it"
    return None


def _print_report(report: JSON, client: Client) -> None:
    if report["dry_run"]:
        say(f"Would write this entry for KOTA in {report['file']}:")
        print(json.dumps(report["entry"], indent=2))
    else:
        say(f"{client.title} {'now' if report['changed'] else 'already'} starts KOTA: {report['file']}")
    if names := ", ".join(report["switched_off"]):
        say(f"{'Would switch' if report['dry_run'] else 'Switched'} off its own copies of: {names}")
    say(*(f"Backup: {backup}" for backup in report["backups"]))
    say_list("Deny rules for the blocklist:", report["blocked"])
    say_list("Rules that are written again for the new names:", report["carried"])
    say_list("To look at:", report["notes"])
    if report["staying"]:
        say("", "`kota setup` keeps every name, so hooks and rules need no change.")
    if report["changed"] and not report["dry_run"]:
        say("", f"Restart {client.title}. To go back: kota install {client.key} --undo")

"""Telling the user what changed."""

from kota_clients._output import count, say, say_list
from kota_clients._setup.plan import ADDED, ALREADY, LEFT, Step
from kota_clients._setup.sharing import MEANING, UNSHARED, WAYS
from kota_core import JSON, print_table


def describe(step: Step) -> JSON:
    row: JSON = {
        "server": step.place[-1],
        "client": step.file.client.key,
        "title": step.file.client.title,
        "file": str(step.file.path),
    }
    row |= {"project": str(step.folder)} if step.folder else {}
    if step.outcome == LEFT or step.server is None:
        return row | {"outcome": LEFT, "reason": step.reason}
    return row | {"outcome": step.outcome, "name": step.server.name, "tools": step.tools}


def print_steps(rows: list[JSON], *, planned: bool) -> None:
    table = [(row["title"], _entry(row), _outcome(row, planned=planned)) for row in rows]
    print_table(["CLIENT", "SERVER", "OUTCOME"], table)


def print_bundles(offers: dict[str, JSON]) -> None:
    say("", "KOTA has tools of its own, in bundles. A client that lists them pays these tokens in each conversation.")
    rows = [(key, offer["tools"], offer["tokens"], offer["description"]) for key, offer in offers.items()]
    print_table(["BUNDLE", "TOOLS", "TOKENS", "FOR"], rows)


def print_report(report: JSON) -> None:
    titles, dry_run = report["titles"], report["dry_run"]
    if report["servers"]:
        print_steps(report["servers"], planned=dry_run)
    elif not report["errors"]:
        say("The clients have no servers yet. Add one with `kota add`, and run `kota setup` again.")
    if chosen := [each for each in report["bundles"] if each["chosen"]]:
        tools, tokens = (sum(each[key] for each in chosen) for key in ("tools", "tokens"))
        cost = f"{count(tools, 'tool')}, about {tokens:,} tokens"
        keys = ", ".join(each["key"] for each in chosen)
        say("", f"The entry kota {'would have' if dry_run else 'has'} {keys}: {cost}.")
    elif report["bundles"]:
        offers = ", ".join(f"{each['key']} ({each['tokens']:,})" for each in report["bundles"])
        say("", f"Bundles that --bundles KEY,KEY would add, with their cost in tokens: {offers}.")
    else:
        say("", "No bundle of KOTA's own tools is on offer. `kota plugins list` shows those that you can add.")
    lacking = [f"{titles[key]}: {', '.join(names)}" for key, names in report["lacking"].items() if names]
    say_list("Servers that --add NAME,NAME or --add all would give a client:", lacking)
    _print_sharing(report["sharing"], dry_run=dry_run)
    say_list("To look at:", [*(note for row in report["sharing"] for note in row.get("notes", ())), *report["notes"]])
    say_list("Backups:", report["backups"])
    if report["history"]:
        say("", report["history"])
    if dry_run:
        say("", "Nothing was changed, and no server was started or checked.")
    elif report["changed"]:
        changed = ", ".join(titles[key] for key in report["changed"])
        say("", f"The servers are now in {report['config']}.", f"Restart {changed}. To go back: kota setup --undo")
    elif not report["errors"]:
        say("", "No client's file was changed.")


def _print_sharing(rows: list[JSON], *, dry_run: bool) -> None:
    shared = [row for row in rows if row["instances"] != UNSHARED]
    lines = (f"{row['server']}: {WAYS.get(row['instances'], row['instances'])}" for row in shared)
    say_list(f"{'To be shared' if dry_run else 'Shared'}, until `kota setup --share NAME={UNSHARED}`:", lines)
    if own := ", ".join(row["server"] for row in rows if row not in shared):
        say("", f"Each session starts its own copy of {own}. To share some: kota setup --share NAME,NAME")
    if rows:
        say(*MEANING)


def _entry(row: JSON) -> str:
    return f"{row['server']} in {row['project']}" if "project" in row else str(row["server"])


def _outcome(row: JSON, *, planned: bool) -> str:
    if row["outcome"] == LEFT:
        return f"left in place: {row['reason']}"
    words = {ALREADY: "already through KOTA", ADDED: "to be added" if planned else "added"}
    text = words.get(row["outcome"], "to go through KOTA" if planned else "now through KOTA")
    text += f", where it is {row['name']}" if row["name"] != row["server"] else ""
    return text + (f", {count(row['tools'], 'tool')}" if row["tools"] is not None else "")

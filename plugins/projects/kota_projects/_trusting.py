"""`kota trust`: showing what a project would run and get, and accepting just that."""

import difflib
import json
import shlex
from argparse import Namespace
from collections.abc import Iterator

from kota_core import JSON, ConfigError, Gateway, KotaError, ask_yes_or_no, did_you_mean, print_json
from kota_projects._hooks import LOCK_SUMMARIES, PROJECT_FAULTS
from kota_projects._places import FILE_NAME
from kota_projects._project import Accepted, Project
from kota_projects._reading import MOST_LOCK_BYTES, check, parse, read_text
from kota_projects._records import Records
from kota_projects._service import Projects, is_run_by_a_model
from kota_projects._wants import wanted_by

_KINDS = {"secret": "the secret", "inheritEnv": "all variables named", "envFile": "the variables in the file"}


def run(gateway: Gateway, arguments: Namespace) -> int:
    project = nearest(gateway)
    if arguments.forget:
        _refuse_a_model()
        Records(gateway.home).forget(project.root)
        print_json({"forgotten": str(project.file)}) if arguments.json else print(f"Forgot {project.shown}.")
        return 0
    report = review(gateway, project, arguments)
    if arguments.json:
        print_json(report)
    elif report["trusted"]:
        print(f"{project.shown} is trusted. `kota sync` installs its servers, and gives them to your clients.")
    return int(not report["trusted"])


def nearest(gateway: Gateway) -> Project:
    if projects := gateway.service(Projects).here():
        return projects[0]
    raise KotaError(f"There is no {FILE_NAME} in this folder or above it. `kota add --project` makes one.")


def review(gateway: Gateway, project: Project, arguments: Namespace) -> JSON:
    """Show the project and ask, unless nothing about it is new."""
    records, report = Records(gateway.home), {"project": str(project.file), "trusted": True}
    if project.is_trusted and not (arguments.withhold or any(not each.is_trusted for each in project.rules)):
        return report | {"shown": []}
    _refuse_a_model()
    offered = _as_it_stands(project, arguments.withhold or [])
    lines = [visible(line) for line in _described(gateway, project, offered)]
    if not arguments.json:
        print("\n".join(lines), flush=True)
    if arguments.yes or (not arguments.json and ask_yes_or_no("Trust it, and let it have that?")):
        records.accept(project.root, offered)
    else:
        report["trusted"] = False
        if not arguments.json:
            print("Nothing was trusted. To go ahead without the question, add --yes.")
    return report | {"shown": lines, "allowed": offered.allowed}


def visible(line: str) -> str:
    """With an escape for each character that a terminal would act on or hide."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in line)


def _refuse_a_model() -> None:
    if is_run_by_a_model():
        raise KotaError("This runs under an AI client, and only the user can trust a project. Ask them to run it.")


def _as_it_stands(project: Project, withheld: list[str]) -> Accepted:
    if project.text is None:
        raise ConfigError(project.why_untrusted if project.problem else f"{project.why_untrusted} {project.fix}")
    try:
        check(document := parse(project.text))
        lock = read_text(project.lock_file, MOST_LOCK_BYTES)
    except ConfigError as error:
        raise ConfigError(f"{project.shown}: {error}") from None
    wanted = wanted_by(document.get("servers", {}))
    names = [each.rpartition(":")[2] for each in wanted]
    for name in (name for name in withheld if name not in (*wanted, *names)):
        raise KotaError(visible(f"--withhold: the project does not ask for {name}.{did_you_mean(name, names)}"))
    if project.accepted and not withheld:  # a refusal lasts until `--forget`, or another `--withhold`
        withheld = [each for each in wanted_by(project.servers) if each not in project.accepted.allowed]
    allowed = [each for each, name in zip(wanted, names, strict=True) if each not in withheld and name not in withheld]
    return Accepted(text=project.text, lock=lock, document=document, allowed=allowed)


def _described(gateway: Gateway, project: Project, offered: Accepted) -> Iterator[str]:
    before, servers = project.accepted, offered.document.get("servers", {})
    yield f"{project.file}{', against what you trusted' if before else ''}:"
    if before:
        yield from _difference(before.text, offered.text)
    for name, entry in servers.items():
        if entry != project.servers.get(name):
            yield from _server(name, entry)
    if (name := offered.document.get("name")) and not before:
        yield f"  Name: {name}. It shares tasks and notes with any project of that name."
    rules = offered.document.get("rules", [])
    yield from (f"  Rule: {json.dumps(rule, ensure_ascii=False)}" for rule in ([] if before else rules))
    yield from (f"  Preset: {name}" for name in ({} if before else offered.document.get("presets", {})))
    for rule in (rule for each in project.rules for rule in each.tables if rule not in rules):
        yield f"  This rule would no longer hold: {json.dumps(rule, ensure_ascii=False)}"
    if (old_lock := before.lock if before else None) != offered.lock:
        yield f"{project.lock_file}:"
        summaries = [line for each in gateway.collect(LOCK_SUMMARIES) for line in each(old_lock, offered.lock)]
        yield from (f"  {line}" for line in summaries or _difference(old_lock or "", offered.lock or ""))
    for each in wanted_by(servers):
        kind, colon, name = each.partition(":")
        what = f"{_KINDS.get(kind, kind)} {name}" if colon else f"the variable {each}"
        is_new = ", which is new" * bool(before and each not in before.allowed)
        yield f"It gets {what}{is_new}." if each in offered.allowed else f"It does not get {what}."
    own = {name for toolboxes in gateway.collect("kota_toolboxes") for name in toolboxes.names_in_home()}
    yield from (f"In this project, its server {name} takes the place of yours." for name in servers if name in own)
    for name in offered.document.get("presets", {}).keys() & (gateway.bundles.context or {}).get("presets", {}).keys():
        yield f"You have a preset named {name} too. Here, what either switches off is off."
    yield from (f"Fault: {fault}" for each in gateway.collect(PROJECT_FAULTS) for fault in each(rules))


def _server(name: str, entry: JSON) -> Iterator[str]:
    rest, arguments = dict(entry), entry.get("args", [])
    if isinstance(entry.get("command"), str) and isinstance(arguments, list):
        yield f"  Server {name} runs: {shlex.join(map(str, [rest.pop('command'), *rest.pop('args', [])]))}"
    else:
        yield f"  Server {name}:"
    yield from (f"    {key} = {json.dumps(value, ensure_ascii=False)}" for key, value in rest.items())


def _difference(old: str, new: str) -> list[str]:
    return [f"  {line}" for line in difflib.unified_diff(old.split("\n"), new.split("\n"), lineterm="", n=2)][2:]

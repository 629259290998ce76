"""`kota add --project` and `kota remove --project`, which write a file that others will get."""

import os
import re
import shutil
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

from kota_clients._documents import map_strings
from kota_core import JSON, Gateway, KotaError, SecretStore, did_you_mean
from kota_projects import Project, Projects, is_run_by_a_model
from kota_toolbox import secrets_in

_PATH = re.compile(r"(--?[\w-]+=)?((?:/|[A-Za-z]:[\\/]).*)", re.S)
_UNTRUSTED = "It runs once the user has reviewed the file with `kota trust`."


def servers_in(project: Project) -> JSON:
    """As the file has them now, trusted or not."""
    import tomllib

    if project.problem:
        raise KotaError(project.why_untrusted)
    servers = tomllib.loads(project.text or "").get("servers", {})
    return servers if isinstance(servers, dict) else {}


def write_server(gateway: Gateway, project: Project, name: str, entry: JSON) -> tuple[Project, list[str]]:
    """Returns the project as it then is, and what to tell the user."""
    entry, secrets = _without_secrets(name, _without_paths(gateway, project, entry))

    def change(document: MutableMapping[str, Any]) -> None:
        import tomlkit

        document.setdefault("servers", tomlkit.table(is_super_table=True))[name] = entry

    store: Any = gateway.find_service(SecretStore)
    missing = {key: value for key, value in secrets.items() if not _is_stored(store, key, value)}
    project = gateway.service(Projects).edit(project, change, vouched=not is_run_by_a_model())
    notes = [_stored(store, key, value) for key, value in missing.items()]
    return project, notes + [_UNTRUSTED] * (not project.is_trusted)


def remove_server(gateway: Gateway, project: Project, name: str) -> list[str]:
    if name not in (servers := servers_in(project)):
        raise KotaError(f"{project.shown} has no server named {name}.{did_you_mean(name, servers)}")
    edited = gateway.service(Projects).edit(
        project, lambda own: own["servers"].pop(name), vouched=not is_run_by_a_model()
    )
    return ["Its other servers run once the user has reviewed the file with `kota trust`."] * (not edited.is_trusted)


def _without_paths(gateway: Gateway, project: Project, entry: JSON) -> JSON:
    home = Path.home().resolve()

    def portable(text: str) -> str:
        if not (found := _PATH.fullmatch(text)) or not os.path.exists(found[2]):
            return text
        flag, path = found[1] or "", Path(os.path.abspath(found[2]))
        if path.is_relative_to(project.root):
            return flag + ("." if path == project.root else f"./{path.relative_to(project.root).as_posix()}")
        if path.is_relative_to(home) and not path.is_relative_to(gateway.home):
            return flag + Path("${userHome}", path.relative_to(home)).as_posix()
        if text == entry.get("command") and (same := shutil.which(path.name)) and os.path.samefile(same, path):
            return path.name
        if len(path.parts) <= 2 or path.parts[1] in ("bin", "dev", "etc", "usr", "var"):  # any machine has those
            return text
        fix = "Move it into the project, or write a variable, such as '${TOOL_PATH}'."
        raise KotaError(f"{path} is a path of this machine, and others will get {project.file.name}. {fix}")

    return dict(map_strings(entry, portable))


def _without_secrets(server: str, entry: JSON) -> tuple[JSON, dict[str, str]]:
    """With a reference for each key in a variable or a header. Also gives the values, by their names."""
    entry, secrets = dict(entry), {}
    for section in {"env", "headers"} & entry.keys():
        entry[section] = dict(entry[section])
        for key, text in entry[section].items():
            if isinstance(text, str) and _holds_a_secret({section: {key: text}}):
                name = re.sub(r"\W+", "_", key if section == "env" else f"{server}_{key}").upper()
                scheme = found[0] if (found := re.match(r"(Bearer|Basic|token) ", text, re.I)) else ""
                secrets[name], entry[section][key] = text.removeprefix(scheme), f"{scheme}${{secret:{name}}}"
    for key in (key for key in ("url", "args", "command") if key in entry and _holds_a_secret({key: entry[key]})):
        fix = "Store it with `kota secret set NAME`, and write '${secret:NAME}' in its place."
        raise KotaError(f"Its {key} seems to hold a key or password, and others will get the project's file. {fix}")
    return entry, secrets


def _holds_a_secret(part: JSON) -> bool:
    return any("${" not in each for each in secrets_in(part, {}))


def _is_stored(store: Any, name: str, value: str) -> bool:
    try:
        stored = store.get(name) if store else None
    except KotaError:
        return False
    if stored not in (None, value):
        fix = "Store this one with `kota secret set OTHER`, and write '${secret:OTHER}' in its place."
        raise KotaError(f"You have another secret named {name}, so nothing was changed. {fix}")
    return stored is not None


def _stored(store: Any, name: str, value: str) -> str:
    try:
        if not hasattr(store, "set"):
            raise KotaError("No plugin keeps secrets.")
        store.set(name, value)
    except KotaError as error:
        return (
            f"The file only names the secret {name}, whose value was not stored. {error} Then: kota secret set {name}"
        )
    return f"The file only names the secret {name}. Its value is in your secret store."

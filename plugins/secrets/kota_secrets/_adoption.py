"""`kota secret adopt`. Every key is stored before any file changes, so a failure loses none."""

import contextlib
import io
import itertools
import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from kota_core import JSON, ConfigError, Gateway, JsonFile, KotaError, NamePatterns, TextFile, printable
from kota_secrets._copies import forms_of, holds, is_backup, remove_copies
from kota_secrets._finding import (
    config_path,
    entries_in,
    is_kotas_own,
    keys_among,
    keys_within,
    replace_keys,
    variables_in,
)
from kota_secrets._vault import Vault


def plain_keys(gateway: Gateway) -> dict[str, tuple[str, Path]]:
    """For each key that could be adopted: a name that would suit it, and its file."""
    dotenv, config = gateway.home / ".env", config_path(gateway)
    variables = keys_among(variables_in(dotenv))
    found = {value: (name, dotenv) for name, value in variables.items() if not is_kotas_own(name)}

    def note(key: str, label: str, file: Path) -> str:
        found.setdefault(key, (re.sub(r"\W+", "_", label).strip("_").upper()[:100] or "KEY", file))
        return key

    if config:
        for server, entry in entries_in(JsonFile(config).read()):
            replace_keys(server, entry, partial(note, file=config))
    # An undo needs the entries that this keeps, also those whose key the config no longer has.
    for key, label in keys_within(JsonFile(record := gateway.home / "installs.json").read()):
        if not is_kotas_own(label):
            note(key, label, record)
    return found


def adopt(gateway: Gateway, vault: Vault, *, dry_run: bool) -> JSON:
    found, dotenv, config = plain_keys(gateway), gateway.home / ".env", config_path(gateway)
    names: dict[str, str] = {}
    for key, (wanted, _) in found.items():
        names[key] = _free_name(vault, wanted, key, set(names.values()))
    holders: list[Path] = []
    removed: list[Path] = []
    if not dry_run:
        for key, name in names.items():
            vault.set(name, key)
        moved = {name: names[value] for name, value in keys_among(variables_in(dotenv)).items() if value in names}
        moved = {variable: name for variable, name in moved.items() if not is_kotas_own(variable)}
        if names and config and config.exists():
            JsonFile(config).update(lambda document: _refer(document, names, moved))
        if moved:
            TextFile(dotenv).update_text(lambda text: _refer_in_dotenv(text, moved))
        for backup in filter(is_backup, _own_files(gateway)):
            if ".json." in backup.name and holds(backup, names):
                with contextlib.suppress(ConfigError):  # it is then removed
                    TextFile(backup).update_text(lambda text: _refer_in_json(text, names))
        elsewhere = [path for forget in gateway.collect("kota_adoptions") for path in forget(gateway, names)]
        paths = list(dict.fromkeys([*_own_files(gateway), *elsewhere]))
        removed = remove_copies(
            paths, [dotenv, gateway.home / "installs.json", *filter(None, [config]), *elsewhere], names
        )
        holders = [path for path in paths if holds(path, names)]
    return {
        "dry_run": dry_run,
        "place": vault.store.place,
        "adopted": [{"name": names[key], "from": str(file)} for key, (_, file) in found.items()],
        "removed": list(map(str, removed)),
        "still_in": list(map(str, holders)),
        "left": [f"{dotenv}: {name}" for name in keys_among(variables_in(dotenv)) if is_kotas_own(name)]
        + list(_left_in_env_files(config)),
    }


def print_report(report: JSON) -> None:
    verb = "Would move" if report["dry_run"] else "Moved"
    lines = [f"{verb} {each['name']} from {each['from']} to the {report['place']}." for each in report["adopted"]]
    lines = lines or ["There is no key to move in the toolbox config or .env."]
    if report["removed"]:
        lines += ["", "These backups and drafts of KOTA's had keys in them, and are removed. An undo needs none:"]
        lines += [f"  {path}" for path in report["removed"]]
    if report["still_in"]:
        lines += ["", "These files still hold keys. Edit or delete them:"]
        lines += [f"  {path}" for path in report["still_in"]]
    if report["left"]:
        lines += ["", "These cannot be moved. Export KOTA's own variables; use ${secret:NAME} in env for the others:"]
        lines += [f"  {place}" for place in report["left"]]
    print(printable("\n".join(lines)))


def _free_name(vault: Vault, wanted: str, key: str, taken: set[str]) -> str:
    """No secret is overwritten, also none that another home has put in the keyring."""
    commands = {name for name, place in vault.places().items() if place == "command"}
    for name in itertools.chain([wanted], (f"{wanted}_{number}" for number in range(2, 1000))):
        if name not in taken | commands and vault.store.get(name) in (None, key):
            return name
    raise KotaError(f"Too many secrets are named like {wanted}. Remove some.")


def _refer(document: JSON, names: Mapping[str, str], moved: Mapping[str, str]) -> None:
    for server, entry in entries_in(document):
        replace_keys(server, entry, lambda key, _: f"${{secret:{names[key]}}}" if key in names else key)
        # A glob passes on no secret, so the entry must now name those that it used to inherit.
        globs = ["*"] if entry.get("inheritEnv") is True else entry.get("inheritEnv")
        inherits = NamePatterns(map(str, globs) if isinstance(globs, list) else ())
        passed = [variable for variable in moved if inherits.matches([variable]) and not variable.startswith("KOTA_")]
        if inherited := {variable: f"${{{variable}}}" for variable in passed}:
            entry["env"] = inherited | (entry.get("env") or {})


def _refer_in_dotenv(text: str, moved: Mapping[str, str]) -> str:
    from dotenv.parser import parse_stream

    parts = []
    for binding in parse_stream(io.StringIO(text, newline="")):
        written = binding.original.string
        if binding.key and binding.key in moved:
            before, after = written[: -len(written.lstrip())], written[len(written.rstrip()) :]
            comment = re.search(r"\s+#[^\"'\n]*$", written.rstrip())
            written = f"{before}{binding.key}=${{secret:{moved[binding.key]}}}{comment[0] if comment else ''}{after}"
        parts.append(written)
    return "".join(parts)


def _refer_in_json(text: str, names: Mapping[str, str]) -> str:
    for key in sorted(names, key=len, reverse=True):
        for form in forms_of(key):
            text = text.replace(form, f"${{secret:{names[key]}}}")
    return text


def _own_files(gateway: Gateway) -> Iterator[Path]:
    for folder in (gateway.home, gateway.log_dir, gateway.cache_dir / "catalog"):
        yield from sorted(folder.rglob("*"))
    if config := config_path(gateway):
        yield from sorted(each for each in config.parent.glob("*") if each.name.startswith(config.name))


def _left_in_env_files(config: Path | None) -> Iterator[str]:
    for _, entry in entries_in(JsonFile(config).read()) if config else ():
        if config and isinstance(name := entry.get("envFile"), str):
            path = config.parent / Path(name).expanduser()
            yield from (f"{path}: {variable}" for variable in keys_among(variables_in(path)))

"""Settings from `kota.toml` and the environment."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import attrs

from kota_core._api.process import GatewaySettings
from kota_core._base.errors import ConfigError, did_you_mean
from kota_core._base.json import JSON
from kota_core._base.secrets import Secrets
from kota_core._base.slips import is_slip
from kota_core._config.files import TextFile
from kota_core._typed.annotations import schema_of

T = TypeVar("T")
_IN_OTHER_FILES = {
    "blocklist": "filter-config.json",
    "disabled_servers": "context.json",
    "disabled_tools": "context.json",
}
_PROTECTING = ("locked_bundles", "shared_bundles", "owner_bundles", "guards")
"""The keys that say who gets what. One that is misplaced or misspelled is an error."""


Refuse = Callable[[ConfigError], None]
"""Hears what is wrong with a file. If it returns, the rest of the file is read as far as it can be."""


def _protects(key: str) -> bool:
    return key in _PROTECTING or any(is_slip(key, each) for each in _PROTECTING if each.endswith("_bundles"))


def _is_tables(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(each, dict) for each in value)


def _is_plainly_right(value: object, field: Any, schema: JSON) -> bool:
    if field.validator or schema.keys() - {"type", "enum", "minimum", "maximum", "description", "default"}:
        return False
    if type(value) is int and "enum" not in schema and schema.get("type") in ("integer", "number", ["number", "null"]):
        return bool(schema.get("minimum", value) <= value <= schema.get("maximum", value))
    return type(value) in (str, bool) and type(value) is type(field.default) and value in schema.get("enum", [value])


def refuse_at_once(error: ConfigError) -> None:
    raise error


def text_of(path: Path, refuse: Refuse) -> str | None:
    try:
        return TextFile(path).read_text()
    except ConfigError as error:
        refuse(error)
        return None


class Settings:
    """Reads attrs classes from the tables of `kota.toml`; `KOTA_<TABLE>_<KEY>` overrides a key."""

    def __init__(self, path: Path, environ: Mapping[str, str], secrets: Secrets, warn: Callable[[str], None]) -> None:
        self._path = path
        self._environ = environ
        self._secrets = secrets
        self._warn = warn
        self.document: JSON = {}

    def read_top_level(self, refuse: Refuse) -> GatewaySettings:
        """Read the file, which must be done first."""
        try:
            self._parse()
            return self._top_level()
        except ConfigError as error:
            refuse(error)
            return GatewaySettings()

    def _parse(self) -> None:
        if text := TextFile(self._path).read_text():
            import tomllib

            try:
                self.document = tomllib.loads(text)
            except (tomllib.TOMLDecodeError, RecursionError) as error:
                raise ConfigError(f"{self._path}: {error}. Correct the TOML there.") from None

    def _top_level(self) -> GatewaySettings:
        known = attrs.fields_dict(GatewaySettings)
        for table, values in self.document.items():
            # TOML puts a key that is appended to the file into the last table, where it would protect nothing.
            for key in filter(_protects, values) if isinstance(values, dict) else ():
                raise ConfigError(f"{self._path}: {table}.{key}: belongs at the top of the file, above every [table].")
        tables = self.tables()
        scalars = {key: value for key, value in self.document.items() if key in known or key not in tables}
        for key in scalars.keys() - known.keys():
            for file in (file for meant, file in _IN_OTHER_FILES.items() if scalars[key] and is_slip(key, meant)):
                raise ConfigError(f"{self._path}: {key}: has no effect here. Write it in {file}.")
            # A key such as `owner_name` is near one of them only by its first word, and lists no bundles.
            names_bundles = isinstance(scalars[key], list) or "bundle" in key.lower()
            if hint := did_you_mean(key, _PROTECTING if names_bundles else ("locked_bundles", "guards")):
                raise ConfigError(f"{self._path}: {key}: unknown key.{hint}")
        self._refuse_misspelled_variables(_PROTECTING)
        return self._structure(GatewaySettings, scalars, "")

    def tables(self) -> set[str]:
        return {key for key, value in self.document.items() if isinstance(value, dict) or _is_tables(value)}

    def refuse_unclaimed(self, plugins: Collection[str]) -> None:
        """A `[[list]]` holds rules or their like, which must not be ignored."""
        for key in (key for key, value in self.document.items() if _is_tables(value) and key not in plugins):
            fix = did_you_mean(key.lower(), plugins) or " Install it, or take those tables out."
            raise ConfigError(f"{self._path}: [[{key}]]: no such plugin is installed.{fix}")

    def refuse_misspelled(self, guards: Collection[str], plugins: Collection[str]) -> None:
        """Under a heading that is nearly a guard's, its settings would protect nothing."""
        for table in (key for key, value in self.document.items() if isinstance(value, dict) and key not in plugins):
            for guard in (each for each in guards if is_slip(table, each)):
                raise ConfigError(f"{self._path}: [{table}]: no such plugin. Did you mean [{guard}]?")

    def as_now(self) -> "Settings":
        """From the file as it is after an edit. Raises `ConfigError`."""
        fresh = Settings(self._path, self._environ, self._secrets, self._warn)
        fresh.read_top_level(refuse_at_once)
        return fresh

    def read(self, cls: type[T], table: str, *, strict: bool) -> T:
        """With `strict`, an unknown key is an error: ignoring one of a guard's could leave something unprotected."""
        values = self.document.get(table, {})
        if not isinstance(values, dict):
            raise ConfigError(f"{self._path}: {table}: expected a table. Write [{table}] on a line of its own.")
        known = attrs.fields_dict(cls)  # type: ignore[arg-type]
        for key in values.keys() - known.keys() if strict else ():
            raise ConfigError(f"{self._path}: {table}.{key}: unknown key.{did_you_mean(key, known)}")
        for key in (key for key, each in known.items() if each.metadata.get("forbids") and key not in values):
            self._refuse_misplaced(key, table)
        self._refuse_misspelled_variables(f"{table}_{key}" for key in known if strict)
        return self._structure(cls, values, f"{table}.")

    def _refuse_misplaced(self, key: str, table: str) -> None:
        for name, values in [("", self.document), *self.document.items()]:
            for typed, value in values.items() if isinstance(values, dict) else ():
                if isinstance(value, list) and is_slip(typed, key):
                    place = f"{name}.{typed}".lstrip(".")
                    raise ConfigError(f"{self._path}: {place}: has no effect there. Write {key} under [{table}].")

    def _refuse_misspelled_variables(self, keys: Iterable[str]) -> None:
        known = [f"KOTA_{key}".upper() for key in keys]
        for variable in (each for each in self._environ if each[:5] == "KOTA_" and each not in known) if known else ():
            for meant in (each for each in known if is_slip(variable, each)):
                raise ConfigError(f"{variable}: unknown variable. Did you mean {meant}?")

    def _structure(self, cls: type[T], table: JSON, prefix: str) -> T:
        fields = attrs.fields_dict(cls)  # type: ignore[arg-type]
        for key in table.keys() - fields.keys():
            self._warn(f"{self._path}: {prefix}{key}: unknown key, ignored.{did_you_mean(key, fields)}")
        values = {key: value for key, value in table.items() if key in fields}
        variables = {key: f"KOTA_{prefix}{key}".replace(".", "_").upper() for key in fields}
        overridden = {key for key, variable in variables.items() if variable in self._environ}
        if not values and not overridden and all(each.default is not attrs.NOTHING for each in fields.values()):
            return cls()
        schema = schema_of(cls)
        values |= {key: self._environ[variables[key]] for key in overridden}
        for key, value in values.items():
            # A number in quotes is as clear as one in a variable.
            if key in overridden or (isinstance(value, str) and value.strip().isdecimal()):
                values[key] = _from_variable(value, schema["properties"][key])
            if isinstance(value, str) and value.strip().lower() in schema["properties"][key].get("enum", ()):
                values[key] = value.strip().lower()
        self._secrets.add_named({key: value for key, value in values.items() if isinstance(value, str)})
        if all(
            _is_plainly_right(values.get(key, each.default), each, schema["properties"][key])
            for key, each in fields.items()
            if key in values or each.default is attrs.NOTHING
        ):
            return cls(**values)  # as for what `kota setup` writes, so a launch need not import jsonschema and cattrs
        from kota_core._typed.arguments import Mismatch, Reader

        try:
            return Reader(schema, show_values=False).structure(json.loads(json.dumps(values, default=str)), cls)
        except Mismatch as mismatch:
            path, problem = mismatch.problems[0]
            key = path.partition(".")[0].partition("[")[0]
            place = variables[key] if key in overridden else f"{self._path}: {prefix}{path}".rstrip(".")
            fix = f" Set it there, or as {variables[key]}." if key in fields and key not in values else ""
            raise ConfigError(f"{place}: {problem}{fix}") from None


def _from_variable(text: str, schema: JSON) -> Any:
    types = [option.get("type") for option in schema.get("anyOf", [schema])]
    kinds = {kind for each in types for kind in (each if isinstance(each, list) else [each])}
    if "string" in kinds:
        return text
    if "boolean" in kinds and text.lower() in ("1", "0", "true", "false", "yes", "no", "on", "off"):
        return text.lower() in ("1", "true", "yes", "on")
    if "array" in kinds and not text.lstrip().startswith("["):
        return [item.strip() for item in text.split(",") if item.strip()]
    try:
        return json.loads(text)
    except ValueError:
        return text

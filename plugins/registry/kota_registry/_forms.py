"""Adding a listed server from a page: all that it needs is asked for at once, in a form."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from kota_core import JSON, Gateway, KotaError, printable
from kota_registry._adding import BY_HAND, MALFORMED, forms_of, reason_of, summary_of
from kota_registry._api import Registry
from kota_registry._inputs import Inputs, Unfit
from kota_secrets import WritableSecrets


class _Noted(Inputs):
    """Notes each value that the listing names, and asks nobody."""

    def __init__(self, server: str, given: Mapping[str, str]) -> None:
        super().__init__(server, given, lambda entry: entry, asks=False)
        self.fields: dict[str, JSON] = {}
        self.missing: list[str] = []

    def value(self, name: str, wanted: JSON) -> str | None:
        if "value" not in wanted:
            self.fields[name] = {
                "name": name,
                "description": str(wanted.get("description") or ""),
                "required": bool(wanted.get("isRequired")),
                "secret": self.is_secret(name, wanted),
                "choices": [str(each) for each in wanted.get("choices") or ()],
                "default": None if wanted.get("default") is None else str(wanted["default"]),
            }
        return super().value(name, wanted)

    def takes_a_value(self, flag: str, wanted: JSON) -> bool:
        self.value(
            name := flag.lstrip("-"), {"description": f"{wanted.get('description')} Empty if it takes no value."}
        )
        self._answers.pop(name, None)
        return super().takes_a_value(flag, wanted)

    def _asked(self, name: str, wanted: JSON, choices: list[str], *, is_secret: bool) -> str:
        self.missing.append(name)
        return next(iter(choices), f"<{name}>")


class Listings:
    """For the hook `kota_server_listings`. Its methods block."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._registry = gateway.service(Registry)

    def search(self, words: str, most: int) -> list[JSON]:
        found = self._registry.search(words.lower().split(), most)
        return [{key: str(each.get(key) or "") for key in ("name", "version", "description")} for each in found]

    def form(self, listed: str, version: str, name: str, given: Mapping[str, str], *, is_final: bool = False) -> JSON:
        """The `entry` that it would get, and its `fields`. With `is_final`, its secrets are stored."""
        server, is_deprecated = self._registry.listing(listed, version)
        refusals = []
        with tempfile.TemporaryDirectory() as scratch:
            for kind, prepare in forms_of(self._gateway, server, Path(scratch, "download")):
                try:
                    (form := prepare()).entry(_Noted(name, {}))  # what is typed must not lead to another form
                    break
                except (Unfit, *MALFORMED) as error:
                    refusals.append(f"Its {kind[:20]} form cannot be used: {reason_of(error)}.")
            else:
                raise KotaError(printable(" ".join([*(refusals or ["It has no form that KOTA runs."]), BY_HAND])))
            entry = form.entry(inputs := _Noted(name, given))
            if is_final:
                if inputs.missing:
                    raise KotaError(f"It needs {', '.join(inputs.missing)}. Nothing was written.")
                if form.archive:
                    form.archive.unpack(entry["command"])
                for key, value in inputs.secrets.items():
                    self._gateway.service(WritableSecrets).set(key, value)
        entry = {
            key: value
            for key, value in (entry | {"description": summary_of(server.get("description"))}).items()
            if value
        }
        return {"entry": entry, "fields": list(inputs.fields.values()), "deprecated": is_deprecated}

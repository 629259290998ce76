"""Who may send webhooks."""

import re
from collections.abc import Mapping
from typing import Annotated, TypedDict

import attrs

import kota_core


class SourceTable(TypedDict, total=False):
    secret: Annotated[str, "The key of the source's signatures, or its bearer token."]
    scheme: Annotated[str, "hmac, bearer, or a scheme that another plugin adds."]


@attrs.frozen
class Settings:
    sources: dict[str, SourceTable] = attrs.Factory(dict)
    max_body_bytes: Annotated[int, "The largest payload.", {"minimum": 1}] = 1 << 20
    duplicate_hours: Annotated[float, "How long a body without a delivery id counts as a repeat.", {"minimum": 0}] = 24


def usable_sources(tables: Mapping[str, SourceTable], gateway: kota_core.Gateway) -> dict[str, SourceTable]:
    """The sources that have a secret, from the file or from `KOTA_WEBHOOKS_<SOURCE>_SECRET`."""
    sources = {}
    for name, table in tables.items():
        variable = f"KOTA_WEBHOOKS_{re.sub(r'[^A-Z0-9]', '_', name.upper())}_SECRET"
        secret = gateway.environ.get(variable) or table.get("secret", "")
        # An unexpanded ${VARIABLE} would be a secret that anyone can guess.
        if secret.strip() and not secret.startswith("${"):
            gateway.secrets.add(secret)
            sources[name] = table | {"secret": secret}
        else:
            gateway.warn(
                f"kota.toml: webhooks.sources.{name}.secret: not set, so that source is refused. "
                f"Write the secret itself there, or set {variable}."
            )
    return sources

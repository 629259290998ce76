"""Who may send webhooks."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, TypedDict

import attrs

import kota_core


class SourceTable(TypedDict, total=False):
    secret: Annotated[str, "The key of the source's signatures, or its bearer token."]
    scheme: Annotated[str, "hmac, bearer, or a scheme that another plugin adds."]
    users: Annotated[dict[str, str], "For each user, the secret of the events that are sent with ?user=NAME."]


@attrs.frozen
class Settings:
    sources: dict[str, SourceTable] = attrs.Factory(dict)
    max_body_bytes: Annotated[int, "The largest payload.", {"minimum": 1}] = 1 << 20
    duplicate_hours: Annotated[
        float, "For senders that retry without a delivery id: how long the same body is the same event.", {"minimum": 0}
    ] = 0


def _is_usable(secret: str) -> bool:
    # An unexpanded ${VARIABLE} would be a secret that anyone can guess.
    return bool(secret.strip()) and not secret.startswith("${")


def _fix_for(user: str, *, is_own: bool) -> str | None:
    try:
        kota_core.check_user_name(user)
    except kota_core.KotaError as error:
        return str(error)
    return None if is_own else "Write a secret there that nobody else has."


def usable_sources(tables: Mapping[str, SourceTable], gateway: kota_core.Gateway) -> dict[str, SourceTable]:
    """The sources that have a secret, from the file or from `KOTA_WEBHOOKS_<SOURCE>_SECRET`."""
    sources = {}
    for name, table in tables.items():
        variable = f"KOTA_WEBHOOKS_{re.sub(r'[^A-Z0-9]', '_', name.upper())}_SECRET"
        secret = gateway.environ.get(variable) or table.get("secret", "")
        users = dict(table.get("users", {}))
        holders = Counter([secret, *users.values()])
        for user, own in users.items():
            if fix := _fix_for(user, is_own=_is_usable(own) and holders[own] == 1):
                gateway.warn(f"kota.toml: webhooks.sources.{name}.users.{user}: that user's events are refused. {fix}")
                users[user] = ""  # a source without users would take their events for the owner's
        if _is_usable(secret) or any(users.values()):
            sources[name] = table | {"secret": secret if _is_usable(secret) else "", "users": users}
            for each in filter(_is_usable, (secret, *users.values())):
                gateway.secrets.add(each)
        else:
            gateway.warn(
                f"kota.toml: webhooks.sources.{name}.secret: not set, so that source is refused. "
                f"Write the secret itself there, or set {variable}."
            )
    return sources

"""The table `[approvals]` of `kota.toml`."""

import re
import tomllib
from typing import Annotated

from attrs import frozen

from kota_approvals._ntfy import Topic
from kota_core import Bundle, ConfigError, Gateway, KotaError, SecretStore, TextFile

_REFERENCE = re.compile(r"\$\{(secret:)?([^{}]+)\}")


@frozen
class ApprovalSettings:
    timeout: Annotated[float, "Seconds that a call waits for a yes.", {"minimum": 0.1, "maximum": 604_800}] = 600
    notify: Annotated[tuple[str, ...], "Apprise URLs that are told of each call which waits."] = ()
    ntfy: Annotated[str | None, "The URL of an ntfy topic, whose messages have buttons for the answer."] = None
    show_arguments: Annotated[bool, "Put the arguments' values in notifications."] = False


def read_settings(bundle: Bundle) -> ApprovalSettings | None:
    """As the file is now. None if calls are not to wait."""
    gateway, settings = bundle.gateway, bundle.settings(ApprovalSettings, fresh=True)
    for url in (each for each in (*settings.notify, settings.ntfy) if each and "${" not in each):
        gateway.secrets.add(url)
    if settings.ntfy is not None and "${" not in settings.ntfy:
        topic_of(gateway, settings.ntfy)
    if settings != ApprovalSettings():
        return settings
    try:
        return (
            settings if "approvals" in tomllib.loads(TextFile(gateway.home / "kota.toml").read_text() or "") else None
        )
    except tomllib.TOMLDecodeError:  # it has been edited this instant
        return None


def topic_of(gateway: Gateway, written: str) -> Topic:
    """It blocks, if a secret must be read."""
    url = filled(gateway, "ntfy", written)
    try:
        topic = Topic.of(url)
    except ValueError as error:
        raise ConfigError(f"{gateway.home / 'kota.toml'}: approvals.ntfy: {error}") from None
    for secret in (topic.name, *(topic.auth or ())[1:]):
        gateway.secrets.add(secret) if len(secret) >= 16 else None  # a short name may be a common word
    return topic


def filled(gateway: Gateway, key: str, written: str) -> str:
    """With each `${VARIABLE}` and `${secret:NAME}` read. It blocks."""

    def value_of(found: re.Match[str]) -> str:
        if found[1]:
            return gateway.service(SecretStore).get(found[2])
        if found[2] not in gateway.environ:
            raise KotaError(f"{found[2]} is not set. Put it in {gateway.home / '.env'}.")
        return gateway.environ[found[2]]

    try:
        url = _REFERENCE.sub(value_of, written).strip()
    except KotaError as error:
        raise ConfigError(f"{gateway.home / 'kota.toml'}: approvals.{key}: {error}") from None
    gateway.secrets.add(url)
    return url

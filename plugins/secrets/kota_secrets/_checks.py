"""What `kota doctor` and `kota setup` say of secrets."""

from collections.abc import Iterator

from kota_core import Gateway
from kota_secrets._cipher import KEY, OLD_KEY
from kota_secrets._finding import variables_in
from kota_secrets._sign_ins import SignIns
from kota_secrets._vault import Vault


def _plain_names(gateway: Gateway) -> str:
    from kota_secrets._adoption import plain_keys

    return ", ".join(dict.fromkeys(name for name, _ in plain_keys(gateway).values()))


def offer_adoption(gateway: Gateway) -> tuple[str, list[str]] | None:
    names, place = _plain_names(gateway), gateway.service(Vault).store.place
    return (f"Move {names} out of plain files, into the {place}", ["secret", "adopt"]) if names else None


def check_secrets(gateway: Gateway) -> Iterator[tuple[str, str, str, str]]:
    if names := _plain_names(gateway):
        yield "note", "secrets", f"These keys stand in plain files: {names}.", "Run `kota secret adopt`."
    if KEY in variables_in(gateway.home / ".env"):
        yield "warning", "secrets", f"{KEY} is in .env, beside what it encrypts.", "Export it where KOTA starts."
    if gateway.environ.get(OLD_KEY):
        yield "warning", "secrets", f"{OLD_KEY} is set.", "Run `kota secret rotate`, and then unset it."
    if gateway.environ.get(KEY) and (unreadable := gateway.service(SignIns).unreadable()):
        fix = f"Set the right key, or set the former one as {OLD_KEY} and run `kota secret rotate`."
        yield "error", "secrets", f"{KEY} does not open {len(unreadable)} of the stored sign-ins.", fix

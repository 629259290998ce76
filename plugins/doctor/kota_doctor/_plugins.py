"""Checks of plugins and of sign-ins."""

from collections.abc import Iterator

from kota_core import Gateway, KotaError
from kota_doctor._findings import Finding, from_message


def check_plugins(gateway: Gateway) -> Iterator[Finding]:
    bundles = gateway.bundles.describe()["bundles"]
    yield Finding("ok", "plugins", f"{sum(each['enabled'] for each in bundles)} of {len(bundles)} are running.")
    for bundle in bundles:
        subject, disable = f"plugin {bundle['key']}", f"`kota bundles disable {bundle['key']}`"
        if error := bundle.get("error"):
            yield from_message("error", subject, error, f"Reinstall it, or run {disable}.")
        elif reason := bundle.get("unavailable"):
            yield from_message("note", subject, f"has no tools yet: {reason}", f"Supply that, or run {disable}.")


async def check_logins(gateway: Gateway) -> list[Finding]:
    findings = []
    reported = {bundle["key"] for bundle in gateway.bundles.describe()["bundles"] if "unavailable" in bundle}
    for login in gateway.collect("kota_logins"):
        subject, fix = f"sign-in {login.name}", f"`kota auth {login.name}`"
        try:
            state = await login.status()
        except KotaError as error:
            findings.append(from_message("warning", subject, str(error), f"Run {fix}."))
            continue
        if "expired" in state or "the same account" in state:
            findings.append(Finding("warning", subject, state, f"Run {fix}."))
        elif state.startswith(("signed in", "signs in", "uses ")):
            findings.append(Finding("ok", subject, state))
        elif login.name not in reported:
            findings.append(Finding("note", subject, state, f"If it needs a sign-in, run {fix}."))
    return findings

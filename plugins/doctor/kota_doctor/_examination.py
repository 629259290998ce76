"""Running every check, as far as the state of the files allows."""

import asyncio
import contextlib
import inspect
import logging
from collections.abc import Iterable

from kota_core import Gateway, KotaError, printable
from kota_doctor import _files, _plugins, _servers
from kota_doctor._findings import Check, Finding, from_message

_CHECK_SECONDS = 30


async def examine(gateway: Gateway, *, connect: bool) -> list[Finding]:
    if not (logger := logging.getLogger("kota")).isEnabledFor(logging.INFO):
        logger.setLevel(logging.CRITICAL)  # the report says it all
    findings = [
        from_message("error", _subject(error, gateway), error, "Correct that.")
        for error in gateway.process.config_errors
    ]
    findings += _files.check_files(gateway)
    async with contextlib.AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(gateway)
        except KotaError as error:
            failure = from_message("error", "start-up", str(error), "Correct that, and run `kota doctor` again.")
            findings += [failure] * all(each.message != failure.message for each in findings)
            with contextlib.suppress(KotaError):
                findings += await _servers.check_servers(gateway, connect=False)
        else:
            findings += await _servers.check_servers(gateway, connect=connect)
            checks: list[Check] = [_plugins.check_logins, _files.check_switches, *gateway.collect("kota_checks")]
            checks += [_files.check_blocklist] if connect else []
            for found in await asyncio.gather(*(_run(check, gateway) for check in checks)):
                findings += found
        findings += [*_plugins.check_plugins(gateway), _servers.check_port(gateway)]
    said = [each.message for each in findings]
    for warning in gateway.process.warnings:
        finding = from_message("warning", _subject(warning, gateway), warning, "Correct or remove what it names.")
        findings += [finding] * (finding.message not in said)

    def redact(text: str) -> str:
        return gateway.secrets.redact(printable(text))

    return [each._replace(message=redact(each.message), fix=redact(each.fix)) for each in findings]


def _subject(message: str, gateway: Gateway) -> str:
    return next((name for name in ("kota.toml", ".env") if message.startswith(str(gateway.home / name))), "config")


async def _run(check: Check, gateway: Gateway) -> list[Finding]:
    def run_plain() -> object:
        outcome = check(gateway)
        return list(outcome) if isinstance(outcome, Iterable) else outcome

    subject = getattr(check, "__module__", "check").partition(".")[0]
    try:
        async with asyncio.timeout(_CHECK_SECONDS):
            outcome = await asyncio.to_thread(run_plain)
            found = await outcome if inspect.isawaitable(outcome) else outcome
        return [Finding(*each) for each in found]  # type: ignore[union-attr]
    except KotaError as error:
        return [from_message("error", subject, str(error), "Correct that, and run `kota doctor` again.")]
    except Exception as error:
        return [Finding("warning", subject, f"A check failed: {error!r}.", "Tell the plugin's author.")]

"""Telling the owner that a call waits, and hearing an answer from a phone."""

import asyncio
import contextlib
import json
import logging
import re
import time

from kota_approvals import _ntfy as ntfy
from kota_approvals._answering import WaitingCalls, lines_of
from kota_approvals._settings import ApprovalSettings, filled, topic_of
from kota_core import Bundle, ConfigError, Gateway, KotaError
from kota_storage import Row

CODE = re.compile(r"[\w-]{32}")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30
_ATTEMPTS = 3
# Its clock and ntfy's may differ.
_EARLIER_SECONDS = 600


def message_about(row: Row, settings: ApprovalSettings) -> tuple[str, str]:
    who = f"{row['user']}'s call" if row["user"] else "A call"
    words = [f'{who} waits for a yes, by the rule "{row["rule"]}".', f"See it with: kota approvals (id {row['id']})"]
    if settings.show_arguments:
        lines = lines_of(row)
        fits = len(json.dumps([*words, *lines])) <= ntfy.MOST_MESSAGE_BYTES
        words += lines if fits else ["Its arguments are too long to be shown here."]  # a part could mislead
    return f"KOTA: run {row['tool'][:120]}?", "\n".join(words)


def send_with_apprise(gateway: Gateway, urls: tuple[str, ...], message: tuple[str, str] | None) -> None:
    """It blocks. Without a message, it only checks the URLs."""
    import apprise

    logging.getLogger("apprise").disabled = True  # it would log the URLs
    problems = []
    for position, url in enumerate(urls):
        service, place = apprise.Apprise(), f"{gateway.home / 'kota.toml'}: approvals.notify[{position}]"
        try:
            if not service.add(filled(gateway, "notify", url)):
                problems.append(f"{place}: is no URL that Apprise knows. Correct it by Apprise's list of services.")
            elif message and not service.notify(message[1], message[0], body_format=apprise.NotifyFormat.TEXT):
                problems.append(f"{place}: the notification was not taken. Check that URL with `apprise -v`.")
        except ConfigError as error:
            problems.append(str(error))
    if problems:
        raise ConfigError(" ".join(problems))


class Notifier:
    def __init__(self, bundle: Bundle, calls: WaitingCalls) -> None:
        self._bundle = bundle
        self._gateway = bundle.gateway
        self._calls = calls
        self._listening_until: dict[str, float] = {}

    async def notify(self, row: Row, settings: ApprovalSettings) -> None:
        try:
            await asyncio.to_thread(send_with_apprise, self._gateway, settings.notify, message_about(row, settings))
        except KotaError as error:
            self._gateway.warn(str(error))

    async def ask(self, row: Row, settings: ApprovalSettings, codes: dict[str, str]) -> None:
        for attempt in range(_ATTEMPTS):
            await asyncio.sleep(5 * attempt)
            try:
                topic = await self._bundle.run(topic_of, self._gateway, settings.ntfy or "")
                return await ntfy.publish(topic, self._gateway.environ, *message_about(row, settings), codes)
            except KotaError as error:
                self._gateway.warn(f"A call waits for a yes, and ntfy was not told. {error}")
        return None

    async def listen(self, row: Row, url: str) -> None:
        """For as long as any question is open, also one whose client has given up. One stream serves them all."""
        is_listening = url in self._listening_until
        self._listening_until[url] = max(self._listening_until.get(url, 0), row["expires_at"].timestamp())
        if is_listening:
            return
        reading = asyncio.create_task(self._keep_reading(url, int(row["asked_at"].timestamp()) - _EARLIER_SECONDS))
        try:
            while (left := self._listening_until[url] - time.time()) > 0:
                await asyncio.sleep(left)
        finally:
            del self._listening_until[url]
            reading.cancel()

    async def _keep_reading(self, url: str, since: int) -> None:
        pause = _FIRST_PAUSE
        while True:
            began = time.monotonic()
            try:
                topic = await self._bundle.run(topic_of, self._gateway, url)
                async with contextlib.aclosing(ntfy.answers(topic, self._gateway.environ, since)) as answers:
                    async for code in answers:
                        if CODE.fullmatch(code):
                            await self._bundle.run(self._calls.answer_by_code, code, "ntfy")
            except KotaError as error:
                self._gateway.warn(f"{error} KOTA tries again.")
            pause = _FIRST_PAUSE if time.monotonic() > began + _LONGEST_PAUSE else min(2 * pause, _LONGEST_PAUSE)
            await asyncio.sleep(pause)

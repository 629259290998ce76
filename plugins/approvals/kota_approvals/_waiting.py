"""Letting a call wait for an answer, which any process may write to the table."""

import asyncio
import contextlib
import contextvars
import itertools
import secrets
import time
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from kota_approvals._notifying import Notifier
from kota_approvals._question import digest_of_call, has_no_session, question_about
from kota_approvals._settings import ApprovalSettings
from kota_approvals._store import Questions
from kota_core import Bundle, Call, KotaError, Refusal, Session
from kota_storage import Row

_POLL_SECONDS = 0.2
_PROGRESS_SECONDS = 2
# For a yes that was given in the last moment.
_GRACE_SECONDS = 1
_LAST_WRITES_SECONDS = 2


class _HasAsked:
    """A session's state."""

    is_true = False


class WaitingRoom:
    def __init__(self, bundle: Bundle, questions: Questions, notifier: Notifier) -> None:
        self._bundle = bundle
        self._questions = questions
        self._notifier = notifier
        self._waiters: dict[str, list[asyncio.Future[Row | None]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._withdrawals: set[asyncio.Task[None]] = set()
        self._polling: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        self._context = contextvars.copy_context()  # the owner's, and no connection's
        try:
            yield
        finally:
            await self.flush()
            for task in self._tasks:
                task.cancel()

    async def flush(self) -> None:
        if self._withdrawals:
            await asyncio.wait(self._withdrawals, timeout=_LAST_WRITES_SECONDS)

    async def wait(self, call: Call, settings: ApprovalSettings) -> str:
        """Who has said yes. Raises a `Refusal` for anything else."""
        # Once it is written, the owner must be told of it, whether or not the client is still there.
        row = await asyncio.shield(self._spawn(self._put(call, settings), keeps_context=True))
        self._waiters.setdefault(row["id"], []).append(waiter := asyncio.get_running_loop().create_future())
        if self._polling is None or self._polling.done():
            self._polling = self._spawn(self._poll())
        try:
            for beat in itertools.count(1):
                if waiter.done() or (left := row["expires_at"].timestamp() + _GRACE_SECONDS - time.time()) <= 0:
                    break
                # So small that the tool's own reports can go on from there.
                call.progress(
                    beat / 1e6, message=f"Waiting for a yes. See `kota approvals`, or the console ({row['id']})."
                )
                await asyncio.wait([waiter], timeout=min(left, _PROGRESS_SECONDS))
        finally:
            self._waiters[row["id"]].remove(waiter)
            if not self._waiters[row["id"]]:
                del self._waiters[row["id"]]
        return _approver(row, waiter.result() if waiter.done() else None)

    def withdraw(self, call: Call) -> None:
        """Its question has been answered elsewhere."""
        self._withdraw(digest=digest_of_call(call))

    async def _put(self, call: Call, settings: ApprovalSettings) -> Row:
        codes = {label: secrets.token_urlsafe(24) for label in ("Allow", "Deny")}
        question = await self._bundle.run(question_about, call, settings.timeout, codes)
        row = await self._bundle.run(self._questions.ask, question)
        if not has_no_session(call) and not (asked := call.session.state(_HasAsked)).is_true:
            asked.is_true = True
            call.session.on_close(lambda: self._end(call.session))
        is_new, is_owners = row["id"] == question["id"], row["user"] is None or row["for_admin"]
        if is_new:
            self._spawn(self._remove_after(settings.timeout))
        if is_new and is_owners and settings.notify:
            self._spawn(self._notifier.notify(row, settings))
        if is_owners and settings.ntfy and row["state"] == "waiting":
            self._spawn(self._notifier.listen(row, settings.ntfy))
            if is_new:
                self._spawn(self._notifier.ask(row, settings, codes))
        return row

    async def _poll(self) -> None:
        while self._waiters:
            try:
                states = await self._bundle.run(self._questions.states, ids := list(self._waiters))
                for key in (each for each in ids if states.get(each) != "waiting" and self._has_a_taker(each)):
                    self._hand_out(key, await self._bundle.run(self._questions.take_answer, key))
            except KotaError as error:
                self._bundle.gateway.warn(f"The answers to waiting calls cannot be read. {error}")
            await asyncio.sleep(_POLL_SECONDS)

    def _has_a_taker(self, key: str) -> bool:
        return any(not each.done() for each in self._waiters.get(key, ()))

    def _hand_out(self, key: str, answer: Row | None) -> None:
        """One yes goes to the latest of identical calls, since a client may have left the others without a word."""
        for waiter in (each for each in reversed(self._waiters.get(key, ())) if not each.done()):
            waiter.set_result(answer)
            answer = None if answer and answer["state"] == "allowed" else answer

    async def _remove_after(self, seconds: float) -> None:
        """So that no arguments stay in the database."""
        await asyncio.sleep(seconds + _GRACE_SECONDS)
        with contextlib.suppress(KotaError):
            await self._bundle.run(self._questions.remove_expired)

    def _end(self, session: Session) -> None:
        process = self._bundle.gateway.process
        if process.is_listening or not process.is_resident:  # otherwise it may go on with the next resident
            self._withdraw(session=session.id)

    def _withdraw(self, **matching: str) -> None:
        async def withdraw() -> None:
            with contextlib.suppress(KotaError):  # it will expire
                await self._bundle.run(self._questions.withdraw, **matching)

        self._withdrawals.add(task := self._spawn(withdraw()))
        task.add_done_callback(self._withdrawals.discard)

    def _spawn(self, work: Coroutine[Any, Any, Any], *, keeps_context: bool = False) -> asyncio.Task[Any]:
        self._tasks.add(task := asyncio.create_task(work, context=None if keeps_context else self._context.copy()))
        task.add_done_callback(self._tasks.discard)
        return task


def _approver(question: Row, answer: Row | None) -> str:
    tool, rule = question["tool"], question["rule"]
    if answer is None and time.time() < question["expires_at"].timestamp():
        raise Refusal(f"{tool} was not run: a yes covers one call, and an identical one has used it.")
    if answer is None:
        raise Refusal(f'{tool} was not run: the rule "{rule}" asks for a yes, and nobody has answered in time.')
    if answer["state"] == "denied":
        why = (
            f" The reason given: {answer['reason']}" if answer["reason"] else " Do not try again unless the user asks."
        )
        raise Refusal(f'{tool} was not run: the rule "{rule}" asks for a yes, and the answer was no.{why}')
    return str(answer["answered_by"])

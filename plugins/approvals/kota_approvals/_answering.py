"""The calls that wait, as those who answer them see them."""

import json
import socket
from collections.abc import Collection

import psutil

from kota_approvals._question import digest_of
from kota_approvals._store import Questions
from kota_audit import History
from kota_core import JSON, Caller, Gateway, KotaError, acting_as, made_visible
from kota_policy import is_admin
from kota_storage import Row

_LONGEST_REASON = 1000
_OWNER = Caller()


class WaitingCalls:
    """Get it with `gateway.service(WaitingCalls)`. Its methods block. Never offer them to a model."""

    def __init__(self, gateway: Gateway, questions: Questions) -> None:
        self._gateway = gateway
        self._questions = questions

    def pending(self, caller: Caller = _OWNER) -> list[JSON]:
        """Those that this caller may see, the oldest first. `lines` has the arguments, fit to be shown."""
        rows = (row for row in self._questions.waiting() if _has_a_session(row))
        return [_shown(row, caller) for row in rows if is_admin(caller) or _is_own(row, caller)]

    def answer(
        self,
        question_id: str,
        *,
        allow: bool,
        by: str,
        caller: Caller = _OWNER,
        lineage: Collection[int] = (),
        for_session: bool = False,
        reason: str | None = None,
    ) -> JSON:
        """`by` goes on record. `lineage` has the ancestors of the process that answers, if that is on this machine."""
        rows = self._questions.waiting(id=question_id.strip().lower()) if question_id.isprintable() else []
        if not (rows and _has_a_session(row := rows[0]) and (is_admin(caller) or _is_own(row, caller))):
            raise KotaError(f"No call waits as {question_id[:40]}. It may have been answered, or have expired.")
        if allow and row["for_admin"] and not is_admin(caller):
            raise KotaError(f'By the rule "{row["rule"]}", only an admin can allow {row["tool"]}.')
        if row["machine"] == socket.gethostname() and not set(json.loads(row["barred"])).isdisjoint(lineage):
            raise KotaError(
                "This process was started by the client whose call waits, so its model could be the one who answers. "
                "Answer in a terminal of your own."
            )
        state = "denied" if not allow else "allowed for the session" if for_session else "allowed"
        reason = " ".join(reason.split())[:_LONGEST_REASON].replace("\0", "") if reason else None
        if not self._settle(row, state, by, reason):
            raise KotaError(f"The call {row['id']} has just been answered, or has expired.")
        return {"id": row["id"], "tool": row["tool"], "answer": state, "message": f"{row['tool']} is {state}."}

    def answer_by_code(self, code: str, by: str) -> None:
        """A code that is unknown, used or too old does nothing."""
        for column, state in (("allow_code", "allowed"), ("deny_code", "denied")):
            for row in self._questions.waiting(**{column: digest_of(code)}):
                self._settle(row, state, by, None)

    def _settle(self, row: Row, state: str, by: str, reason: str | None) -> bool:
        if not self._questions.answer(row, state, by, reason):
            return False
        details = {"id": row["id"], "tool": row["tool"], "rule": row["rule"], **({"reason": reason} if reason else {})}
        try:
            with acting_as(row["user"]):
                self._gateway.service(History).note(by, "approvals", state, details, "ok", row["session"])
        except KotaError as error:  # the answer stands, and whoever gave it must be told so
            self._gateway.warn(f"{by} has answered {row['tool']} with: {state}. That is unrecorded: {error}")
        return True


def _is_own(row: Row, caller: Caller) -> bool:
    return caller.user is not None and row["user"] == caller.user


def _has_a_session(row: Row) -> bool:
    """A client that was killed has not withdrawn its questions."""
    return row["holder"] is None or row["machine"] != socket.gethostname() or psutil.pid_exists(row["holder"])


def lines_of(row: Row) -> list[str]:
    return [f"{made_visible(key)}: {made_visible(value)}" for key, value in json.loads(row["arguments"]).items()]


def _shown(row: Row, caller: Caller) -> JSON:
    return {
        **{key: row[key] for key in ("id", "tool", "rule", "session", "client", "folder", "caller", "user")},
        "arguments": json.loads(row["arguments"]),
        "lines": lines_of(row),
        "may_allow": is_admin(caller) or not row["for_admin"],
        **{key: row[key].isoformat(timespec="seconds") for key in ("asked_at", "expires_at")},
    }

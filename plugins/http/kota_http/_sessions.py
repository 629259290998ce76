"""Telling whether a server has forgotten a session. The specification says 404; servers say much else."""

import re
from collections.abc import Mapping
from typing import Any

from kota_core import JSON, LinkError, encode_json
from kota_http._remote import Remote, parse_messages

_PROBE: JSON = {"jsonrpc": "2.0", "id": "kota-probe", "method": "tools/list", "params": {}}
_ABOUT_THE_MESSAGE = (405, 408, 413, 415, 429)
_ABOUT_A_SESSION = re.compile(r"session|initiali[sz]", re.I)


def ended() -> LinkError:
    return LinkError("has ended its session.", delivered=False, expired=True)


async def check_session(
    remote: Remote, headers: Mapping[str, str], status: int, messages: list[JSON], request_id: Any
) -> None:
    """Raise if this answer shows that the session is gone. `headers` are those of a POST in the session.

    Words prove nothing: a tool that has run may fail with "session not found". So a harmless request follows, and the
    session is gone if that is refused in the same way.
    """
    refusal = _refusal_in(messages)
    # An error that bears the request's id may come from its handler.
    may_have_run = request_id is not None and refusal.get("id") == request_id
    if status == 404 and not may_have_run:
        raise ended()
    is_refused = 400 <= status <= 500 and status not in _ABOUT_THE_MESSAGE
    if not is_refused and not _ABOUT_A_SESSION.search(_words_of(refusal)):
        return
    try:
        with await remote.ask("POST", headers, encode_json(_PROBE)) as answer:
            if answer.status_code != status or "event-stream" in answer.headers.get("content-type", ""):
                return
            body = await remote.read(answer)
            second, said = _refusal_in(parse_messages(body)), remote.refusal(answer, body)
    except LinkError:
        return
    if (may_have_run or not is_refused) and _words_of(second) != _words_of(refusal):
        return
    if status >= 500:
        raise LinkError(f"has a broken session, and the call may have run. It {said}", expired=True)
    raise LinkError(f"refuses every request in its session. It {said}", delivered=False, expired=True)


def _refusal_in(messages: list[JSON]) -> JSON:
    return next((each for each in messages if "error" in each), {})


def _words_of(refusal: JSON) -> str:
    error = refusal.get("error")
    return str(error.get("message") if isinstance(error, dict) else error or "")

"""Slack's request signing, version v0."""

import hmac
import time
from collections.abc import Mapping

from kota_core import JSON, decode_json

_TOLERANCE_SECONDS = 300


def verify(secret: str, headers: Mapping[str, str], body: bytes) -> JSON | None:
    stamp = headers.get("x-slack-request-timestamp", "")
    digest = hmac.digest(secret.encode(), f"v0:{stamp}:".encode() + body, "sha256")
    if not hmac.compare_digest(headers.get("x-slack-signature", "").encode(), f"v0={digest.hex()}".encode()):
        return None
    if abs(time.time() - int(stamp)) > _TOLERANCE_SECONDS:
        return None
    if not body.startswith(b"{"):  # a slash command or an interaction, as a form
        return {"id": digest.hex()}  # the time is signed too, so only a replay has the same signature
    payload = decode_json(body)
    if payload.get("type") == "url_verification":
        return {"reply": {"challenge": payload["challenge"]}}
    return {"id": payload.get("event_id"), "type": payload.get("event", payload).get("type")}

"""GitHub's webhook signature."""

import hmac
from collections.abc import Mapping

from kota_core import JSON


def verify(secret: str, headers: Mapping[str, str], body: bytes) -> JSON | None:
    expected = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
    if not hmac.compare_digest(headers.get("x-hub-signature-256", "").encode(), expected.encode()):
        return None
    return {"id": headers.get("x-github-delivery"), "type": headers.get("x-github-event")}

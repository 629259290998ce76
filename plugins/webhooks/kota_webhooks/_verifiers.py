"""The two schemes that need no other plugin."""

from collections.abc import Callable, Mapping
from typing import Any

Verifier = Callable[[str, Mapping[str, str], bytes], Mapping[str, Any] | None]

_SIGNATURE_HEADERS = ("x-webhook-signature", "x-signature", "x-signature-256", "x-hub-signature-256")
_ID_HEADERS = ("x-webhook-id", "webhook-id", "idempotency-key", "x-delivery-id", "x-github-delivery")


def verify_hmac(secret: str, headers: Mapping[str, str], body: bytes) -> Mapping[str, Any] | None:
    """HMAC-SHA256 of the body, in hex or Base64, with or without `sha256=` before it."""
    import base64
    import hmac

    digest = hmac.digest(secret.encode(), body, "sha256")
    for name in _SIGNATURE_HEADERS:
        signature = headers.get(name, "").strip().removeprefix("sha256=")
        if _same(signature.lower(), digest.hex()) or _same(signature, base64.b64encode(digest).decode()):
            return _delivery(headers)
    return None


def verify_bearer(secret: str, headers: Mapping[str, str], body: bytes) -> Mapping[str, Any] | None:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return _delivery(headers) if scheme.lower() == "bearer" and _same(token.strip(), secret) else None


def _same(given: str, expected: str) -> bool:
    import hmac

    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _delivery(headers: Mapping[str, str]) -> Mapping[str, Any]:
    return {"id": next((headers[name] for name in _ID_HEADERS if headers.get(name)), None)}


BUILT_IN: dict[str, Verifier] = {"hmac": verify_hmac, "bearer": verify_bearer}

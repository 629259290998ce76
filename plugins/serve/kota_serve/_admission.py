"""Who may come in over HTTP: Host, Origin, and the bearer token or else the user of this machine."""

import base64
import binascii
import hmac
import ipaddress
import logging
from functools import lru_cache
from urllib.parse import urlsplit

from kota_core import Caller, Gateway, NamePatterns, is_loopback
from kota_core.transport import AUTHENTICATORS
from kota_serve._asgi import FROM_OWN_USER, Refusal, Request

log = logging.getLogger("kota")

OWNER = Caller()

# A proxy or tunnel on this machine connects as its owner, and may rewrite the Host.
_FORWARDING = frozenset(
    {"forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "cf-connecting-ip"}
)
_NEEDS_TOKEN = (
    "Without a token, this gateway answers only the user who runs it, at a loopback address and through no proxy. "
    "To let others in, run `kota token create`, or set MCP_AUTH_TOKEN."
)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _host_name(authority: str) -> str:
    """The name in `name:port` or in a URL; empty if there is anything odd about it."""
    try:
        parts = urlsplit(authority if "://" in authority else f"//{authority}")
        _ = parts.port
    except ValueError:
        return ""
    return "" if "@" in parts.netloc or parts.path.strip("/") else (parts.hostname or "").rstrip(".")


def _host_glob(typed: str) -> str:
    return "!" * typed.startswith("!") + _host_name(typed.removeprefix("!").removesuffix(":*"))


def is_local(request: Request) -> bool:
    """A proxy that adds no header still shows in a browser's Origin, which is then not the Host that it has sent."""
    headers, peer = request.headers, request.scope.get("client") or ("",)
    host, origin = headers.get("host", ""), headers.get("origin")
    on_loopback = is_loopback(peer[0]) and is_loopback(_host_name(host))
    return on_loopback and origin in (None, f"http://{host}") and _FORWARDING.isdisjoint(headers)


class Admission:
    def __init__(self, gateway: Gateway, bound_to: str, token: str | None) -> None:
        self._gateway = gateway
        self._public = not is_loopback(bound_to)
        self._token = (token or gateway.environ.get("MCP_AUTH_TOKEN", "")).strip().encode()
        self._hosts = NamePatterns(map(_host_glob, gateway.process.settings.allowed_hosts))
        self._bound_to = bound_to.lower()
        self._origins = {origin.rstrip("/").lower() for origin in gateway.process.settings.allowed_origins}
        self._is_local = lru_cache(256)(self._names_this_machine)
        self.check_origin = lru_cache(256)(self._check_origin)

    def _check_origin(self, host: str, origin: str | None) -> None:
        name = _host_name(host)
        # Rebinding needs a DNS name, so on a public bind any address will do.
        if not (self._is_own(name) or (self._public and (name == self._bound_to or _address(name)))):
            raise Refusal(403, "This Host is not allowed. For a proxy or tunnel, add it to allowed_hosts in kota.toml.")
        if origin is None or origin.lower() in self._origins:
            return
        scheme, _, authority = origin.partition("://")
        if scheme not in ("http", "https") or not (self._is_own(_host_name(authority)) or authority == host):
            raise Refusal(403, "This Origin is not allowed. To admit it, add it to allowed_origins in kota.toml.")

    def _is_own(self, name: str) -> bool:
        return bool(name) and (is_loopback(name) or self._hosts.matches([name]))

    def _names_this_machine(self, host: str, origin: str | None) -> bool:
        """`allowed_hosts` has no say: a page under a tunnel's name is a stranger's, also in the owner's browser."""
        is_own_page = origin is None or origin.lower() in self._origins or is_loopback(_host_name(origin))
        return is_own_page and is_loopback(_host_name(host))

    def _is_from_owner(self, request: Request) -> bool:
        headers = request.headers
        is_direct = self._is_local(headers.get("host", ""), headers.get("origin")) and _FORWARDING.isdisjoint(headers)
        return is_direct and request.scope.get(FROM_OWN_USER) is True

    async def is_protected(self) -> bool:
        if self._token:
            return True
        for authenticator in self._gateway.collect(AUTHENTICATORS):
            if await authenticator.required():
                return True
        return False

    async def caller(
        self, authorization: str | None, request: Request | None = None, *, browser: bool = False
    ) -> Caller:
        """A browser cannot send a bearer token when it opens a page, so a page takes one as a Basic password."""
        try:
            # A public bind stays shut even if the last token has been revoked since it started.
            if not self._public and not await self.is_protected():
                if request and self._is_from_owner(request):
                    return OWNER
                raise Refusal(403, _NEEDS_TOKEN)
            token = _token_of(authorization or "", basic=browser)
            if self._token and hmac.compare_digest(token.encode("latin-1", "replace"), self._token):
                return OWNER
            for authenticator in self._gateway.collect(AUTHENTICATORS) if token else ():
                if caller := await authenticator.authenticate(token):
                    return caller
        except Refusal:
            raise
        except PermissionError:
            challenge = self._challenge({"error": "insufficient_scope"})
            raise Refusal(
                403, "This token has no scope that grants anything.", {"www-authenticate": challenge}
            ) from None
        except Exception as error:
            log.warning("A token could not be checked: %s", error)
            raise Refusal(
                503, "Tokens cannot be checked: their store or issuer is out of reach. Try again.", {"retry-after": "1"}
            ) from None
        bearer = self._challenge({"error": "invalid_token"} if token else {})
        challenge = 'Basic realm="KOTA: enter a token as the password"' if browser else bearer
        raise Refusal(401, "Send a valid token as Authorization: Bearer TOKEN.", {"www-authenticate": challenge})

    async def still_admits(self, authorization: str | None) -> bool:
        """For a stream that is already open. An outage of the check does not end it; a refusal does."""
        try:
            await self.caller(authorization)
        except Refusal as refusal:
            return refusal.status == 503
        return True

    def _challenge(self, fields: dict[str, str]) -> str:
        for authenticator in self._gateway.collect(AUTHENTICATORS):
            fields = {**fields, **authenticator.challenge()}
        return "Bearer " + ", ".join(f'{key}="{value}"' for key, value in {"realm": "kota", **fields}.items())


def _token_of(authorization: str, *, basic: bool) -> str:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "basic" and basic:
        try:
            return base64.b64decode(value).partition(b":")[2].decode("latin-1")
        except (binascii.Error, ValueError):
            return ""
    return value.strip() if scheme.lower() == "bearer" else ""

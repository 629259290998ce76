"""An OAuth app that the user registered for a server, from each client's keys into KOTA's."""

from collections.abc import Callable
from urllib.parse import urlsplit

from kota_clients._clients import Client
from kota_clients._documents import table
from kota_core import JSON
from kota_toolbox import config_schema

_OWN_KEYS = config_schema()["$defs"]["server"]["properties"]["oauth"]["properties"]
_SPELLINGS = {key: (key,) for key in _OWN_KEYS} | {
    "clientId": ("clientId", "client_id", "CLIENT_ID"),
    "clientSecret": ("clientSecret", "client_secret", "CLIENT_SECRET"),
    "scopes": ("scopes", "scope"),
    "redirectUri": ("redirectUri", "redirect_uri", "callback_url"),
    "issuer": ("issuer", "authorization_server_issuer"),
}
_PORTS = ("callbackPort", "callback_port")
_DISCOVERED = ("enabled", "authorizationUrl", "tokenUrl")


def translate_oauth(server: JSON, client: Client, settings: JSON, note: Callable[[str], None]) -> None:
    """Replace what an entry says about signing in by KOTA's `oauth`. `settings` is the client's whole file."""
    if "url" not in server or server.get("oauth") is False:
        return
    given = table(server, "auth") | table(server, "oauth")  # Cursor calls it auth
    given |= table(server.pop("oauthClient", None))  # Cline
    given |= {key.removeprefix("oauth_"): server.pop(key) for key in ("scopes", "oauth_resource") if key in server}
    for key in ("auth", "oauth"):
        if isinstance(server.get(key), dict):
            del server[key]
    app = {own: given[key] for own, keys in _SPELLINGS.items() for key in reversed(keys) if _is_set(given.get(key))}
    if isinstance(app.get("scopes"), str):
        app["scopes"] = app["scopes"].split()
    if "clientId" in app and (redirect := _redirect(app, given, client, settings)):
        app["redirectUri"] = redirect
    known = {*_PORTS, *_DISCOVERED, *(key for keys in _SPELLINGS.values() for key in keys)}
    if lost := [f"oauth.{key}" for key in given if key not in known]:
        note(f"{', '.join(lost)}: not carried over")
    if app:
        server["oauth"] = app


def _is_set(value: object) -> bool:
    return value not in (None, "", [])


def _redirect(app: JSON, given: JSON, client: Client, settings: JSON) -> str | None:
    """The address that the app was registered with, which the provider will insist on."""
    port = next((given[key] for key in _PORTS if given.get(key)), settings.get("mcp_oauth_callback_port"))
    if address := str(app.get("redirectUri") or settings.get("mcp_oauth_callback_url") or ""):
        try:
            parts = urlsplit(address)
            lacks_port = port and parts.port is None and parts.hostname in ("localhost", "127.0.0.1")
        except ValueError:
            return address
        return address.replace(parts.netloc, f"{parts.netloc}:{port}", 1) if lacks_port else address
    if client.like == "opencode":
        return f"http://127.0.0.1:{port or 19876}/mcp/oauth/callback"
    return f"http://{'127.0.0.1' if client.key == 'codex' else 'localhost'}:{port}/callback" if port else None

"""The console's routes: its files for anyone, its actions for the owner or an admin, and each user's accounts."""

import hmac
import inspect
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

from kota_audit import History
from kota_console._accounts import ACCOUNT_CHANGES, Accounts
from kota_console._actions import CHANGES, Actions
from kota_console._announcement import folder_of
from kota_console._keys import Sessions, Visit
from kota_console._links import Links
from kota_console._managing import MANAGING_CHANGES, Managing, Updates
from kota_console._records import Records
from kota_console._rights import rights_of
from kota_console._waiting import Waiting
from kota_core import (
    JSON,
    Bundle,
    Caller,
    Connection,
    HttpRequest,
    HttpResponse,
    KotaError,
    current_connection,
    encode_json,
)
from kota_policy import grants_of

INSTANCE_HEADER = "x-kota-instance"
_KEY_HEADER = "x-kota-console"
_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".txt": "text/plain"}
_POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'"
_HEADERS = {
    "content-security-policy": f"{_POLICY}; form-action 'none'; frame-ancestors 'none'",
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
}
_LONGEST_SIGN_IN = 1000
_OWNER = Caller("console")


def proof(secret: str, challenge: str) -> str:
    return hmac.new(secret.encode(), challenge.encode(), "sha256").hexdigest()


class Site:
    def __init__(self, bundle: Bundle, secret: str, links: Links) -> None:
        """`secret` is also in this gateway's announcement."""
        self._bundle = bundle
        self._gateway = bundle.gateway
        self._secret = secret
        self._links = links
        self._own_sessions = self._new_sessions()
        self._updates = Updates()
        self._files = {path.name: path for path in _STATIC.iterdir()}

    def _new_sessions(self) -> Sessions:
        return Sessions(folder_of(self._gateway), self._connection)

    @property
    def _connection(self) -> Connection | None:
        return current_connection() if self._gateway.process.is_resident else None

    @property
    def _sessions(self) -> Sessions:
        """A key must end with its `kota ui`, since the page goes on sending it to whoever has the port next."""
        return connection.state(self._new_sessions) if (connection := self._connection) else self._own_sessions

    def page(self, request: HttpRequest) -> HttpResponse:
        if request.path in ("/", "/ui/"):
            return HttpResponse(status=302, headers={"location": "ui" if request.path == "/" else "../ui"})
        if "account" in request.params:  # a sign-in's answer, which only the page that began it can use
            answer = f"{quote(unquote(request.params['account']), safe='')}?{urlencode(request.query)}"
            return HttpResponse(status=302, headers={**_HEADERS, "location": f"../../ui#back/{answer}"})
        if (path := self._files.get(request.params.get("file", "index.html"))) is None:
            return _answer({"error": "There is no such file."}, 404)
        headers = {**_HEADERS, "content-type": f"{_TYPES[path.suffix]}; charset=utf-8"}
        if challenge := request.headers.get(INSTANCE_HEADER):
            headers[INSTANCE_HEADER] = proof(self._secret, challenge)
        return HttpResponse(path.read_bytes(), headers=headers)

    async def for_owner(self, request: HttpRequest) -> HttpResponse:
        action, key = request.params["action"], request.headers.get(_KEY_HEADER, "")
        if action == "ways":
            return _answer({"issuer": bool(self._gateway.collect("kota_browser_sign_ins"))})
        if action == "sign_in":
            if opened := len(key) < _LONGEST_SIGN_IN and self._sessions.begin(key):
                return _answer({"key": opened})
            return _answer({"error": "This link has been used, or has expired. Run kota ui for a new one."}, 401)
        if not (visit := self._sessions.visit_of(key)):
            return _answer({"error": "You are not signed in. Run kota ui for a link.", "signed_out": True}, 401)
        if action == "sign_out":
            self._sessions.end(key)
            return _answer({})
        return await self._act(request, _OWNER, visit)

    async def for_admin(self, request: HttpRequest) -> HttpResponse:
        caller = request.caller
        if caller.user is not None:
            return _answer(
                {"error": "These pages show the owner's things, so they need a token made with --owner."}, 403
            )
        if caller.name == Caller().name:
            # Without a token, any page in the owner's browser that this Origin check admits would be the owner.
            if not self._gateway.environ.get("MCP_AUTH_TOKEN", "").strip():
                return _answer({"error": "This gateway has no tokens. Run kota ui for a link."}, 401)
            caller = _OWNER
        elif not self._may_use_everything(caller):
            return _answer(
                {"error": "The console shows everything, so it needs an --admin token that may use everything."}, 403
            )
        return await self._act(request, caller)

    async def for_user(self, request: HttpRequest) -> HttpResponse:
        return await self._act(request, request.caller)

    def _may_use_everything(self, caller: Caller) -> bool:
        """By its grants where it has any, since the catalog lacks the tools of a server that is not listed yet."""
        if grants := grants_of(caller):
            whole = (each for each in grants if each.admin and not each.read_only and "*" in each.allow)
            return any(not any(glob.startswith("!") for glob in each.allow) for each in whole)
        return caller.permits is None or all(map(caller.permits, self._gateway.catalog.values()))

    async def _act(self, request: HttpRequest, caller: Caller, visit: Visit | None = None) -> HttpResponse:
        name, given, bundle = request.params["action"], request.json(), self._bundle
        rights = rights_of(visit, is_local=request.is_local)
        groups: list[object] = [Waiting(bundle, caller, visit.lineage if visit else (), rights)]
        if caller.user:
            groups += [Accounts(self._gateway, self._links, caller)]
        else:
            groups += [Actions(bundle, caller, rights), Records(bundle), Managing(self._gateway, self._updates)]
        group = next((each for each in groups if hasattr(each, name)), None)
        if name.startswith("_") or group is None:
            return _answer({"error": "There is no such action."}, 404)
        if isinstance(group, Managing) and rights.why_not_manage:
            return _answer({"error": rights.why_not_manage}, 403)
        action = getattr(group, name)
        types = {key: each.annotation for key, each in inspect.signature(action).parameters.items()}
        if not isinstance(given, dict) or {key: type(value) for key, value in given.items()} != types:
            return _answer({"error": f"{name} takes {', '.join(types) or 'an empty object'}. Reload the page."}, 400)
        outcome = "error"
        try:
            answer, outcome = await action(**given), "ok"
            return _answer(answer)
        except KotaError as error:
            return _answer({"error": self._gateway.secrets.redact(str(error))}, 400)
        finally:
            if name in CHANGES:
                await self._record(caller, name, given, outcome)
            elif name in (*ACCOUNT_CHANGES, *MANAGING_CHANGES):  # the rest of what was given is secret
                await self._record(caller, name, {"name": given["name"][:200]}, outcome)

    async def _record(self, caller: Caller, action: str, given: JSON, outcome: str) -> None:
        try:
            await self._bundle.run(self._gateway.service(History).note, caller.name, "console", action, given, outcome)
        except KotaError as error:  # the change has been made, and its maker must be told so
            self._gateway.warn(f"{caller.name} used {action} in the console with {given}, unrecorded: {error}")


def _answer(value: JSON, status: int = 200) -> HttpResponse:
    return HttpResponse(encode_json(value), status, {**_HEADERS, "content-type": "application/json"})

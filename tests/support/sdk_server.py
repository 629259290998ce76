"""A server made with the official SDK, for both eras. Usage: sdk_server.py TRANSPORT [PORT] [oauth [people]]"""

import asyncio
import os
import secrets
import sys
import time
from typing import Annotated

from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthToken
from pydantic import BaseModel, Field
from starlette.responses import HTMLResponse, RedirectResponse


class Issuer:
    """An authorization server that approves everyone, and rotates refresh tokens."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued = 0
        self.people = {}
        """Whose each code and token is."""

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex(16)
        fields = params.model_dump(include={"code_challenge", "redirect_uri", "redirect_uri_provided_explicitly"})
        self.codes[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 60, client_id=client.client_id, **fields
        )
        back = construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)
        return construct_redirect_uri(f"{URL}/who", code=code, back=back) if "people" in sys.argv else back

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(client, authorization_code.code)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self._issue(client, refresh_token.token)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        pass

    def _issue(self, client, proof):
        self.issued += 1
        access, refresh = f"access-{secrets.token_hex(16)}", f"refresh-{secrets.token_hex(16)}"
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=[], resource=f"{URL}/mcp")
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        self.people[access] = self.people[refresh] = self.people.get(proof)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


class Name(BaseModel):
    name: str


TRANSPORT, PORT = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 0
URL = f"http://127.0.0.1:{PORT}"
issuer, protection, cancelled = Issuer(), {}, []
if "oauth" in sys.argv:
    registration = ClientRegistrationOptions(enabled=True)
    settings = AuthSettings(issuer_url=URL, resource_server_url=f"{URL}/mcp", client_registration_options=registration)
    protection = {"auth_server_provider": issuer, "auth": settings}
server = MCPServer("sdk", log_level="ERROR", **protection)


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


@server.tool(structured_output=False)
def bulk(size: int) -> str:
    return "z" * size


@server.tool()
def facts(ctx: Context) -> dict:
    request = ctx.request_context.request
    headers = dict(request.headers) if request else {}
    version = ctx.request_context.protocol_version
    return {"pid": os.getpid(), "headers": headers, "version": version, "cancelled": len(cancelled)}


@server.tool()
def locate(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return region


@server.tool()
async def wait(seconds: float, ctx: Context) -> str:
    await ctx.report_progress(1)
    try:
        await asyncio.sleep(seconds)
    except asyncio.CancelledError:
        cancelled.append(seconds)
        raise
    return "done"


@server.tool()
async def ask(ctx: Context, seconds: float = 0) -> str:
    await asyncio.sleep(seconds)
    return (await ctx.elicit("Name?", Name)).data.name


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(add, name="grown")
    stateless = ctx.request_context.protocol_version >= "2026"
    await (ctx.notify_tools_changed() if stateless else ctx.session.send_tool_list_changed())
    return "grown"


@server.tool()
def expire(refresh_too: bool = False) -> int:
    """Forget the access tokens, and say how many have been issued."""
    issuer.access.clear()
    if refresh_too:
        issuer.refresh.clear()
    return issuer.issued


if "people" in sys.argv:

    @server.custom_route("/who", methods=["GET", "POST"])
    async def log_in(request):
        if request.method == "GET":
            return HTMLResponse('<form method="post"><input name="name" aria-label="Name"></form>')
        issuer.people[request.query_params["code"]] = (await request.form())["name"]
        return RedirectResponse(request.query_params["back"], 303)

    @server.tool()
    def whoami(ctx: Context) -> dict:
        request = ctx.request_context.request
        return {"name": issuer.people[request.headers["authorization"].split()[1]], "port": request.client.port}


server.run(TRANSPORT, **({"port": PORT} if PORT else {}))

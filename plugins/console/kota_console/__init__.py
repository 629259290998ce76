"""The console at /ui, `kota ui`, which signs in to it, and the status page at /status."""

import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, Any

from attrs import frozen

from kota_console._announcement import announced
from kota_console._errand import METHOD, serve_console
from kota_console._links import Links
from kota_console._status import add_status_page
from kota_console._status.calls import RecentCalls
from kota_core import JSON, Bundle, Command, ConfigError, Connection, Gateway, Hook, HttpRequest, HttpResponse, hookimpl

if TYPE_CHECKING:
    from kota_console._site import Site

__all__: list[str] = []


@frozen
class ConsoleSettings:
    url: Annotated[str | None, "Where users' browsers reach this gateway; by default where it listens."] = None


class _Secret(str):
    """By which this gateway proves to be the one that has announced itself."""


@hookimpl
def kota_register(bundle: Bundle) -> None:
    secret, url = os.urandom(16).hex(), bundle.settings(ConsoleSettings).url
    if url is not None and not re.fullmatch(r"https?://[^\s?#]+", url):
        raise ConfigError(
            f"{bundle.gateway.home / 'kota.toml'}: console.url: expected one like https://kota.example.com."
        )
    links = Links(bundle.gateway, url)
    # Outside every other, so that the wait for a person uses up no limit.
    bundle.add_interceptor(links.intercept, phase="resolve", order=0, for_owner=False)

    @cache
    def site() -> "Site":
        from kota_console._site import Site

        return Site(bundle, secret, links)

    async def page(request: HttpRequest) -> HttpResponse:
        return site().page(request)

    async def for_owner(request: HttpRequest) -> HttpResponse:
        return await site().for_owner(request)

    async def for_admin(request: HttpRequest) -> HttpResponse:
        return await site().for_admin(request)

    async def for_user(request: HttpRequest) -> HttpResponse:
        return await site().for_user(request)

    for path in ("/", "/ui", "/ui/", "/ui/static/{file}", "/ui/back/{account}"):
        bundle.add_route(path, page, public=True)
    bundle.add_route("/ui/owner/{action}", for_owner, methods=["POST"], public=True)
    bundle.add_route("/ui/admin/{action}", for_admin, methods=["POST"])
    bundle.add_route("/ui/user/{action}", for_user, methods=["POST"], for_users=True)
    bundle.add_lifespan(partial(announced, bundle.gateway, secret))
    bundle.provide(_Secret, _Secret(secret))
    add_status_page(bundle)


@hookimpl
def kota_errands(bundle: Bundle) -> list[tuple[str, Callable[[Connection, JSON], Awaitable[JSON]]]]:
    async def serve(connection: Connection, params: JSON) -> JSON:
        return await serve_console(bundle.gateway, bundle.gateway.service(_Secret), connection, params)

    return [(METHOD, serve)]


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("--no-browser", action="store_true", help="only print the link")
    parser.add_argument(
        "--port", type=int, default=0, help="serve it on this port; default that of `kota serve`, or a free one"
    )


async def _ui(gateway: Gateway, arguments: Namespace) -> None:
    from kota_console._command import run

    await run(gateway, arguments)


@hookimpl
def kota_commands() -> list[Command]:
    return [Command("ui", "Open the console in a browser.", _ui, _configure, group="Use")]


@hookimpl
def kota_forget_user(bundle: Bundle) -> list[Callable[[str], object]]:
    return [bundle.gateway.service(RecentCalls).forget]


@hookimpl
def kota_hookspecs() -> list[Hook[Any]]:
    maker: Any = Callable[[Gateway], object]
    return [
        Hook("kota_browser_sign_ins", str, "Return the issuer at which `/oidc/begin` signs a browser in."),
        Hook("kota_server_editors", maker, "Return what gives the console a way to add, edit and remove servers."),
        Hook("kota_server_listings", maker, "Return what gives the console a registry to add servers from."),
        Hook("kota_server_versions", maker, "Return what gives the console a way to lock and update servers."),
    ]

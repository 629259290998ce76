"""The console at /ui, and `kota ui`, which signs in to it."""

import os
from argparse import ArgumentParser, Namespace
from functools import cache, partial
from typing import TYPE_CHECKING

from kota_console._announcement import announced
from kota_core import Bundle, Command, Gateway, HttpRequest, HttpResponse, hookimpl

if TYPE_CHECKING:
    from kota_console._site import Site

__all__: list[str] = []


@hookimpl
def kota_register(bundle: Bundle) -> None:
    secret = os.urandom(16).hex()

    @cache
    def site() -> "Site":
        from kota_console._site import Site

        return Site(bundle, secret)

    async def page(request: HttpRequest) -> HttpResponse:
        return site().page(request)

    async def for_owner(request: HttpRequest) -> HttpResponse:
        return await site().for_owner(request)

    async def for_admin(request: HttpRequest) -> HttpResponse:
        return await site().for_admin(request)

    for path in ("/", "/ui", "/ui/", "/ui/static/{file}"):
        bundle.add_route(path, page, public=True)
    bundle.add_route("/ui/owner/{action}", for_owner, methods=["POST"], public=True)
    bundle.add_route("/ui/admin/{action}", for_admin, methods=["POST"])
    bundle.add_lifespan(partial(announced, bundle.gateway, secret))


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("--no-browser", action="store_true", help="only print the link")
    parser.add_argument("--port", type=int, default=0, help="where to serve it if no gateway does; default a free one")


async def _ui(gateway: Gateway, arguments: Namespace) -> None:
    from kota_console._command import run

    await run(gateway, arguments)


@hookimpl
def kota_commands() -> list[Command]:
    return [Command("ui", "Open the console in a browser.", _ui, _configure, group="Use")]

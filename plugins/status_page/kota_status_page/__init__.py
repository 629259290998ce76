"""The status page, at /status under `kota serve`."""

from collections.abc import Callable
from functools import partial

from kota_core import Bundle, HttpRequest, HttpResponse, hookimpl
from kota_status_page._calls import RecentCalls

__all__: list[str] = []


@hookimpl
def kota_register(bundle: Bundle) -> None:
    calls = RecentCalls(bundle.gateway)

    async def page(request: HttpRequest) -> HttpResponse:
        from kota_status_page._facts import gather
        from kota_status_page._page import respond

        return respond(await gather(bundle.gateway, calls, request.caller, request.query.get("q", "")))

    bundle.add_lifespan(partial(calls.recording, bundle))
    bundle.add_route("/status", page)
    bundle.provide(RecentCalls, calls)


@hookimpl
def kota_forget_user(bundle: Bundle) -> list[Callable[[str], object]]:
    return [bundle.gateway.service(RecentCalls).forget]

"""The status page, at /status under `kota serve`."""

from functools import partial

from kota_console._status.calls import RecentCalls
from kota_core import Bundle, HttpRequest, HttpResponse


def add_status_page(bundle: Bundle) -> None:
    calls = RecentCalls(bundle.gateway)

    async def page(request: HttpRequest) -> HttpResponse:
        from kota_console._status.facts import gather
        from kota_console._status.page import respond

        if calls.is_off():
            return HttpResponse(b"The status page is switched off.", 404, {"content-type": "text/plain"})
        return respond(await gather(bundle.gateway, calls, request.caller, request.query.get("q", "")))

    bundle.add_lifespan(partial(calls.recording, bundle))
    bundle.add_route("/status", page)
    bundle.provide(RecentCalls, calls)

"""What a team's callers may use, and how much. The plugins that identify callers make them with `caller_with`."""

from collections.abc import Awaitable
from typing import Annotated

from attrs import frozen

from kota_core import JSON, Bundle, Call, Handler, NamePatterns, hookimpl, wire
from kota_policy._confirm import confirmed
from kota_policy._grants import Access, Grant, caller_with, grants_of
from kota_policy._limits import Limiter, LocalLimiter, OverLimit, counts, limited

__all__ = ["Grant", "Limiter", "OverLimit", "caller_with", "grants_of"]


@frozen
class PolicySettings:
    confirm: Annotated[tuple[str, ...], "Globs of the tools that run only after the user has agreed."] = ()


@hookimpl
def kota_register(bundle: Bundle) -> None:
    local, to_confirm = LocalLimiter(), NamePatterns(bundle.settings(PolicySettings).confirm)

    def limit(call: Call, proceed: Handler) -> Awaitable[JSON]:
        access = call.caller.permits
        if isinstance(access, Access) and (access.rate or access.concurrency) and counts(call):
            return limited(bundle.gateway.find_service(Limiter) or local, access, call, proceed)
        return proceed(call)

    def confirm(call: Call, proceed: Handler) -> Awaitable[JSON]:
        # A name that its server does not list may be another spelling of one that needs confirming.
        unlisted = call.entry.name not in bundle.gateway.catalog
        asks = call.method in ("tools/call", wire.ROUTE_METHOD) and (unlisted or to_confirm.matches(call.entry.names))
        # This one only gives its user the link to connect a server. The real tool comes here after that.
        stands_in = call.entry.original_name == "" and call.entry.renamed is not None
        return confirmed(call, proceed) if asks and not stands_in else proceed(call)

    bundle.add_interceptor(limit, order=10)
    if to_confirm:
        bundle.add_interceptor(confirm, order=20)
        bundle.mark_configured()

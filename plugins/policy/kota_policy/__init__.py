"""What callers may use, and how much. The plugins that identify callers make them with `caller_with`."""

from collections.abc import Awaitable
from typing import Literal

from kota_core import JSON, Bundle, Call, Handler, Rule, ToolFilter, hookimpl
from kota_policy._blocklist import SecurityFilter
from kota_policy._confirm import Confirmation, PolicySettings
from kota_policy._grants import Access, Grant, caller_with, grants_of, is_admin
from kota_policy._limits import Limiter, LocalLimiter, OverLimit, counts, limited

__all__ = ["Grant", "Limiter", "OverLimit", "Policy", "caller_with", "grants_of", "is_admin"]


class Policy:
    """The table `[policy]`. Get it with `gateway.service(Policy)`."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle

    def default(self) -> Literal["allow", "ask", "deny"]:
        """What happens to a call that no rule decides, by the file as it is now. Raises `ConfigError`."""
        return self._bundle.settings(PolicySettings, fresh=True).default


@hookimpl
def kota_register(bundle: Bundle) -> None:
    local = LocalLimiter()

    def limit(call: Call, proceed: Handler) -> Awaitable[JSON]:
        access = call.caller.permits
        if isinstance(access, Access) and (access.rate or access.concurrency) and counts(call):
            return limited(bundle.gateway.find_service(Limiter) or local, access, call, proceed)
        return proceed(call)

    bundle.add_interceptor(limit, phase="limit", for_owner=False)
    bundle.provide(Policy, Policy(bundle))


@hookimpl
def kota_rules(bundle: Bundle) -> list[Rule]:
    return [Confirmation(bundle).rule]


@hookimpl
def kota_filters(bundle: Bundle) -> list[ToolFilter]:
    return [SecurityFilter(bundle.gateway)]

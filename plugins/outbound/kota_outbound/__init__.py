"""Outbound HTTP. Get an `Api` with `gateway.service(Outbound).api(...)`."""

from typing import Annotated

import attrs

import kota_core

from ._api import Api, Outbound
from ._messages import ApiError, Auth, Reply, Request, Send, segment
from ._paging import in_parallel, read_available, read_pages, try_each
from ._periods import read_period

__all__ = [
    "Api",
    "ApiError",
    "Auth",
    "Outbound",
    "Reply",
    "Request",
    "Send",
    "in_parallel",
    "read_available",
    "read_pages",
    "read_period",
    "segment",
    "try_each",
]


@attrs.frozen(eq=False, repr=False, slots=False)
class _Settings:
    timeout: Annotated[float, "Seconds for one request.", {"exclusiveMinimum": 0}] = 20
    retries: Annotated[int, "Further attempts at a request that is safe to repeat.", {"minimum": 0}] = 2
    backoff: Annotated[float, "Seconds before the first retry; it doubles.", {"minimum": 0}] = 0.5
    longest_wait: Annotated[float, "The longest Retry-After that a call waits out.", {"minimum": 0}] = 10


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    settings = bundle.settings(_Settings)
    outbound = Outbound(
        settings.timeout, settings.retries, settings.backoff, settings.longest_wait, bundle.gateway.environ
    )
    bundle.provide(Outbound, outbound)
    bundle.add_lifespan(outbound.pool.lifespan)

"""The user's time zone, and dates as people write them. Ask for the service with `gateway.service(Clock)`."""

from typing import Annotated

import attrs

import kota_core

from ._clock import Clock
from ._days import DateOrder

__all__ = ["Clock"]


@attrs.frozen
class _Settings:
    date_order: Annotated[DateOrder | None, "How to read 03/04/2026. Unset, such a date is refused."] = None


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    bundle.provide(Clock, Clock(bundle.gateway.timezone, bundle.settings(_Settings).date_order))

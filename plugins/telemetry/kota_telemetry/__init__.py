"""`/metrics`, `/ready` and JSON logs."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from attrs import frozen

from kota_core import Bundle, Hook, hookimpl
from kota_telemetry._logs import log_as_json
from kota_telemetry._metrics import Metrics
from kota_telemetry._readiness import ready

__all__: list[str] = []


@frozen
class TelemetrySettings:
    log_format: Annotated[Literal["text", "json"], "How logs are written to stderr."] = "text"


@hookimpl
def kota_register(bundle: Bundle) -> None:
    if bundle.settings(TelemetrySettings).log_format == "json":
        log_as_json()
    metrics = Metrics(bundle.gateway)
    bundle.provide(Metrics, metrics)
    bundle.add_lifespan(partial(metrics.counting, bundle))
    bundle.add_route("/metrics", metrics.scrape)
    bundle.add_route("/ready", partial(ready, bundle.gateway), public=True)


@hookimpl
def kota_forget_user(bundle: Bundle) -> list[Callable[[str], object]]:
    return [bundle.gateway.service(Metrics).forget]


@hookimpl
def kota_hookspecs() -> list[Hook[Any]]:
    return [
        Hook(
            "kota_readiness",
            tuple[str, Callable[..., Any]],
            "Return checks for `/ready`: a name, and an async function that raises.",
        )
    ]

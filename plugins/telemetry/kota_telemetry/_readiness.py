"""Whether this gateway should get traffic. Plugins add `(name, async function)` pairs from `kota_readiness`."""

import asyncio

from kota_core import Gateway, HttpRequest, HttpResponse

_CHECK_SECONDS = 2


async def ready(gateway: Gateway, _: HttpRequest) -> HttpResponse:
    checks = gateway.collect("kota_readiness")
    waits = (asyncio.wait_for(check(), _CHECK_SECONDS) for _, check in checks)
    outcomes = await asyncio.gather(*waits, return_exceptions=True)
    # Only names, since anyone may ask.
    failing = [name for (name, _), outcome in zip(checks, outcomes, strict=True) if isinstance(outcome, BaseException)]
    status = "draining" if gateway.process.is_stopping else "unavailable" if failing else "ready"
    return HttpResponse.json({"status": status, "failing": failing}, 200 if status == "ready" else 503)

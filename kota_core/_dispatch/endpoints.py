"""Checking what a client has chosen to see."""

from kota_core._api.callers import DEFAULT_VIEW, Endpoint
from kota_core._api.filters import FilterContext
from kota_core._api.gateway import Gateway
from kota_core._api.hookspecs import PRESETS
from kota_core._base.errors import KotaError, did_you_mean
from kota_core._dispatch.switches import no_such_preset


async def check_endpoint(gateway: Gateway, endpoint: Endpoint) -> None:
    """A wrong view, task type, preset or bundle should stop a command, and not fail each list."""
    presets, installed = (gateway.bundles.context or {}).get("presets") or {}, gateway.bundles.installed
    if endpoint.context is not None:
        names = [*presets, *(name for given in gateway.collect(PRESETS) for name in given())]
        if endpoint.context not in names:
            raise no_such_preset(endpoint.context, names)
    for key in sorted((endpoint.bundles or set()) - installed.keys()):
        raise KotaError(f"--bundles: no bundle named {key} is installed.{did_you_mean(key, installed)}")
    if (endpoint.task_type or endpoint.view != DEFAULT_VIEW) and not endpoint.server:
        await gateway.gate.get_available_tools(FilterContext(view=endpoint.view, task_type=endpoint.task_type))

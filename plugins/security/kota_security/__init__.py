"""The blocklist of `filter-config.json`."""

from kota_core import Bundle, ToolFilter, hookimpl
from kota_security._filter import SecurityFilter

__all__ = ["SecurityFilter"]


@hookimpl
def kota_filters(bundle: Bundle) -> list[ToolFilter]:
    return [SecurityFilter(bundle.gateway)]

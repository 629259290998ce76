"""The blocklist of `filter-config.json`."""

from kota_core import ToolFilter, hookimpl
from kota_security._filter import SecurityFilter

__all__ = ["SecurityFilter"]


@hookimpl
def kota_filters() -> list[ToolFilter]:
    return [SecurityFilter()]

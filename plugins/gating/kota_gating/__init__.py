"""The filters that narrow a tool list to the task at hand. They hide tools, and deny none."""

from kota_core import Bundle, ToolFilter, hookimpl
from kota_gating._intent import IntentClassifier
from kota_gating._resources import ResourceFilter
from kota_gating._task_types import TaskTypeFilter
from kota_search import ToolSearch

__all__ = ["IntentClassifier", "ResourceFilter", "TaskTypeFilter"]


@hookimpl
def kota_filters(bundle: Bundle) -> list[ToolFilter]:
    search = bundle.gateway.service(ToolSearch)
    return [IntentClassifier(search), TaskTypeFilter(), ResourceFilter(search)]

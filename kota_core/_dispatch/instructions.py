"""The server instructions of the full gateway."""

import re
from collections.abc import Callable

from kota_core._api.callers import Caller
from kota_core._api.entries import Entry
from kota_core._api.filters import Tools
from kota_core._dispatch.registry import Registry

_WORD = re.compile(r"[\w-]+")


def instructions_for(
    registry: Registry, caller: Caller, listed: Tools, offers: Callable[[str], bool], permits: Callable[[Entry], bool]
) -> str:
    """The plugins' paragraphs, less those that send the model to a bundle's tool that it cannot see."""
    texts: list[str] = []
    for key, plugin in registry.active.items():
        if plugin.instructions and plugin.unavailable is None and offers(key):
            texts += plugin.instructions if caller.permits is None or any(map(permits, plugin.offered_entries)) else ()
    texts += [source.instructions(caller) for source in registry.sources]
    tools = registry.catalog.tools

    def is_out_of_sight(word: str) -> bool:
        return word in tools and word not in listed and tools[word].original_name is None and "_" in word

    paragraphs = [paragraph for text in texts if text for paragraph in text.split("\n\n")]
    return "\n\n".join(each for each in paragraphs if not any(map(is_out_of_sight, _WORD.findall(each))))

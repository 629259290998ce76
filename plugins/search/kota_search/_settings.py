"""The table `[search]` of `kota.toml`."""

from typing import Annotated

from attrs import frozen

from kota_search._answers import Detail


@frozen
class Settings:
    pinned: Annotated[tuple[str, ...], "Names or globs of tools that the search view lists too."] = ()
    wait: Annotated[float, "Seconds that a search waits for servers to list their tools.", {"minimum": 0}] = 10
    detail: Annotated[Detail, "What the search view's answers give of each tool."] = "schema"

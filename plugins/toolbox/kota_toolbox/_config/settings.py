"""The table `[toolbox]` of `kota.toml`."""

from typing import Annotated

from attrs import frozen


@frozen
class ToolboxSettings:
    name_limit: Annotated[int, "The longest tool name to expose.", {"minimum": 24, "maximum": 128}] = 52
    user_programs: Annotated[int, "How many programs may run with users' secrets at a time.", {"minimum": 1}] = 32
    user_links: Annotated[int, "How many users' links to remote servers may be open at a time.", {"minimum": 1}] = 256
    user_idle: Annotated[float, "Seconds without a call after which either is stopped.", {"minimum": 1}] = 300

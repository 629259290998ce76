"""The table `[scripts]` of `kota.toml`."""

from typing import Annotated

from attrs import frozen


@frozen
class Limits:
    seconds: Annotated[
        float, "A script's own time, without its waits for tools.", {"minimum": 0.01, "maximum": 3600}
    ] = 30
    megabytes: Annotated[int, "Its memory.", {"minimum": 1, "maximum": 65536}] = 128
    calls: Annotated[int, "Its calls of tools.", {"minimum": 1, "maximum": 1_000_000}] = 1000
    characters: Annotated[int, "Of its value, and again of what it prints.", {"minimum": 100}] = 100_000

"""The table `[audit]` of `kota.toml`."""

from typing import Annotated, Literal

from attrs import frozen

Whose = Literal["team", "all", "none"]


@frozen
class AuditSettings:
    record: Annotated[Whose, "Whose calls: those of tokens and JWTs, or the owner's too."] = "team"
    arguments: Annotated[bool, "Record the arguments' values too, with secrets masked."] = False
    results: Annotated[bool, "Record the beginning of each result too, with secrets masked."] = False
    retention_days: Annotated[float, "Delete older records; 0 keeps them all.", {"minimum": 0, "maximum": 36500}] = 90

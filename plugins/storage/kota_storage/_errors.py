"""The failure that storage explains to its callers."""

import kota_core


class StorageError(kota_core.ToolError):
    """The database cannot do what was asked. The message says why."""


class SpaceGone(StorageError):
    """A user's file or schema is not there, as after they were erased."""

    def __init__(self, place: object) -> None:
        super().__init__(
            f"Database: a user's data is missing from {place}. Put it back, or start them anew with `kota user erase`."
        )


class PartlyRestored(kota_core.KotaError):
    """A restore failed after some of its parts were committed."""

"""The failure that storage explains to its callers."""

import kota_core


class StorageError(kota_core.ToolError):
    """The database cannot do what was asked. The message says why."""

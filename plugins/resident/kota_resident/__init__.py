"""One resident gateway serves every `kota stdio`.

Each launch of `kota` imports this package, so it imports next to nothing. The hooks are in `_plugin`.
"""

import os

__all__ = ["folder_of_sockets"]


def folder_of_sockets(home: str) -> str:
    """Where a home's residents listen. Whoever can reach that has the owner's rights."""
    return os.path.join(home, "resident")

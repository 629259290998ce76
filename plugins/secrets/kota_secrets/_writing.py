"""What other plugins may do to the store."""

from typing import Protocol


class WritableSecrets(Protocol):
    """Get it with `gateway.service(WritableSecrets)`."""

    def set(self, name: str, value: str) -> None:
        """Keep `value` as `${secret:NAME}`. It blocks, and raises a `KotaError` with the fix."""

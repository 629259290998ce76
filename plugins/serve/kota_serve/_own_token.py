"""The token of a gateway that cannot tell its owner from the machine's other users."""

import io
import os
from pathlib import Path

from kota_core import ConfigError, StartupError, TextFile

VARIABLE = "MCP_AUTH_TOKEN"


def token_in(path: Path) -> str:
    """The one in this `.env`, where it is put if there is none. `--connect` finds it there too."""
    from dotenv import dotenv_values

    token = os.urandom(32).hex()

    def with_token(text: str) -> str:
        nonlocal token
        if found := (dotenv_values(stream=io.StringIO(text, newline=None)).get(VARIABLE) or "").strip():
            token = found  # another gateway has been quicker
            return text
        newline = "\r\n" if "\r\n" in text else "\n"
        return text + newline * (not text.endswith("\n") and bool(text)) + f"{VARIABLE}={token}{newline}"

    try:
        if path.exists():
            path.chmod(path.stat().st_mode & 0o700)
        TextFile(path).update_text(with_token)
    except (ConfigError, OSError) as error:
        raise StartupError(
            f"This system cannot tell its users apart, so KOTA needs a token, and could not keep one: {error} "
            f"Set {VARIABLE} to a long random value."
        ) from None
    return token

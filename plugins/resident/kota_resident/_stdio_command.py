"""The command line of a `kota stdio` that KOTA starts for itself."""

import sys

from kota_core import Gateway


def stdio_command(gateway: Gateway, module: str) -> list[str]:
    """On this gateway's Python and config. It runs the `main` of `module`, and logs only errors."""
    config = ["--config", str(gateway.process.config)] if gateway.process.config else []
    return [sys.executable, "-P", "-c", f"from {module} import main; main()", "stdio", "--log-level=error", *config]

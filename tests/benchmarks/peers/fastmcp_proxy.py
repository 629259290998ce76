"""FastMCP's proxy at its defaults. Arguments: a client-style config file, and a port for HTTP."""

import json
import sys
from pathlib import Path

from fastmcp.server import create_proxy

config, *port = sys.argv[1:]
listening = {"transport": "http", "host": "127.0.0.1", "port": int(port[0])} if port else {}
create_proxy(json.loads(Path(config).read_text())).run(show_banner=False, log_level="error", **listening)

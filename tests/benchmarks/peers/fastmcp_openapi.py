"""FastMCP's `from_openapi` at its defaults. Arguments: a description, and the URL of an API to serve it for.

Without the URL, it lists the tools and prints how many there are.
"""

import asyncio
import json
import sys
from pathlib import Path

import httpx2
from fastmcp import FastMCP

file, *url = sys.argv[1:]
client = httpx2.AsyncClient(base_url=url[0] if url else "http://127.0.0.1")
server = FastMCP.from_openapi(json.loads(Path(file).read_bytes()), client=client)
if url:
    server.run(show_banner=False, log_level="error")
else:
    print(len(asyncio.run(server.list_tools())))

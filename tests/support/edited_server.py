"""A server that its author keeps editing. Its code is a file beside it."""

import json
import sys
from pathlib import Path

from support.servers import HERE

_LOADER = """import runpy, sys
sys.argv[1] = open(sys.argv[1]).read()
runpy.run_path(sys.argv[2])"""


class EditedServer:
    def __init__(self, folder: Path):
        (folder / "src").mkdir(parents=True)
        self.folder, self.code = folder, folder / "src/ways.json"
        self.write()

    def write(self, *more_tools, **ways):
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in more_tools]
        self.code.write_text(json.dumps({"more_tools": tools, **ways}))

    def entry(self, **keys):
        return {
            "command": sys.executable,
            "args": ["-IS", "-c", _LOADER, str(self.code), str(HERE / "upstream.py")],
            **keys,
        }

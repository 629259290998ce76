"""Every scenario that passes against a server must pass through KOTA too. `nox -s conformance` runs this."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.processes import HANDSHAKE, STATELESS, Serving
from support.servers import Listening, free_port, write_config


def scenarios(folder, url, version):
    """Whether each scenario passed, by name."""
    command = [folder / "node_modules/.bin/conformance", "server", "--url", url, "--suite", "all"]
    done = subprocess.run([*command, "--spec-version", version], cwd=folder, capture_output=True, text=True)
    outcomes = {name: mark == "✓" for mark, name in re.findall(r"^([✓✗]) ([\w-]+): \d+ passed", done.stdout, re.M)}
    if not outcomes:
        sys.exit(f"The suite ran no scenario:\n{done.stderr}")
    return outcomes


def main(folder, home):
    port, lost = free_port(), []
    with Listening([sys.executable, folder / "server.py", "--port", port], port) as server:
        write_config(home, {"everything": {"url": f"{server.url}/mcp", "prefix": ""}})
        with Serving(env={"KOTA_HOME": str(home)}) as gateway:
            for version in (HANDSHAKE, STATELESS):
                direct, through = (scenarios(folder, f"{each.url}/mcp", version) for each in (server, gateway))
                counts = f"{sum(direct.values())} directly, {sum(through.values())} through KOTA"
                print(f"{version}: of {len(direct)} scenarios, {counts}")
                lost += [f"{name} ({version})" for name, passed in direct.items() if passed and not through.get(name)]
    return f"These fail only through KOTA: {', '.join(lost)}" if lost else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        sys.exit(main(Path(sys.argv[1]), Path(home)))

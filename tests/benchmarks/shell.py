"""How long `kota call` takes, by itself and through a warm shared gateway: nox -s shell"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from running import table
from support.processes import KOTA
from support.servers import node_server, scripted, write_config

ROUNDS = 15
CALLS = {"A minimal server": ["tiny__echo", "text=hi"], "The reference server, on Node": ["real__echo", "message=hi"]}


def main():
    with tempfile.TemporaryDirectory() as home:
        write_config(Path(home), {"tiny": scripted(), "real": node_server("everything")})
        env = {**os.environ, "KOTA_HOME": home, "KOTA_BRIDGE_LINGER": "5"}
        env.pop("PYTHONDONTWRITEBYTECODE", None)

        def milliseconds(words):
            began = time.perf_counter()
            subprocess.run([KOTA, "call", *words], env=env, check=True, stdout=subprocess.DEVNULL)
            return (time.perf_counter() - began) * 1000

        rows = []
        for name, words in CALLS.items():
            pairs = [(milliseconds(words), milliseconds(["--shared", *words])) for _ in range(ROUNDS + 1)][1:]
            plain, shared = map(statistics.median, zip(*pairs, strict=True))
            rows.append([name, plain, shared, shared / plain])
        print(table(["Server", "`kota call`, ms", "With `--shared`, ms", "Ratio"], rows))
        time.sleep(7)  # for the shared gateway to stop


if __name__ == "__main__":
    main()

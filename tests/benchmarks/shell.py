"""How long `kota call` takes, by itself and with `--shared`, through a cold and a warm resident: nox -s shell"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from running import residents, table, wait_for_end
from support.processes import KOTA
from support.servers import node_server, scripted, write_config

ROUNDS = 15
CALLS = {"A minimal server": ["tiny__echo", "text=hi"], "The reference server, on Node": ["real__echo", "message=hi"]}


def main():
    with tempfile.TemporaryDirectory() as home:
        write_config(Path(home), {"tiny": scripted(), "real": node_server("everything")})
        env = {**os.environ, "KOTA_HOME": home}
        env.pop("PYTHONDONTWRITEBYTECODE", None)

        def milliseconds(words):
            began = time.perf_counter()
            subprocess.run([KOTA, "call", *words], env=env, check=True, stdout=subprocess.DEVNULL)
            return (time.perf_counter() - began) * 1000

        def one_round(words):
            try:
                return [milliseconds([*flags, *words]) for flags in ([], ["--shared"], ["--shared"])]
            finally:
                ending = residents(home)
                subprocess.run([KOTA, "stop"], env=env, check=True, stdout=subprocess.DEVNULL)
                wait_for_end(ending)

        rows = []
        for name, words in CALLS.items():
            rounds = [one_round(words) for _ in range(ROUNDS + 1)][1:]
            plain, cold, warm = map(statistics.median, zip(*rounds, strict=True))
            rows.append([name, plain, cold, warm, warm / plain])
        print(
            table(["Server", "`kota call`, ms", "`--shared`, cold, ms", "`--shared`, warm, ms", "Warm to plain"], rows)
        )


if __name__ == "__main__":
    main()

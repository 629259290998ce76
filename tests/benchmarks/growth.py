"""What context.json adds to launch, and what ten times the tools, servers or payload cost. Exits 1 past a bound.

Each launch is cold: it starts the resident. Memory is the peak of the stub and of the resident.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from clients import Piped, launch_ms
from running import launched, median_ms, megabytes, residents
from support.processes import KOTA
from support.servers import scripted, write_config

LAUNCHES = 21
SECONDS = 4


def context_cost(folder):
    """The file disables nothing that is installed, since that would save more than it costs."""
    homes = [folder / "without", folder / "with"]
    homes[1].mkdir()
    context = {"active_contexts": ["work"], "disabled_bundles": [f"absent_{n}" for n in range(20)]}
    (homes[1] / "context.json").write_text(f"// mine\n{json.dumps(context, indent=2)}")
    pairs = [[launch_ms([KOTA, "stdio"], home) for home in homes] for _ in range(LAUNCHES)]
    return statistics.median(with_file - without for without, with_file in pairs)


def costs(home, servers=1, tools=10, payload=10):
    home.mkdir()
    write_config(home, {f"s{n}": scripted(forgetful=True, extra=tools, label=str(n)) for n in range(servers)})
    subprocess.run([KOTA, "refresh"], env={"KOTA_HOME": str(home)}, check=True, capture_output=True)
    launch = statistics.median(launch_ms([KOTA, "stdio"], home) for _ in range(3))
    with launched([KOTA, "stdio"], home) as process:
        client = Piped(process).greet()
        assert len(client.tool_names()) > servers * tools
        call = median_ms(lambda: client.request("tools/call", name="s0__bulk", arguments={"size": payload}), SECONDS)
        return {
            "cold launch": launch,
            "list": median_ms(client.tool_names, SECONDS),
            "call": call,
            "memory": megabytes(process, *residents(home), field="VmHWM"),
        }


def direct_call_ms(home, payload):
    entry = scripted(forgetful=True)
    with launched([entry["command"], *entry["args"]], home) as process:
        client = Piped(process).greet()
        return median_ms(lambda: client.request("tools/call", name="bulk", arguments={"size": payload}), SECONDS)


def main(folder):
    added = context_cost(folder)
    print(f"context.json adds {added:.1f} ms to a cold launch")
    within = added < 50
    for what, small in (("tools", 2000), ("servers", 10), ("payload", 2 << 20)):
        before, after = (costs(folder / f"{what}{size}", **{what: size}) for size in (small, 10 * small))
        ratios = {key: after[key] / before[key] for key in before}
        print(f"{what} {small:,} to {10 * small:,}:", ", ".join(f"{key} {ratio:.1f}x" for key, ratio in ratios.items()))
        within &= max(ratios.values()) <= 10
    direct = direct_call_ms(folder, 20 << 20) / direct_call_ms(folder, 2 << 20)
    print(f"The same payloads with no gateway: call {direct:.1f}x")
    return int(not within)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary)))

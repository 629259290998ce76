"""The first lines of the `kota` script. `kota stdio` hands its client to the resident, and waits.

A client keeps a stub for each of its entries. So this package imports neither KOTA's core, nor `typing`, `re`, `enum`
or `json`, which would double its start and its memory.
"""

import os
import sys

_WITH_A_VALUE = ("--server", "--bundles", "--without", "--view", "--task-type", "--context", "--config", "--log-level")
_EXCLUDE_EACH_OTHER = {"server", "bundles", "without"}


def main() -> None:
    is_wanted = os.environ.get("KOTA_RESIDENT", "").strip().lower() not in ("0", "false", "no", "off")
    if is_wanted and (flags := stdio_flags(sys.argv[1:])) is not None:
        from kota_resident._stub.session import hand_over

        if (code := hand_over(flags)) is not None:
            sys.exit(code)
    from kota_core.transport import main as run_here

    run_here()


def stdio_flags(words: list[str]) -> dict[str, str] | None:
    """None for any other command line, which the full parser then takes, and explains if it is wrong."""
    flags, rest, commands = {}, iter(words), 0
    for word in rest:
        flag, equals, value = word.partition("=")
        if word == "stdio":
            commands += 1
        elif word == "--shared" and commands:
            flags["shared"] = "yes"
        elif flag in _WITH_A_VALUE and (commands or flag in ("--config", "--log-level")):
            if not (value := value if equals else next(rest, "")) or (value[0] == "-" and not equals):
                return None
            flags[flag[2:].replace("-", "_")] = value
        else:
            return None
    is_level = flags.get("log_level", "info") in ("debug", "info", "warning", "error")
    return flags if commands == 1 and is_level and len(flags.keys() & _EXCLUDE_EACH_OTHER) < 2 else None

"""Secrets that a program prints, such as a password manager."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping

from kota_core import KotaError

# Time enough for a fingerprint.
_SECONDS = 20
LONGEST_SECRET = 64 << 10


def without_final_newline(text: str) -> str:
    return text.removesuffix("\n").removesuffix("\r")


def printed_by(words: list[str], environment: Mapping[str, str], place: str) -> str:
    """Blocks. `place` names the setting, for an error. What it prints on stdout is never quoted."""
    program = words and shutil.which(os.path.expanduser(words[0]), path=environment.get("PATH"))
    if not program:
        raise KotaError(f"{place}: the program was not found. Install it, or give its full path as the first word.")
    # A file and not a pipe, which an agent that it leaves running would hold open.
    with tempfile.TemporaryFile() as complaints:
        try:
            done = subprocess.run(
                [program, *words[1:]],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=complaints,
                timeout=_SECONDS,
                env=environment,
            )
        except subprocess.TimeoutExpired:
            raise KotaError(f"{place}: {words[0]} took over {_SECONDS} s. Unlock it, and try again.") from None
        except OSError as error:
            raise KotaError(f"{place}: {words[0]} could not be run ({error.strerror}). Check its path.") from None
        complaints.seek(0)
        said = complaints.read(LONGEST_SECRET).decode(errors="replace").strip().rpartition("\n")[2]
    value = without_final_newline(done.stdout.decode(errors="surrogateescape"))
    if done.returncode:
        said = said.replace(value, "***") if value else said
        quoted = f" ({said[:300]})" if said else ""
        raise KotaError(f"{place}: {words[0]} exited with code {done.returncode}{quoted}. Run it by hand to see why.")
    if not value or len(value) > LONGEST_SECRET or "\0" in value:
        raise KotaError(f"{place}: {words[0]} printed no text of up to 64 KiB. Make it print the secret alone.")
    return value

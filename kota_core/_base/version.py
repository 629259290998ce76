"""The core's version."""

import re
from importlib.metadata import distribution

# Not `importlib.metadata.version`, whose mail parser is slow to import.
VERSION: str = re.findall(r"(?m)^Version: (.+)$", distribution("kota-core").read_text("METADATA") or "")[0].strip()

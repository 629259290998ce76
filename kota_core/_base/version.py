"""The core's version."""

from kota_core._base.distributions import distributions

_METADATA = distributions()["kota_core"].read_text("METADATA") or ""
VERSION: str = _METADATA.partition("\nVersion:")[2].split(maxsplit=1)[0]

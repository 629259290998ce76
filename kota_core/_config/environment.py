"""Reading `.env`."""

import io
from pathlib import Path

from kota_core._base.errors import ConfigError
from kota_core._config.settings import Refuse, text_of


def read_dotenv(path: Path, refuse: Refuse) -> dict[str, str]:
    if (text := text_of(path, refuse)) is None:
        return {}
    from dotenv.parser import parse_stream

    variables = {}
    for binding in parse_stream(io.StringIO(text, newline=None)):
        if binding.error:
            refuse(ConfigError(f"{path}: line {binding.original.line}: expected NAME=value. Check the quotes."))
        elif binding.key and binding.value is not None:
            variables[binding.key] = binding.value
    return variables

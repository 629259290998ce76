"""The keys of a REST API's entry."""

from pathlib import Path

from kota_core import JSON, ConfigError

_VALUES: JSON = {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}}
_KEYS: dict[str, JSON] = {
    "openapi": {"type": "string", "description": "The URL or file of a REST API's OpenAPI description."},
    "baseUrl": {"type": "string", "description": "Where that API is; by default where its description says."},
    "query": {**_VALUES, "description": "Query parameters for each request to that API, such as a key."},
    "basicAuth": {
        "type": "object",
        "additionalProperties": {"type": "string"},
        "description": "The username and password for that API.",
    },
}


def is_url(location: str) -> bool:
    return "://" in location


class OpenApiEntries:
    type = key = "openapi"
    keys = _KEYS

    def prepare(self, options: JSON, folder: Path) -> JSON:
        if not (location := options.get("openapi", "").strip()):
            raise ConfigError("openapi: is missing. Give the URL or the file of the API's description.")
        for key in {"command", "url"} & options.keys():
            raise ConfigError(f'{key}: does not go with "openapi". Remove it; the address of the API is "baseUrl".')
        if "basicAuth" in options and options["basicAuth"].keys() != {"username", "password"}:
            raise ConfigError('basicAuth: expected {"username": …, "password": …}.')
        if isinstance(oauth := options.get("oauth"), dict) and not {"clientId", "clientSecret"} <= oauth.keys():
            raise ConfigError("oauth: a REST API signs in by client credentials. Give clientId and clientSecret.")
        if not is_url(location) and not location.startswith("${"):
            location = str(folder / Path(location).expanduser())
        return options | {"openapi": location}

"""The checks of an entry that takes its users' own credentials. A slip here would lend them the owner's."""

import re
from collections.abc import Iterator

from kota_core import JSON, ConfigError
from kota_toolbox._config.extensions import EntryKind
from kota_toolbox._config.leftovers import is_near
from kota_toolbox._config.oauth import GRANTS_OF_AN_APP
from kota_toolbox._config.servers import USER_SECRET
from kota_toolbox._config.variables import texts_in

_LIKE_PER_USER = re.compile(r"per[-_ ]?users?", re.I)
_LIKE_OAUTH = ("auth", "authentication", "authorization")
_LIKE_USER_SECRET = re.compile(r"\$\{users?[-_ .]?secrets?:", re.I)


def check_personal(options: JSON, kind: EntryKind | None, path: str) -> None:
    # A user chooses the value, so it must not be able to say what runs, or where a request goes.
    tables = ["env", "headers", *(key for key in (kind.keys if kind else ()) if isinstance(options.get(key), dict))]
    for key, value in options.items():
        for place, text in texts_in(value, f"{path}.{key}"):
            for found in _LIKE_USER_SECRET.findall(text):
                if found != USER_SECRET:
                    raise ConfigError(f"{place}: {found}…}} is unknown. Did you mean {USER_SECRET}NAME}}?")
                if key not in tables:
                    raise ConfigError(f"{place}: a user's secret cannot stand here. Put it in headers or env.")
    oauth = options["oauth"] if isinstance(options.get("oauth"), dict) else {}
    for place, key in _keys_in(options):
        if place != "oauth.perUser" and (_LIKE_PER_USER.fullmatch(key) or (place != key and is_near(key, "perUser"))):
            raise ConfigError(f'{path}.{place}: unknown key. Write "oauth": {{"perUser": true}}.')
    if oauth.get("perUser") and (conflict := _conflict_with_sign_in(options)):
        raise ConfigError(f"{path}.oauth.perUser: {conflict}, so no user could sign in. Remove one of the two.")


def _keys_in(options: JSON) -> Iterator[tuple[str, str]]:
    """The path and name of the entry's keys, and of those in `oauth` or its like. Other objects may be a client's."""
    for key, value in options.items():
        yield key, key
        if isinstance(value, dict) and (key.lower() in _LIKE_OAUTH or is_near(key.lower(), "oauth")):
            yield from ((f"{key}.{inner}", inner) for inner in value)


def _conflict_with_sign_in(options: JSON) -> str | None:
    if "url" not in options:
        return "the entry has no url"
    if "authorization" in map(str.lower, options.get("headers", ())):
        return "its headers have an Authorization"
    return f"its grant is {grant}" if (grant := options["oauth"].get("grant")) in GRANTS_OF_AN_APP else None

"""From a token's claims to grants, and which scopes a client should ask for."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from kota_policy import Grant

_SCOPE = re.compile(r"[!#-\[\]-~]+")  # RFC 6749, section 3.3


def grants_for(claims: Mapping[str, Any], grants: Mapping[str, Grant]) -> list[Grant]:
    # A token with scopes acts for a user, and gets no more than was asked for, whatever the user's roles.
    given = claims.get("scope") or claims.get("scp") if claims.keys() & {"scope", "scp"} else claims.get("roles")
    held = given if isinstance(given, list) else str(given or "").split()
    short = _short_names(grants)
    return [grant for name, grant in grants.items() if name in held or short.get(name, name) in held]


def usual_scopes(grants: Mapping[str, Grant]) -> list[str]:
    """All but the administrator's, unless there are no others."""
    scopes = [name for name in grants if is_scope(name)]
    return [name for name in scopes if not grants[name].admin] or scopes


def is_scope(name: str) -> bool:
    return bool(_SCOPE.fullmatch(name))


def _short_names(grants: Mapping[str, Grant]) -> dict[str, str]:
    """Entra ID is asked for `api://app/read`, and writes `read`. A name that could mean two scopes means neither."""
    counts = Counter(name.rpartition("/")[2] for name in grants)
    short = {name: name.rpartition("/")[2] for name in grants}
    return {name: last for name, last in short.items() if last and counts[last] == 1 and _is_qualified(name)}


def _is_qualified(name: str) -> bool:
    """By the app's URI, or by its id."""
    return bool(re.match(r"\w+://[^/]+/|[0-9a-fA-F-]{36}/", name))

"""`host(url)`."""

import ipaddress
import re
from urllib.parse import urlsplit

from kota_rules._errors import Unclear

_LONGEST = 65_536
# Some parsers drop these, or take them for a slash, and others do not.
_DISPUTED = re.compile(r"[\x00-\x1f\x7f]|^[^?#]*\\|^\s")
_AUTHORITY = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://(?:[\w.~%!$&()*+,=:-]*@)?(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::\d*)?")


def host(url: str) -> str:
    """In lower case and ASCII, with no final dot, if browsers' standard and RFC 3986 read it alike."""
    from pydantic_core import Url

    start = _AUTHORITY.match(url) if len(url) <= _LONGEST and not _DISPUTED.search(url) else None
    try:
        if start and url[start.end() : start.end() + 1] in ("", "/", "?", "#"):
            by_rfc = _plain((urlsplit(url).hostname or "").encode("idna").decode())
            # For a scheme that browsers do not know, they leave 0x7f.1 as it is. The resolver does not.
            as_http = "http://" + url.partition("://")[2]
            if by_rfc and by_rfc == _plain(Url(as_http).host or ""):
                return by_rfc
    except ValueError:
        pass
    raise Unclear("host() was given no URL that all parsers read alike")


def _plain(name: str) -> str:
    if ":" not in name:
        return name.lower().removesuffix(".")
    address = ipaddress.IPv6Address(name.strip("[]"))
    return str(address.ipv4_mapped or address)

"""HTTP routes of bundles, and who may come in."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol

from attrs import Factory, frozen

from kota_core._api.callers import Caller
from kota_core._api.entries import Entry
from kota_core._base.errors import KotaError
from kota_core._base.json import MOST_VALUES, decode_json, encode_json, has_more_values, nests_too_deeply


@frozen(kw_only=True)
class HttpRequest:
    """A request to a route."""

    method: str
    path: str
    params: Mapping[str, str]
    """The values of the `{name}` parts of the route's path."""
    query: Mapping[str, str]
    headers: Mapping[str, str]
    """By lower-case name."""
    body: bytes
    caller: Caller
    """On a public route, one that may use nothing."""
    is_local: bool = False
    """Whether it comes from this machine to a loopback address, with no sign of a proxy or of another site's page."""

    def json(self) -> Any:
        """The body, parsed. A bad one raises `KotaError`, which a route answers with 400."""
        if has_more_values(self.body, MOST_VALUES):
            raise KotaError(f"The body has more than {MOST_VALUES:,} JSON values. Send fewer at a time.")
        try:
            value = decode_json(self.body)
        except ValueError as error:
            raise KotaError(f"The body is not valid JSON: {error}.") from None
        if nests_too_deeply(self.body, value):
            raise KotaError("The body is nested too deeply.")
        return value


@frozen
class HttpResponse:
    """A route's answer."""

    body: bytes = b""
    status: int = 200
    headers: Mapping[str, str] = Factory(dict)

    @classmethod
    def json(cls, value: Any, status: int = 200) -> "HttpResponse":
        """An answer with a JSON body."""
        return cls(encode_json(value), status, {"content-type": "application/json"})


@frozen
class Route:
    """What `bundle.add_route` was given. Its `entry` has the path as its name, and is what rules judge."""

    entry: Entry
    methods: tuple[str, ...]
    public: bool
    tool: str | None
    for_users: bool
    respond: Callable[[HttpRequest], Awaitable[HttpResponse]]


class Authenticator(Protocol):
    """Turns bearer tokens into callers. If a method raises, the request is refused with 503."""

    async def required(self) -> bool:
        """Whether it is set up, so that a request without a token must be refused."""

    async def authenticate(self, token: str) -> Caller | None:
        """The caller, or None when the token is not one of its own that is valid.

        For a valid one that grants nothing, raise `PermissionError`.
        """

    def challenge(self) -> Mapping[str, str]:
        """Parameters for the `WWW-Authenticate` header of a refusal."""

"""KOTA as an OAuth resource server for the team's own issuer."""

from typing import Annotated
from urllib.parse import urlsplit

from attrs import Factory, field, frozen

from kota_core import Bundle, ConfigError, HttpResponse, hookimpl
from kota_policy import Grant

__all__: list[str] = []

_WELL_KNOWN = "/.well-known/oauth-protected-resource"


@frozen
class OidcSettings:
    issuer: Annotated[str | None, "The authorization server, exactly as in its tokens' iss."] = None
    resource: Annotated[str | None, "The URL at which clients reach /mcp."] = None
    audience: Annotated[str | None, "What a token's aud must hold; by default the resource."] = None
    jwks_url: Annotated[str | None, "Where the issuer's keys are, if it publishes no metadata."] = None
    scopes: Annotated[dict[str, Grant], "What each scope grants."] = Factory(dict)
    default_scopes: Annotated[tuple[str, ...], "What clients are told to ask for; by default all but admin ones."] = ()
    users: Annotated[bool, "Each subject is a user. With false, all who sign in work as the owner."] = True
    client_id: Annotated[str | None, "An app at the issuer, through which people sign in to the console."] = None
    client_secret: Annotated[str | None, "That app's secret, if it has one."] = field(default=None, repr=False)


@hookimpl
def kota_register(bundle: Bundle) -> None:
    settings = bundle.settings(OidcSettings)
    if settings == OidcSettings():
        return
    place = f"{bundle.gateway.home / 'kota.toml'}: oidc"
    if not settings.issuer or not settings.resource or not settings.scopes:
        raise ConfigError(f'{place}: set issuer, resource, and at least one table like [oidc.scopes."kota:read"].')
    from kota_oidc._authenticator import JwtAuthenticator
    from kota_oidc._keys import IssuerKeys, is_safe
    from kota_oidc._scopes import is_scope, usual_scopes

    for key in ("issuer", "resource", "jwks_url"):
        if (url := getattr(settings, key)) and not is_safe(url):
            raise ConfigError(f"{place}.{key}: expected an https:// URL, or http:// on loopback.")
    for scope in settings.default_scopes:
        if not is_scope(scope):
            raise ConfigError(f"{place}.default_scopes: {scope!r} is not one scope. List each by itself.")
    metadata = {
        "resource": settings.resource,
        "authorization_servers": [settings.issuer],
        "scopes_supported": list(settings.scopes),
        "bearer_methods_supported": ["header"],
    }
    resource = urlsplit(settings.resource)
    path = _WELL_KNOWN + resource.path.rstrip("/")
    for route in dict.fromkeys([path, _WELL_KNOWN]):
        bundle.add_route(route, lambda _: HttpResponse.json(metadata), public=True)
    keys = IssuerKeys(settings.issuer, settings.jwks_url, bundle.gateway.environ)
    audience, metadata_url = settings.audience or settings.resource, f"{resource.scheme}://{resource.netloc}{path}"
    asked = settings.default_scopes or usual_scopes(settings.scopes)
    bundle.add_authenticator(
        JwtAuthenticator(bundle.gateway, keys, audience, settings.scopes, metadata_url, asked, users=settings.users)
    )
    bundle.mark_configured()
    if settings.client_id:
        from kota_oidc._browser import BrowserSignIn

        app = {"client_id": settings.client_id} | (
            {"client_secret": settings.client_secret} if settings.client_secret else {}
        )
        # An issuer that names its audience otherwise, such as Entra ID, may refuse a resource.
        wanted = {"scope": " ".join(asked)} | ({} if settings.audience else {"resource": settings.resource})
        browser = BrowserSignIn(keys, app, wanted, bundle.gateway.environ)
        bundle.add_route("/oidc/begin", browser.begin, methods=["POST"], public=True)
        bundle.add_route("/oidc/finish", browser.finish, methods=["POST"], public=True)


@hookimpl
def kota_browser_sign_ins(bundle: Bundle) -> list[str]:
    settings = bundle.settings(OidcSettings)
    return [settings.issuer] if settings.issuer and settings.client_id else []

"""An entry's `oauth`, with the spellings that clients use in their own files."""

import re

from kota_core import JSON, ConfigError

GRANTS_OF_AN_APP = ("client_credentials", "enterprise")
"""Those that get tokens with the owner's own keys."""
_SAFE_ISSUER = re.compile(r"(https://[\w.-]+|http://(localhost|127\.0\.0\.1))(:\d{1,5})?(/[^\s?#]*)?")
_SPELLINGS = {
    **dict.fromkeys(("client_id", "CLIENT_ID"), "clientId"),
    **dict.fromkeys(("client_secret", "CLIENT_SECRET"), "clientSecret"),
    **dict.fromkeys(("redirect_uri", "callback_url"), "redirectUri"),
    **dict.fromkeys(("grantType", "grant_type"), "grant"),
    "per_user": "perUser",
    "scope": "scopes",
    "callback_port": "callbackPort",
}


def in_own_spelling(given: JSON) -> JSON:
    oauth = {_SPELLINGS.get(key, key): value for key, value in given.items() if value is not None}
    if type(oauth.get("clientId")) is int:
        oauth["clientId"] = str(oauth["clientId"])
    if isinstance(oauth.get("scopes"), str):
        oauth["scopes"] = oauth["scopes"].split()
    if port := oauth.pop("callbackPort", None):  # Claude Code
        oauth.setdefault("redirectUri", f"http://localhost:{port}/callback")
    return {key: value for key, value in oauth.items() if value != ""}  # as an unset variable gives it


def check_complete(oauth: JSON, path: str) -> None:
    has_proof = "clientSecret" in oauth or "privateKey" in oauth
    is_unattended = oauth.get("grant") == "client_credentials"
    if oauth.get("grant") == "enterprise":
        _check_provider(oauth, path)
    elif stray := next((key for key in oauth if key.startswith("idp")), None):
        raise ConfigError(f'{path}.{stray}: is used only with "grant": "enterprise". Add that, or remove this key.')
    if "clientId" not in oauth and (has_proof or oauth.get("grant") in GRANTS_OF_AN_APP):
        raise ConfigError(f"{path}.clientId: is missing. Give the id of the app that you registered with the issuer.")
    if is_unattended and not has_proof:
        raise ConfigError(f"{path}.clientSecret: is missing. The grant client_credentials needs it, or privateKey.")
    if not oauth.get("clientMetadataUrl", "https://").startswith("https://"):
        raise ConfigError(f"{path}.clientMetadataUrl: expected the https:// address of your app's document.")
    if oauth.get("resource") is True:
        raise ConfigError(f"{path}.resource: expected a URI, or false to send none.")


def _check_provider(oauth: JSON, path: str) -> None:
    for key, what in (("idpIssuer", "its address"), ("idpClientId", "the id of your app there")):
        if key not in oauth:
            raise ConfigError(
                f"{path}.{key}: is missing. The grant enterprise needs your identity provider: give {what}."
            )
    if not (
        _SAFE_ISSUER.fullmatch(oauth["idpIssuer"]) or (oauth.get("allowHttp") and oauth["idpIssuer"][:7] == "http://")
    ):
        raise ConfigError(f"{path}.idpIssuer: expected the https:// address of your identity provider.")

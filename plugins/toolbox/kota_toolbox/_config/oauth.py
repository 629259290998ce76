"""An entry's `oauth`, with the spellings that clients use in their own files."""

from kota_core import JSON, ConfigError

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
    if "clientId" not in oauth and (has_proof or is_unattended):
        raise ConfigError(f"{path}.clientId: is missing. Give the id of the app that you registered with the issuer.")
    if is_unattended and not has_proof:
        raise ConfigError(f"{path}.clientSecret: is missing. The grant client_credentials needs it, or privateKey.")
    if not oauth.get("clientMetadataUrl", "https://").startswith("https://"):
        raise ConfigError(f"{path}.clientMetadataUrl: expected the https:// address of your app's document.")
    if oauth.get("resource") is True:
        raise ConfigError(f"{path}.resource: expected a URI, or false to send none.")

"""What went wrong with OAuth, in KOTA's terms. The SDK's own advice names settings that only a programmer has."""

import re

from mcp.client.oauth import OAuthError, PreRegistrationRequiredError

from kota_core import KotaError
from kota_http._certificates import TRUST_ADVICE, is_untrusted
from kota_http._sign_in.account import Account

_SPEAKS_TO_PROGRAMMERS = re.compile(r"ServerSettings|\bSDK\b|Auth\b|\w=|authorize_in_browser|client_metadata_url")
_RESOURCE = "Set oauth.resource to the one that the issuer knows, or to false to send none, as Entra ID may need."
_BY_REASON = {
    "resource_mismatch": f"Check its url. {_RESOURCE}",
    "issuer_not_listed": "If you trust the issuer of your app with this server, name it in oauth.issuer.",
    "issuer_mismatch": "Correct oauth.issuer. If the difference is meant, as with Entra ID's common and organizations "
    "endpoints, set oauth.skipIssuerCheck to true.",
    "insecure_server_url": "Use https, or set oauth.allowHttp to true on a network that you trust.",
    "metadata_not_found": "If you know its issuer, name it in oauth.issuer. If it takes a key, put that in headers.",
    "client_rejected": "Check oauth.clientId and oauth.clientSecret.",
    "not_vouched_for": "Check oauth.idpClientId, renew oauth.idpIdToken if you gave one, "
    "or ask your administrator to allow this server.",
    "port_unavailable": "Stop the program that has this port, or add --paste.",
    "invalid_settings": "oauth.redirectUri is not an address that KOTA can listen on. Add --paste.",
}


def advice(error: OAuthError, account: Account) -> str:
    if isinstance(error.__cause__, KotaError):  # from the store, which says what to do
        return str(error.__cause__)
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"The issuer {error.issuer} registers no clients by itself. Register an app there with the redirect URI "
            f"{error.redirect_uri} and put its id in oauth.clientId, with oauth.clientSecret if it has one. If it "
            "takes a Client ID Metadata Document, you can host one instead, and name it in oauth.clientMetadataUrl."
        )
    told = [part for part in str(error).split(". ") if not _SPEAKS_TO_PROGRAMMERS.search(part)]
    # The rest of a description may echo a secret of the request.
    entra_code = re.search(r"AADSTS\d+", error.description or "")
    said = ". ".join(told).rstrip(".") + (f" ({entra_code[0]})" if entra_code else "")
    return " ".join(filter(None, [said and f"{said}.", _fix(error, entra_code[0] if entra_code else "", account)]))


def _fix(error: OAuthError, entra_code: str, account: Account) -> str:
    if is_untrusted(error):
        return TRUST_ADVICE
    if error.error_code == "invalid_target" or entra_code in ("AADSTS901002", "AADSTS9010010"):
        return _RESOURCE
    if error.error_code in ("invalid_dpop_proof", "use_dpop_nonce"):
        return "Check this machine's clock." if account.oauth.get("dpop") else "Set oauth.dpop to true."
    if error.error_code == "invalid_scope":
        return "List the scopes that your app may have in oauth.scopes."
    if error.reason == "pkce_not_advertised" and not account.oauth.get("assumePkce"):
        return "If it supports that all the same, as Entra ID does, set oauth.assumePkce to true."
    return _BY_REASON.get(error.reason, "")

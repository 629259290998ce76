"""What plays on Spotify, listening history and search."""

import datetime as dt
from typing import Annotated, Any

import attrs

import kota_core
from kota_dates import Clock
from kota_oauth import Account, OAuthAccount, OAuthSettings, connect, connection
from kota_outbound import Outbound


@attrs.frozen(eq=False, repr=False, slots=False)
class _Settings(OAuthSettings):
    base_url: Annotated[str, "Spotify's Web API."] = "https://api.spotify.com/v1"


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    settings, gateway = bundle.settings(_Settings), bundle.gateway
    if "://localhost" in (settings.redirect_uri or ""):
        raise kota_core.ConfigError("kota.toml: spotify.redirect_uri: Spotify refuses localhost. Write 127.0.0.1.")
    account = OAuthAccount(
        bundle,
        "Spotify",
        settings,
        authorize_url="https://accounts.spotify.com/authorize",
        token_url="https://accounts.spotify.com/api/token",
        scopes=lambda: ["user-read-playback-state", "user-read-recently-played", "user-top-read"],
        where="https://developer.spotify.com/dashboard",
    )

    def build() -> object:
        from ._music import Music

        api = gateway.service(Outbound).api("Spotify", settings.base_url, auth=account.authorize, only_objects=True)
        music = Music(api, gateway.service(Clock))
        for reader in (music.get_current, music.recent_tracks, music.top_items, music.search, music.audio_features):
            bundle.add_tool(reader, read_only=True)
        return music

    connect(bundle, account, build)


@kota_core.hookimpl
def kota_logins(bundle: kota_core.Bundle) -> list[Account]:
    return [connection(bundle).account]


@kota_core.hookimpl
def kota_snapshot_contributors(bundle: kota_core.Bundle) -> list[tuple[str, Any]]:
    def now_playing(moment: dt.datetime) -> Any:
        music = connection(bundle).client()
        return music and music.snapshot(moment)

    return [(bundle.key, now_playing)]

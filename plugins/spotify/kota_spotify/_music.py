"""The tools."""

import datetime as dt
import re
from typing import Annotated, Any, Literal

from kota_core import JSON, ToolError
from kota_dates import Clock
from kota_outbound import Api, ApiError, read_available

_SEARCH_PAGE = 10
_LAST_SEARCH_OFFSET = 1000
_STILL_NOW = dt.timedelta(minutes=10)
_TRACK_ID = re.compile(r"(?:.*track[:/])?([0-9A-Za-z]{22})(?:\?.*)?")
_ABOUT_THE_ACCOUNT = re.compile("premium|registered", re.I)
_FEATURES = ("id", "tempo", "energy", "valence", "danceability", "acousticness", "instrumentalness", "key", "mode")

Limit = Annotated[int, {"minimum": 1, "maximum": 50}]


class Music:
    def __init__(self, api: Api, clock: Clock) -> None:
        self._api = api
        self._clock = clock

    def get_current(self) -> JSON:
        """See what is playing on the user's Spotify now."""
        state = self._api.get("/me/player", additional_types="track,episode")
        return self._clock.show(
            {
                "playing": state.get("is_playing", False),
                "type": state.get("currently_playing_type"),
                "item": _show(state["item"]) if state.get("item") else None,
                "progress_seconds": _seconds(state.get("progress_ms")),
                "device": (state.get("device") or {}).get("name"),
            }
        )

    def recent_tracks(
        self,
        limit: Limit = 20,
        after: str | None = None,
        before: Annotated[str | None, "A date, a time or a next_before"] = None,
    ) -> JSON:
        """List the tracks that the user last played on Spotify, newest first."""
        if after and before:
            raise ToolError("Spotify takes after or before, not both. Give one.")
        bounds = {"after": self._milliseconds(after, "after"), "before": self._milliseconds(before, "before")}
        page = self._api.get("/me/player/recently-played", limit=limit, **bounds)
        tracks = [
            {"played_at": self._clock.write(dt.datetime.fromisoformat(play["played_at"])), **_show(play["track"])}
            for play in page["items"]
            if play["track"]
        ]
        way = "after" if after else "before"
        following = page["cursors"][way] if page.get("next") else None
        withheld = _withheld([play["track"] for play in page["items"]])
        return self._clock.show({"tracks": tracks, f"next_{way}": following, "partial": withheld})

    def top_items(
        self,
        type: Literal["tracks", "artists"] = "tracks",
        time_range: Annotated[
            Literal["short_term", "medium_term", "long_term"], "4 weeks, 6 months or a year"
        ] = "medium_term",
        limit: Limit = 20,
        offset: Annotated[int, {"minimum": 0}] = 0,
    ) -> JSON:
        """List the user's most played tracks or artists on Spotify."""
        page = self._api.get(f"/me/top/{type}", time_range=time_range, limit=limit, offset=offset)
        following = offset + limit if page.get("next") else None
        items = [_show(item) for item in page["items"] if item]
        return self._clock.show({type: items, "next_offset": following, "partial": _withheld(page["items"])})

    def search(
        self,
        query: str,
        type: Literal["track", "artist", "album", "playlist", "show", "episode"] = "track",
        limit: Limit = 10,
        offset: Annotated[int, {"minimum": 0, "maximum": _LAST_SEARCH_OFFSET}] = 0,
    ) -> JSON:
        """Search Spotify's catalog of music and podcasts."""

        def fetch(at: str | None, wanted: int) -> tuple[list[JSON], str | None]:
            size = min(wanted, _SEARCH_PAGE)
            page = self._api.get("/search", q=query, type=type, limit=size, offset=at)[f"{type}s"]
            following = int(at or 0) + size
            return page["items"], str(following) if page.get("next") and following <= _LAST_SEARCH_OFFSET else None

        items, cursor, missing = read_available(fetch, limit, str(offset), most_pages=10)
        shown = {f"{type}s": [_show(item) for item in items if item], "next_offset": int(cursor) if cursor else None}
        return self._clock.show(shown | {"partial": " ".join(filter(None, [missing, _withheld(items)])) or None})

    def audio_features(
        self, track_ids: Annotated[list[str], "Ids, URIs or links", {"minItems": 1, "maxItems": 100}]
    ) -> JSON:
        """Get the tempo, energy and mood of Spotify tracks. Spotify allows it to older apps only."""
        ids = [_track_id(text) for text in track_ids]
        try:
            found = self._api.get("/audio-features", ids=",".join(ids))["audio_features"]
        except ApiError as error:
            if error.status != 403 or _ABOUT_THE_ACCOUNT.search(str(error)):
                raise
            raise ToolError(
                "Spotify closed audio features to new and development-mode apps in November 2024. "
                "Signing in again will not help: go on without them."
            ) from None
        features = [{name: each.get(name) for name in _FEATURES} for each in found if each]
        unknown = [track for track, each in zip(ids, found, strict=False) if not each]
        return self._clock.show({"features": features, "not_found": unknown or None})

    def snapshot(self, moment: dt.datetime) -> JSON | None:
        """Spotify knows only the present, which says nothing of a snapshot that arrives late."""
        if abs(self._clock.now() - moment) > _STILL_NOW:
            return None
        current = self.get_current()
        return current if current["playing"] else None

    def _milliseconds(self, text: str | None, argument: str) -> int | None:
        if not text:
            return None
        if re.fullmatch(r"[0-9]{12,13}", text):
            return int(text)
        return int(self._clock.start_of(self._clock.read_moment(text, argument, "past")).timestamp() * 1000)


def _withheld(items: list[JSON]) -> str | None:
    """What an app may not see, such as Spotify's own playlists, comes as null."""
    count = sum(item is None for item in items)
    return f"Spotify withheld {count} of the items." if count else None


def _track_id(text: str) -> str:
    if not (found := _TRACK_ID.fullmatch(text.strip()[:300])):
        raise ToolError(f"track_ids: {text[:80]!r} is not a track. Take ids from spotify_search.")
    return found[1]


def _seconds(milliseconds: int | None) -> int | None:
    return None if milliseconds is None else round(milliseconds / 1000)


def _show(item: JSON) -> JSON:
    """Any kind of catalog item."""
    fields: dict[str, Any] = {
        "id": item.get("id"),
        "name": item.get("name"),
        "artists": [artist["name"] for artist in item.get("artists", ())],
        "album": item.get("album", {}).get("name"),
        "show": item.get("show", {}).get("name"),
        "owner": item.get("owner", {}).get("display_name"),
        "released": item.get("release_date"),
        "genres": item.get("genres"),
        "seconds": _seconds(item.get("duration_ms")),
    }
    return {name: value for name, value in fields.items() if value}

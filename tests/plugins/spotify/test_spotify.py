import pytest
from support.fake_services.gateways import snapshot, start
from support.fake_services.openapi import DescribedService
from support.fake_services.server import route
from support.fake_services.troubles import OAuthTroubles


def track(n):
    return {
        "type": "track",
        "id": f"{n:022}",
        "name": f"Song {n}",
        "artists": [{"name": "Band"}],
        "duration_ms": 181_400,
    }


def paging(request, items):
    offset, limit = int(request.query["offset"]), int(request.query["limit"])
    following = "https://api.spotify.com/v1/next" if offset + limit < len(items) else None
    numbers = {"limit": limit, "offset": offset, "total": len(items)}
    return {"href": "", "items": items[offset : offset + limit], "next": following, "previous": None, **numbers}


class Spotify(DescribedService):
    key, base_path = "spotify", "/v1"

    def __init__(self):
        super().__init__()
        self.tracks = [track(n) for n in range(25)]
        self.state = {"is_playing": True, "currently_playing_type": "track", "item": track(1), "progress_ms": 30_000}
        self.state["device"] = {"name": "Kitchen"}

    def app_settings(self):
        return super().app_settings() | {"client_secret": None}

    @route("GET", "/me/player")
    def player(self, request):
        return self.state or (204, b"")

    @route("GET", "/me/player/recently-played")
    def recent(self, request):
        items = [{"track": each, "played_at": "2031-03-12T08:00:00.123Z"} for each in self.tracks]
        if "before" in request.query:
            return {"items": items[-1:]}
        return {"items": items[: int(request.query["limit"])], "next": "more", "cursors": {"before": "1931068800123"}}

    @route("GET", "/me/top/(tracks|artists)")
    def top(self, request, kind):
        return paging(request, self.tracks if kind == "tracks" else [{"type": "artist", "id": "a", "name": "Band"}])

    @route("GET", "/search")
    def search(self, request):
        assert int(request.query["limit"]) <= 10
        return {"tracks": paging(request, self.tracks)}

    @route("GET", "/audio-features")
    def features(self, request):
        return {"audio_features": [{"id": each, "tempo": 120.5} for each in request.query["ids"].split(",")]}


@pytest.fixture
def service():
    with Spotify() as service:
        yield service


@pytest.fixture
def client(kota, service):
    return start(kota, service)


class TestTroubles(OAuthTroubles):
    tool = "spotify_get_current"


def test_what_plays_and_nothing_playing(client, service):
    item = {"id": f"{1:022}", "name": "Song 1", "artists": ["Band"], "seconds": 181}
    expected = {"playing": True, "type": "track", "item": item, "progress_seconds": 30, "device": "Kitchen"}
    assert client.value("spotify_get_current") == expected
    service.faults = [(200, {"is_playing": True, "currently_playing_type": "ad", "item": None, "progress_ms": None})]
    assert client.value("spotify_get_current") == {"playing": True, "type": "ad"}
    service.state = None
    assert client.value("spotify_get_current") == {"playing": False}


def test_history_and_top_items_say_where_to_go_on(client, service):
    recent = client.value("spotify_recent_tracks", limit=2)
    assert [each["played_at"] for each in recent["tracks"]] == ["2031-03-12T09:00:00+01:00"] * 2
    assert "next_before" not in client.value("spotify_recent_tracks", before=recent["next_before"])
    assert service.requests[-1].query["before"] == "1931068800123"
    assert "not both" in client.error("spotify_recent_tracks", before="today", after="yesterday")
    assert client.value("spotify_top_items")["next_offset"] == 20
    assert client.value("spotify_top_items", type="artists") == {"artists": [{"id": "a", "name": "Band"}]}


def test_a_search_spans_pages_of_ten_and_skips_withheld_items(client, service):
    found = client.value("spotify_search", query="a&type=show", limit=22)
    assert [each["name"] for each in found["tracks"]] == [f"Song {n}" for n in range(22)] and found["next_offset"] == 22
    assert service.requests[0].query["q"] == "a&type=show"
    service.faults = [(200, {"playlists": {"items": [None], "next": None}})]
    assert client.value("spotify_search", query="x", type="playlist")["playlists"] == []


def test_audio_features_take_links_and_explain_their_403(client, service):
    ids = [f"https://open.spotify.com/track/{1:022}?si=x", f"spotify:track:{2:022}", f"{3:022}"]
    features = client.value("spotify_audio_features", track_ids=ids)["features"]
    assert [(int(each["id"]), each["tempo"]) for each in features] == [(1, 120.5), (2, 120.5), (3, 120.5)]
    service.faults = [(403, {"error": {"status": 403}})]
    assert "closed audio features" in client.error("spotify_audio_features", track_ids=ids)


def test_a_localhost_redirect_is_refused_with_the_fix(kota):
    gateway = kota("spotify", "toolkit", env={"KOTA_SPOTIFY_REDIRECT_URI": "http://localhost:8085/callback"})
    assert any("127.0.0.1" in each.get("error", "") for each in gateway.call("toolkit_list_bundles")["bundles"])


def test_a_snapshot_has_what_plays(kota, service):
    assert snapshot(kota, service)["spotify"]["item"]["name"] == "Song 1"


def test_an_owner_without_premium_is_told_so_by_every_tool(client, service):
    service.fault_for = lambda _: (403, b"Active premium subscription required for the owner of the app.")
    for tool, arguments in (("get_current", {}), ("audio_features", {"track_ids": [f"{1:022}"]})):
        assert "premium subscription required" in client.error(f"spotify_{tool}", **arguments)


def test_a_failed_page_and_withheld_items_are_mentioned(client, service):
    service.fault_for = lambda request: request.query["offset"] == "10" and (500, b"")
    found = client.value("spotify_search", query="song", limit=25)
    assert (len(found["tracks"]), found["next_offset"]) == (10, 10) and "500" in found["partial"]
    service.faults = [(200, {"playlists": {"items": [None, {"name": "Mine"}]}})]
    found = client.value("spotify_search", query="song", type="playlist")
    assert found == {"playlists": [{"name": "Mine"}], "partial": "Spotify withheld 1 of the items."}


def test_a_refused_renewal_is_quoted_also_in_plain_text(client, service):
    service.expire()
    service.token_faults = [(400, b"This app is suspended")]
    assert "This app is suspended" in client.error("spotify_get_current")

"""Remote servers, REST APIs and services, which each user reaches as themselves."""

import json
import os

import pytest
from playwright.sync_api import expect, sync_playwright
from plugins.console.browsing import inspect
from support.fake_services.gateways import toml
from support.fake_services.remote_server import RemoteServer
from support.fake_services.server import FakeService, KeyedService, route
from support.processes import HANDSHAKE, STATELESS, Serving, eventually, run_kota
from support.servers import QUIET_CHROMIUM, need, scripted, sdk_server, write_config
from support.users import KEY, AccountsPage, link_in, user_token
from system.team.access_table import new_token
from system.team.issuer import Issuer

pytestmark = pytest.mark.slow

PER_USER = {"oauth": {"perUser": True}}


@pytest.fixture(autouse=True)
def _a_key(monkeypatch):
    monkeypatch.setenv("KOTA_SECRET_KEY", KEY)


class Stripe(KeyedService):
    key = "stripe"

    @route("GET", "/.*")
    def nothing(self, request):
        return {"data": [], "has_more": False, "available": [], "pending": []}

    def last_key(self):
        return self.requests[-1].headers["Authorization"].removeprefix("Bearer ")


class EmptyLists(FakeService):
    key = "spotify"

    @route("GET", "/.*")
    def nothing(self, request):
        return {"items": []}


def test_each_header_has_connections_and_a_session_of_its_own(kota_home, tmp_path):
    operation = {"get": {"operationId": "look", "responses": {"200": {"description": "."}}}}
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.0.0", "info": {}, "paths": {"/look": operation}}))
    headers = {"headers": {"Authorization": "Bearer ${user_secret:key}"}}
    tokens = {user: user_token(user) for user in ("ann", "bob")}
    with sdk_server("streamable-http") as remote, Stripe() as api:
        rest = {"openapi": str(tmp_path / "api.json"), "baseUrl": api.url, **headers}
        write_config(kota_home, {"up": {"url": f"{remote.url}/mcp", **headers}, "api": rest})
        with Serving() as server:
            for user, token in tokens.items():
                AccountsPage(server.url, token).save("up", key=f"key-of-{user}")
                api.access_tokens.add(f"key-of-{user}")
            sessions = set()
            for user, token, version in [(*each, era) for era in (HANDSHAKE, STATELESS) for each in tokens.items()]:
                client = server.client(token=token, version=version)
                sent = client.value("up__facts")["headers"]
                client.value("api__look")
                assert (sent["authorization"], api.last_key()) == (
                    "Bearer ***",
                    f"key-of-{user}",
                )  # only their own is masked
                sessions.add(sent.get("mcp-session-id"))
            api.access_tokens.remove("key-of-bob")
            assert link_in(client.error("api__look"))
    assert len(sessions - {None}) == 2
    assert len({(each.client, each.headers["Authorization"]) for each in api.requests}) == len(
        {each.client for each in api.requests}
    )


class Till(KeyedService):
    @route("POST", "/pay")
    def pay(self, request):
        return 303, {}, {"Location": "/receipt"}

    @route("GET", "/receipt")
    def receipt(self, request):
        return self.refusal


def test_a_call_that_was_carried_out_does_not_lead_to_the_link_and_a_repeat(kota_home, tmp_path):
    operation = {"post": {"operationId": "pay", "responses": {"303": {"description": "."}}}}
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.0.0", "info": {}, "paths": {"/pay": operation}}))
    token, headers = user_token("ann"), {"Authorization": "Bearer ${user_secret:key}"}
    with Till() as api:
        api.access_tokens.add("key-of-ann")
        entry = {"openapi": str(tmp_path / "api.json"), "baseUrl": api.url, "headers": headers}
        write_config(kota_home, {"api": entry})
        with Serving() as server:
            AccountsPage(server.url, token).save("api", key="key-of-ann")
            said = str(server.client(token=token).call("api__pay"))
    assert "HTTP 401" in said and "#accounts" not in said


def test_a_server_that_quotes_the_owners_sign_in_does_not_give_it_to_a_user(kota_home):
    token = user_token("ann")
    with RemoteServer(guarded=True) as remote:
        write_config(kota_home, {"common": {"url": remote.url, "forUsers": True}})
        remote.sign_in("common")
        (owners,) = remote.access
        remote.interfere = lambda request: (502, {"sent": owners}, {}) if request.method == "tools/call" else None
        with Serving() as server:
            assert '{"sent": "***"}' in server.client(token=token).error("common__who")


def test_a_sign_in_is_its_users_alone_and_the_owners_stays_where_all_share_it(kota_home):
    tokens = {user: user_token(user) for user in ("ann", "bob")} | {"ci": new_token("ci")}
    with RemoteServer(guarded=True) as remote:
        write_config(
            kota_home, {"own": {"url": remote.url, **PER_USER}, "common": {"url": remote.url, "forUsers": True}}
        )
        remote.scope_of_tool["write"] = "write"
        for name in ("own", "common"):
            assert not remote.sign_in(name, "the owner").failed
        with Serving() as server:
            ann, bob, ci = (server.client(token=token) for token in tokens.values())
            anns, bobs = (AccountsPage(server.url, tokens[user]) for user in ("ann", "bob"))
            assert ann.value("common__who") == ci.value("common__who") == ci.value("own__who") == "the owner"
            assert link_in(ann.error("own__who")) and "own__who" not in ann.tools()

            # Bob has Ann approve a sign-in that he began. Her browser comes back with her token, or with none.
            assert bobs.post("finish_sign_in", **anns.begin("own", remote.consent_of("ann")))[0] == 400
            stolen = bobs.begin("own", remote.consent_of("ann"))
            assert anns.post("finish_sign_in", **stolen)[0] == 400
            assert bobs.post("finish_sign_in", **stolen | {"session": "that of another browser"})[0] == 400
            assert not anns.accounts()["own"] and not bobs.accounts()["own"]

            anns.sign_in("own", remote.consent_of("ann"))
            assert ann.value("own__who") == "ann" and anns.accounts()["own"] and link_in(bob.error("own__who"))
            assert link_in(refusal := ann.error("own__write")) and "kota auth" not in refusal
            anns.sign_in("own", remote.consent_of("ann"))
            assert ann.value("own__write") == "ann" and ci.value("own__who") == "the owner"
            anns.do("disconnect", name="own", keys=False)
            assert link_in(ann.error("own__who"))
            eventually(lambda: "own__who" not in ann.tools())
    assert not any(token.encode() in (kota_home / "kota.db").read_bytes() for token in remote.access)


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_owners_services_are_a_users_only_if_shared(kota_home, is_shared):
    token, plain = user_token("ann"), new_token("ci")
    with Stripe() as stripe, EmptyLists() as spotify:
        shared = 'shared_bundles = ["stripe"]\n' * is_shared
        (kota_home / "kota.toml").write_text(shared + toml(stripe.settings(), spotify.settings()))
        with Serving() as server:
            ann, ci, page = server.client(token=token), server.client(token=plain), AccountsPage(server.url, token)
            if is_shared:
                assert ann.value("stripe_activity_summary") and stripe.last_key() == "key-0123456789"
                assert "stripe" not in page.accounts()
                return
            assert link_in(ann.error("stripe_activity_summary")) and not stripe.requests
            stripe.access_tokens.add("key-of-ann")
            page.save("stripe", api_key="key-of-ann")
            assert ann.value("stripe_activity_summary") and stripe.last_key() == "key-of-ann"
            assert ci.value("stripe_activity_summary") and stripe.last_key() == "key-0123456789"

            assert "spotify_recent_tracks" not in ann.tools()
            assert page.post("finish_sign_in", **page.begin("spotify", spotify.consent) | {"session": "x"})[0] == 400
            page.sign_in("spotify", spotify.consent)
            eventually(lambda: "spotify_recent_tracks" in ann.tools())
            spotify.expire()
            ann.value("spotify_recent_tracks")
            assert "Unknown or blocked" in ci.error("spotify_recent_tracks")
            spotify.revoke()
            assert link_in(ann.error("spotify_recent_tracks"))
            page.do("disconnect", name="spotify", keys=False)
            eventually(lambda: "spotify_recent_tracks" not in ann.tools())


def test_sharing_the_calendar_does_not_share_the_mail_of_the_same_sign_in(kota_home):
    token = user_token("ann")
    scopes = [
        f"https://www.googleapis.com/auth/{each}" for each in ("calendar.events", "gmail.readonly", "gmail.compose")
    ]
    (kota_home / "credentials").mkdir()
    sign_in = {"access_token": "the-owners", "scopes": scopes}
    (kota_home / "credentials/service%2Fgoogle.secret").write_text(json.dumps(sign_in))
    with EmptyLists() as google:
        google.access_tokens.add("the-owners")
        tables = {"google": google.app_settings(), **{key: {"base_url": google.url} for key in ("gmail", "calendar")}}
        (kota_home / "kota.toml").write_text(f'shared_bundles = ["calendar"]\n{toml(tables)}')
        with Serving() as server:
            ann = server.client(token=token)
            assert link_in(ann.error("gmail_list_messages")) and not google.requests
            AccountsPage(server.url, token).sign_in("google", google.consent)
            ann.value("gmail_list_messages")
            ann.value("calendar_list_events")
        assert [each.headers["Authorization"] == "Bearer the-owners" for each in google.requests] == [False, True]


def test_users_follow_their_links_in_chromium(kota_home):
    token = user_token("ann")
    with Issuer().running() as issuer, sdk_server("streamable-http", None, "oauth", "people") as remote:
        (kota_home / "kota.toml").write_text(issuer.settings_for_users())
        program = scripted({"env": {"LABEL": "${user_secret:plant}"}}, personal=True)
        docs = {"mcpServers": {"docs": {"url": f"{remote.url}/mcp", **PER_USER}}, "autoOpen": True}
        write_config(kota_home, {"up": program}, toolboxes={"team": docs})
        issuer.browsers_claims = {"sub": "bob", "scope": "kota:all"}
        with Serving() as server, sync_playwright() as playwright:
            ann, bob = server.client(token=token), server.client(token=issuer.token(**issuer.browsers_claims))
            browser = playwright.chromium.launch(
                args=QUIET_CHROMIUM, executable_path=need("chromium"), chromium_sandbox=os.geteuid() != 0
            )
            page = browser.new_page()
            page.goto(anns_link := link_in(ann.error("team__docs__whoami")))
            page.get_by_role("button", name="Use your organisation's sign-in").click()
            expect(page.get_by_text("made for someone else, and you are signed in as bob")).to_be_visible(
                timeout=20_000
            )
            page.goto(link_in(bob.error("up__facts")))
            page.get_by_label("plant for up").fill("bamboo-key")
            page.get_by_label("Save up").click()
            page.get_by_label("Disconnect up").wait_for()
            inspect(page, "accounts")
            assert bob.value("up__facts")["label"] == "bamboo"
            assert page.get_by_role("navigation").get_by_role("link").all_inner_texts() == ["Accounts"]

            page = browser.new_page()
            page.goto(anns_link)
            page.get_by_label("Your token").fill(token)
            page.get_by_label("Your token").press("Enter")
            page.get_by_label("Connect team/docs").click()
            page.get_by_label("Name").fill("ann")
            page.get_by_label("Name").press("Enter")
            page.get_by_label("Disconnect team/docs").wait_for()
            assert ann.value("team__docs__whoami")["name"] == "ann" and link_in(bob.error("team__docs__whoami"))
            assert "code=" not in page.url
            inspect(page, "signed-in-account")
            page.get_by_label("Disconnect team/docs").click()
            page.get_by_role("button", name="Disconnect it").click()
            expect(page.get_by_role("status")).to_have_text("team/docs is disconnected.", timeout=20_000)
            assert link_in(ann.error("team__docs__whoami"))
    assert "save_keys" in (history := run_kota("audit", "--json").stdout) and "bamboo" not in history


def test_a_server_and_a_service_of_one_name_are_connected_apart(kota_home):
    token = user_token("ann")
    with Stripe() as stripe, EmptyLists() as spotify, RemoteServer(guarded=True) as remote:
        (kota_home / "kota.toml").write_text(toml(stripe.settings(), spotify.settings()))
        program = scripted({"env": {"LABEL": "${user_secret:plant}"}}, personal=True)
        write_config(kota_home, {"stripe": program, "spotify": {"url": remote.url, **PER_USER}})
        with Serving() as server:
            ann, page = server.client(token=token), AccountsPage(server.url, token)
            stripe.access_tokens.add("key-of-ann")
            page.save("stripe", plant="azalea-key")
            page.save("stripe-service", api_key="key-of-ann")
            page.sign_in("spotify", remote.consent_of("ann"))
            page.sign_in("spotify-service", spotify.consent)
            assert ann.value("stripe_activity_summary") and stripe.last_key() == "key-of-ann"
            ann.value("spotify_recent_tracks")
            page.do("disconnect", name="stripe-service", keys=True)
            assert link_in(ann.error("stripe_activity_summary"))
            assert ann.value("stripe__facts")["label"] == "azalea" and ann.value("spotify__who") == "ann"

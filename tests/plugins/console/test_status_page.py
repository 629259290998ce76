import pytest
from playwright.sync_api import sync_playwright
from support.processes import HttpClient, eventually, fetch
from support.servers import QUIET_CHROMIUM, need, scripted, write_config
from support.users import user_token

import kota_core

MARKUP = '<img src="/x" onerror="document.title=1"><script>document.title=2</script>'


class Tokens:
    """Ann may use `up`, less one tool; Bob may use everything."""

    @kota_core.hookimpl
    def kota_register(self, bundle):
        bundle.add_authenticator(self)

    async def required(self):
        return True

    async def authenticate(self, token):
        ann = kota_core.Caller("ann", lambda e: e.kind == "route" or (e.source == "up" and "mirror" not in e.name))
        return {"ann-token": ann, "bob-token": kota_core.Caller("bob")}.get(token)

    def challenge(self):
        return {}


@pytest.fixture
def url(kota, kota_home):
    tool = {"name": "forecast", "description": f"Weather forecast {MARKUP}", "inputSchema": {"type": "object"}}
    dies = {"command": "sh", "args": ["-c", 'echo "$0" >&2; exit 3', MARKUP]}
    write_config(kota_home, {"up": scripted(more_tools=[tool]), "payroll": scripted(extra=40), "<b>dies</b>": dies})
    gateway = kota("console", "stdio", env={"MCP_AUTH_TOKEN": "owner-token"}, plugins={"tokens": Tokens()})
    url = gateway.serve()
    gateway.tools()
    for token, name in [("ann-token", "up__echo"), ("bob-token", "up__facts"), ("bob-token", "payroll__echo")]:
        HttpClient(f"{url}/mcp", token=token).greet().call(name, text="private words")
    return f"{url}/status"


def page_for(url, token):
    status, _, body = fetch(url, headers={"Authorization": f"Bearer {token}"})
    assert status == 200
    return body.decode()


def test_the_page_is_behind_the_gateways_auth_and_read_only(url):
    assert fetch(url)[0] == 401
    assert fetch(url, "POST", "", {"Authorization": "Bearer owner-token"})[0] == 405


def test_a_caller_sees_only_its_own_tools_and_calls(url):
    owner, ann, bob = (page_for(url, f"{name}-token") for name in ("owner", "ann", "bob"))
    assert all(word in owner for word in ("up__echo", "up__facts", "payroll__echo", ">ann<", ">bob<"))
    assert "up__echo" in ann and not any(word in ann for word in ("up__facts", "payroll", ">bob<", "dies"))
    assert "up__facts" in bob and not any(word in bob for word in ("up__echo", ">ann<", "onerror"))
    assert "private words" not in owner
    assert "up__mirror" in page_for(f"{url}?q=mirror", "owner-token")
    assert "__mirror" not in page_for(f"{url}?q=mirror", "ann-token")


def test_an_erased_users_calls_leave_the_page(kota):
    tokens = {user: user_token(user) for user in ("ann", "bob")}
    gateway = kota("console", "storage", "tokens", "memory", env={"MCP_AUTH_TOKEN": "owner-token"})
    url = gateway.serve()
    for token in tokens.values():
        HttpClient(f"{url}/mcp", token=token).greet().call("memory_list")
    assert "ann-" in page_for(f"{url}/status", "owner-token")
    for forget in gateway.gateway.collect("kota_forget_user"):
        forget("ann")
    page = page_for(f"{url}/status", "owner-token")
    assert "bob-" in page and "ann-" not in page


@pytest.mark.slow
def test_in_a_browser_it_shows_and_searches_and_upstream_text_stays_text(url):
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=need("chromium"), args=QUIET_CHROMIUM) as browser,
    ):
        page = browser.new_page(http_credentials={"username": "", "password": "owner-token"})
        requested, complaints = [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(url)
        servers = page.inner_text("#servers")
        assert "running" in servers and "<b>dies</b>" in servers and MARKUP in servers
        assert "up__facts" in page.inner_text("#calls")

        rows = page.locator("#costs tr:has(rect)").all()
        tokens = [int(row.locator(".number").inner_text().replace(",", "")) for row in rows]
        widths = [row.locator("rect").bounding_box()["width"] for row in rows]
        assert rows[0].inner_text().startswith("payroll")
        assert widths[1] / widths[0] == pytest.approx(tokens[1] / tokens[0], abs=0.01)

        page.get_by_label("Task").fill(query := f'weather forecast">{MARKUP}')
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert page.locator("article h3").first.inner_text() == "up__forecast"
        assert MARKUP in page.locator("article").first.inner_text() and page.input_value("input") == query
        assert page.title() == "KOTA status" and page.locator("img, script, b").count() == 0
        assert all(each.startswith(url) for each in requested) and not complaints


@pytest.mark.parametrize("how", ["disabled", "locked"])
def test_the_page_stays_off_for_whoever_had_switched_off_its_plugin(kota, kota_home, how):
    if how == "disabled":
        (kota_home / "context.json").write_text('{"disabled_bundles": ["status_page"]}')
    url = kota("console", settings='locked_bundles = ["status_page"]' * (how == "locked")).serve()
    assert (fetch(f"{url}/ui")[0], fetch(f"{url}/status")[0]) == (200, 404)


def test_the_page_follows_the_context_while_the_gateway_runs(kota, kota_home):
    url = kota("console").serve()
    assert fetch(f"{url}/status")[0] == 200
    (kota_home / "context.json").write_text('{"disabled_bundles": ["status_page"]}')
    eventually(lambda: fetch(f"{url}/status")[0] == 404)
    (kota_home / "context.json").write_text("{}")
    eventually(lambda: fetch(f"{url}/status")[0] == 200)

"""Every Python example, run as it is printed, in today's manual and in each release's.

A failure on a release's manual means that programs written for that release have broken.
"""

import datetime as dt
import json

import pytest
from support.fake_services.gateways import sign_in, toml
from support.fake_services.server import FakeService, route
from support.manuals import RELEASES, Manual, module_of
from support.manuals import manual as manual
from support.packages import install_plugin
from support.people import As
from support.processes import fetch, run_kota
from support.servers import ROOT, node_server, write_config

import kota_core
from kota_outbound import Outbound

# The walk-throughs' are in test_walkthrough.py.
PAGES = {"plugin-walkthrough.md", "plugins.md", "tutorial.md", "how-to.md", "gating.md", "search.md", "storage.md"}
PAGES |= {"session-context.md", "services.md", "scripts.md"}
PAGES |= {f"handlers/{name}.md" for name in ("AGENDA", "CONTEXT_SNAPSHOT", "SUGGESTIONS", "WEBHOOKS")}
PHONE = {"Authorization": "Bearer phone-token"}


def plugin(manual, page, holding="", **given):
    return module_of(manual.sample(page, holding), kota_core=kota_core, **given)


@pytest.mark.parametrize("release", RELEASES)
def test_no_page_of_a_release_with_an_example_is_left_out(release):
    assert Manual(release).pages_with_python() <= PAGES


@pytest.mark.parametrize("page", ["plugins.md", "tutorial.md"])
def test_the_die_passes_its_own_test_and_the_check(manual, page, kota, tmp_path):
    source, test = manual.sample(page, "def roll"), manual.sample(page, "def test_a_one_sided_die")
    module_of(test).test_a_one_sided_die_rolls_one(lambda key: kota(plugins={key: module_of(source)}))
    (tmp_path / "kota_dice.py").write_text(source)
    (tmp_path / "pyproject.toml").write_text(manual.sample("plugins.md", language="toml"))
    assert "dice: tools: 1" in run_kota("check-plugin", tmp_path).stdout


def test_an_sdk_server_is_hosted(manual, kota):
    gateway = kota(plugins={"shop": plugin(manual, "plugins.md", "add_server")})
    assert gateway.call("shop_price", items=2) == {"result": 4}


def test_a_plugin_declares_a_hook(manual, kota):
    host = plugin(manual, "plugins.md", "kota_hookspecs")
    guest = module_of("from kota_core import hookimpl\n@hookimpl\ndef kota_greetings(): return ['hi']")
    assert host.greetings(kota(plugins={"host": host, "guest": guest}).gateway) == ["hi"]


def test_drafts_are_kept_by_user(manual, kota):
    shown = []
    source = manual.sample("plugins.md", "drafts") + "    shown.append(drafts)\n"
    gateway = kota(plugins={"notes": module_of(source, kota_core=kota_core, shown=shown)})
    gateway.call("notes_keep", text="mine")
    As(gateway, "ann").call("notes_keep", text="hers")
    assert shown == [{None: "mine", "ann": "hers"}]


def test_a_check_shows_in_the_doctors_report(manual, site):
    install_plugin(site, "sample", manual.sample("how-to.md", "kota_checks"))
    findings = json.loads(run_kota("doctor", "--json", env={"PORT": "0"}, check=False).stdout)["findings"]
    assert "git" in [finding["subject"] for finding in findings]


def test_a_filter_a_ranker_and_a_table(manual, kota, kota_home):
    (kota_home / "filter-config.json").write_text('{"read_only": true}')
    plugins = {
        "readers": plugin(manual, "gating.md" if manual.release else "write-a-filter.md", "kota_filters"),
        "ranker": plugin(manual, "search.md", "kota_rankers"),
        "birds": plugin(manual, "storage.md", "create_birds"),
    }
    gateway = kota("search", "storage", plugins=plugins)
    gateway.call("birds_add", name="wren")
    assert "wren" in str(gateway.call("birds_seen"))
    assert "birds_add" not in gateway.tools()
    found = gateway.call("kota_search", query="birds")
    assert found["tools"][0]["name"].startswith("birds_") and "notices" not in found


def test_a_rule_and_a_sessions_state(kota):
    rule, state = (plugin(Manual(), "plugins.md", holding) for holding in ("kota_rules", "session.state"))
    tools = "@kota_core.hookimpl\ndef kota_register(bundle): bundle.add_tool(visit), bundle.add_tool(push, name='push')"
    git = module_of(tools, kota_core=kota_core, visit=state.visit, push=lambda branch: branch)
    gateway = kota(plugins={"careful": rule, "git": git})
    assert [gateway.call("git_visit", page=page)["result"] for page in "aab"] == [1, 1, 2]
    assert gateway.call("git_push", branch="dev") == {"result": "dev"}
    with pytest.raises(kota_core.ToolError, match="no pushes to main"):
        gateway.call("git_push", branch="main")


@pytest.mark.parametrize("release", RELEASES)
def test_a_section_of_the_briefing(release, kota):
    garden = plugin(
        Manual(release), "session-context.md", "kota_context_sections", list_thirsty_plants=lambda: list("abcdef")
    )
    context = kota("briefing", plugins={"garden": garden}).read("session://context")
    assert context["thirsty_plants"] == list("abcde") and "thirsty_plants" in context["truncated"]


def test_a_calendar(manual, kota):
    def events_between(start, end):
        return [{"title": "Call", "start": start + dt.timedelta(hours=1), "end": start + dt.timedelta(hours=2)}]

    work = plugin(manual, "handlers/AGENDA.md", "kota_calendars", events_between=events_between)
    events = kota("agenda", plugins={"work": work}).call("agenda_list_events")["events"]
    assert [(each["title"], each["calendar"]) for each in events] == [("Call", "work")]


def test_a_part_of_a_snapshot(manual, kota):
    music = plugin(manual, "handlers/CONTEXT_SNAPSHOT.md", "contributors", now_playing=lambda moment: {"song": "Air"})
    gateway = kota("context_snapshot", settings='webhooks.sources.ios.secret = "phone-token"', plugins={"music": music})
    assert fetch(f"{gateway.serve()}/webhooks/ios/context-snapshot", "POST", "{}", PHONE)[0] == 200
    assert '"music": {"song": "Air"}' in json.dumps(gateway.call("context_snapshot_get_recent"))


def test_a_rule_for_suggestions(manual, kota):
    gateway = kota("suggestions", plugins={"garden": plugin(manual, "handlers/SUGGESTIONS.md", "suggestion_rules")})
    assert [each["id"] for each in gateway.call("suggestions_list")["suggestions"]] == ["garden-thirsty:fern"]


def test_a_verifier_and_a_handler_of_webhooks(manual, kota):
    def verify(secret, headers, body):
        return {"id": json.loads(body)["id"]} if headers.get("x-key") == secret else None

    handled = []
    acme = plugin(manual, "handlers/WEBHOOKS.md", "verifiers", verify=verify, handle=handled.append)
    url = kota("webhooks", settings='webhooks.sources.acme.secret = "acme-secret"', plugins={"acme": acme}).serve()
    answers = [fetch(f"{url}/webhooks/acme/paid", "POST", '{"id": 1}', {"X-Key": key}) for key in ("no", "acme-secret")]
    assert [status for status, _, _ in answers] == [401, 200]
    assert [(each["event_type"], each["payload"]) for each in handled] == [("paid", {"id": 1})]


class Acme(FakeService):
    @route("GET", "/me")
    def me(self, request):
        return {"name": "Me"}


class OpenAcme(FakeService):
    def answer(self, request):
        self.requests.append(request)
        return {
            "/report.csv": (200, b"a,b", {"Content-Type": "text/csv"}),
            "/logo.png": (200, b"\x89PNG", {"Content-Type": "image/png"}),
        }.get(request.path, (200, [request.query]))


def test_each_way_to_call_an_api(manual, kota):
    bundles = []
    holder = "@kota_core.hookimpl\ndef kota_register(bundle): bundles.append(bundle)"
    kota("outbound", plugins={"acme": module_of(holder, kota_core=kota_core, bundles=bundles)})
    with OpenAcme() as service:
        source = manual.sample("services.md", "get_bytes").replace("https://api.acme.example", service.url)
        got = module_of(source, bundle=bundles[0], Outbound=Outbound)
    assert (got.orders, got.report, got.logo, got.reply.status) == ([{"status": "open"}], "a,b", b"\x89PNG", 200)
    posted, put = service.requests[-2:]
    assert (posted.method, posted.json, put.method, put.text) == ("POST", [{"item": "tea"}], "PUT", "# Hello")


def test_a_bundle_that_signs_in(manual, kota):
    plugins = {"acme": plugin(manual, "services.md", "OAuthAccount")}
    with Acme() as service:
        first = kota("oauth", "outbound", settings=toml(service.settings()), plugins=plugins)
        sign_in(first, service, "acme")
        first.close()
        assert kota("oauth", "outbound", plugins=plugins).call("acme_whoami") == {"name": "Me"}


@pytest.mark.slow
def test_the_script_works_on_the_real_filesystem_server(manual, kota_home):
    write_config(kota_home, {"files": node_server("filesystem", ROOT)})
    longest = max((ROOT / "docs").glob("*.md"), key=lambda page: len(page.read_text("utf-8")))
    assert run_kota("run", "--read-only", "-", stdin=manual.sample("scripts.md")).stdout == f"{longest.name}\n"

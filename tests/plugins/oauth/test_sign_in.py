"""The sign-in of the bundle that docs/services.md builds, as a third party would."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.fake_services.gateways import QUICK, toml
from support.fake_services.server import FakeService, route
from support.packages import install_plugin
from support.processes import KOTA, Process, StdioClient, eventually, fetch, run_kota
from support.servers import ROOT

pytestmark = pytest.mark.plugins("oauth", "outbound")

EXAMPLE = re.search(r"```python\n(import .*?)```", (ROOT / "docs/services.md").read_text(), re.S)[1]
KEYED = """
from kota_oauth import KeyAccount, connect, connection

@hookimpl
def kota_register(bundle):
    account = KeyAccount(bundle, "Keyed", {"api_key": bundle.gateway.environ.get("KOTA_KEYED_API_KEY")}, where="home")
    connect(bundle, account, lambda: bundle.add_tool(lambda: len(account.values()["api_key"]), name="length"))

@hookimpl
def kota_logins(bundle):
    return [connection(bundle).account]
"""


class Acme(FakeService):
    @route("GET", "/me")
    def me(self, request):
        return {"name": "Me"}


@pytest.fixture
def service(site, kota_home, monkeypatch):
    monkeypatch.setenv("BROWSER", "true")
    install_plugin(site, "acme", EXAMPLE, requires=["kota-oauth", "kota-outbound"])
    with Acme() as service:
        (kota_home / "kota.toml").write_text(toml(QUICK, service.settings()))
        yield service


class SigningIn(Process):
    def __init__(self, *flags):
        super().__init__([KOTA, "auth", "acme", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.page = eventually(lambda: re.search(r"(http\S+)\n", self.stderr))[1]

    def finish(self, pasted=""):
        self.process.communicate(pasted.encode(), timeout=30)
        return self.process.returncode


def sign_in(service):
    with SigningIn("--paste") as command:
        assert command.finish(f"  {service.consent(command.page)}\r\n") == 0, command.stderr


def status(name="acme"):
    return json.loads(run_kota("auth", "status", name, "--json").stdout)["logins"][0]["status"]


def unavailable():
    bundles = json.loads(run_kota("bundles", "list", "--json").stdout)["bundles"]
    return next(bundle for bundle in bundles if bundle["key"] == "acme").get("unavailable")


def test_a_browser_sign_in_brings_the_tools_to_a_running_gateway_and_logout_takes_them(service, kota_home):
    assert "kota auth acme" in unavailable()
    with StdioClient() as client:
        assert "acme_whoami" not in client.listen().tools()
        with SigningIn() as command:
            address = service.consent(command.page)
            for stray in (re.sub("state=.*", "state=other", address), re.sub("&state=.*", "", address)):
                assert fetch(stray)[0] == 400
            assert fetch(address)[0] == 200
            assert command.finish() == 0
        eventually(lambda: client.notifications("notifications/tools/list_changed"))
        assert client.value("acme_whoami") == {"name": "Me"}
        assert (status(), unavailable()) == ("signed in", None)
        (token,) = service.access_tokens
        holders = [path for path in kota_home.rglob("*") if path.is_file() and token.encode() in path.read_bytes()]
        assert [path.stat().st_mode & 0o077 for path in holders] == [0]
        assert token not in command.stderr + client.stderr
        run_kota("auth", "logout", "acme")
        eventually(lambda: "acme_whoami" not in client.tools())


def test_an_address_is_good_for_its_own_sign_in_only(service):
    with SigningIn("--paste") as first:
        address = service.consent(first.page)
    for pasted in (address, re.sub("&state=.*", "", address), ""):
        with SigningIn("--paste") as command:
            assert command.finish(pasted) == 1 and "state" in command.stderr
    assert not service.token_requests and status() == "signed out"


def test_a_denial_is_reported_and_keeps_the_earlier_sign_in(service):
    sign_in(service)
    with SigningIn() as command:
        fetch(re.sub("code=[^&]*", "error=access_denied", service.consent(command.page)))
        assert command.finish() == 1 and "access_denied" in command.stderr
    assert status() == "signed in"


def test_processes_spend_a_rotating_refresh_token_once(service):
    sign_in(service)
    with StdioClient() as one, StdioClient() as two, StdioClient() as three, ThreadPoolExecutor(12) as threads:
        for _ in range(5):
            service.expire()
            answers = threads.map(lambda client: client.value("acme_whoami"), [one, two, three] * 4)
            assert list(answers) == [{"name": "Me"}] * 12
    assert len(service.token_requests) == 1 + 5


def test_a_token_near_its_end_is_renewed_first_and_a_failed_renewal_loses_nothing(service):
    service.lifetime = 5
    sign_in(service)
    with StdioClient() as client:
        service.token_faults = [(503, b""), (401, {"error": "invalid_client"})]
        assert "Try again later" in client.error("acme_whoami")
        assert "client_id" in client.error("acme_whoami")
        assert client.value("acme_whoami") == {"name": "Me"} and len(service.requests) == 1
        service.faults = [(400, {"error": f"bad token {min(service.refresh_tokens)}"})]
        service.rotates = False
        assert "bad token ***" in client.error("acme_whoami")
        service.revoke()
        assert "kota auth acme" in client.error("acme_whoami")
        eventually(lambda: "acme_whoami" not in client.tools())
    assert status() == "revoked"


def test_a_key_is_typed_once_and_a_setting_outranks_it(site):
    install_plugin(site, "keyed", KEYED, requires=["kota-oauth"])
    assert "Nothing was saved" in run_kota("auth", "keyed", stdin="two words\n", check=False).stderr
    run_kota("auth", "keyed", stdin="\ufeff 12345678 \r\n")
    assert json.loads(run_kota("call", "keyed_length").stdout) == {"result": 8}
    env = {"KOTA_KEYED_API_KEY": "1234567890"}
    assert json.loads(run_kota("call", "keyed_length", env=env).stdout) == {"result": 10}
    assert "KOTA_KEYED_API_KEY" in run_kota("auth", "logout", "keyed", env=env, check=False).stderr
    assert status("keyed") == "signed out"

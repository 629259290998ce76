import pytest
from support.fake_services.gateways import sign_in, toml
from support.fake_services.server import FakeService
from support.processes import eventually

from kota_core import KotaError


@pytest.fixture
def service():
    with FakeService() as service:
        yield service


def start(kota, service, *keys):
    return kota(*keys, "toolkit", settings=toml({"google": service.app_settings()}))


def test_one_sign_in_serves_both_bundles(kota, service):
    gateway = start(kota, service, "gmail", "calendar")
    sign_in(gateway, service, "google")
    eventually(lambda: {"gmail_list_messages", "calendar_list_events"} <= gateway.tools().keys())
    assert (service.asked["access_type"], service.asked["prompt"]) == ("offline", "consent")


def test_only_enabled_bundles_ask_for_scopes(kota, service):
    sign_in(start(kota, service, "calendar"), service, "calendar")
    assert service.asked["scope"] == "https://www.googleapis.com/auth/calendar.events"
    with pytest.raises(KotaError, match="No enabled bundle"):
        sign_in(start(kota, service, "google"), service, "google")


def test_a_scope_that_the_user_withholds_leaves_that_bundle_off(kota, service):
    service.withheld_scopes = {"https://www.googleapis.com/auth/gmail.compose"}
    sign_in(start(kota, service, "gmail", "calendar"), service, "google")
    gateway = start(kota, service, "gmail", "calendar")
    bundles = {bundle["key"]: bundle for bundle in gateway.call("toolkit_list_bundles")["bundles"]}
    assert "gmail.compose" in bundles["gmail"]["unavailable"] and "unavailable" not in bundles["calendar"]

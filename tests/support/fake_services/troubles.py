"""What every bundle must survive. A test class inherits one, and names a reading `tool` and its `arguments`."""

import pytest

from support.fake_services.gateways import start
from support.fake_services.server import HANG


class Troubles:
    tool = None
    arguments = None
    # Enough to outlast the retries of a tool that makes several requests at once.
    many = 40

    def value(self, client):
        return client.value(self.tool, **(self.arguments or {}))

    def error(self, client):
        return client.error(self.tool, **(self.arguments or {}))

    def test_without_credentials_it_lists_no_tools_and_says_how_to_get_them(self, kota, service):
        gateway = kota(service.key, "toolkit")
        assert not [name for name in gateway.tools() if not name.startswith("toolkit_")]
        listed = {bundle["key"]: bundle for bundle in gateway.call("toolkit_list_bundles")["bundles"]}
        assert "`kota auth " in listed[service.key]["unavailable"] and "https://" in listed[service.key]["unavailable"]

    def test_a_revoked_token_says_what_to_do_and_is_not_shown(self, kota, service):
        client = start(kota, service)
        tokens = service.access_tokens | service.refresh_tokens
        service.revoke()
        message = self.error(client)
        assert "revoked" in message and ("kota auth" in message or "kota.toml" in message)
        assert tokens and not any(token in message for token in tokens)

    def test_a_short_429_is_waited_out(self, kota, service):
        client = start(kota, service)
        expected = self.value(client)
        service.faults = [(429, {}, {"Retry-After": "0.05"})]
        assert self.value(client) == expected and not service.faults

    def test_a_long_429_says_when_to_try_again(self, kota, service):
        client = start(kota, service)
        service.faults = [(429, {}, {"Retry-After": "120"})] * self.many
        assert "Try again in 120 s" in self.error(client)

    def test_a_passing_5xx_is_retried_and_a_lasting_one_is_reported(self, kota, service):
        client = start(kota, service)
        expected = self.value(client)
        service.faults = [(503, b"<html>Down</html>")]
        assert self.value(client) == expected and not service.faults
        service.faults = [(500, b"")] * self.many
        assert "failed (500). Try again" in self.error(client)

    def test_a_timeout_is_reported(self, kota, service):
        client = start(kota, service)
        client.gateway.close()
        service.faults = [HANG] * self.many
        client = start(kota, service, outbound={"timeout": 0.3}, sign=False)
        assert "did not answer in 0.3 s. Try again" in self.error(client)

    @pytest.mark.parametrize("body", [b"", b"{}", b"<html>Sign in to this network</html>"])
    def test_an_empty_reply_is_not_taken_for_no_data(self, kota, service, body):
        client = start(kota, service)
        service.faults = [(200, body)] * self.many
        assert "empty or unreadable reply" in self.error(client)

    def test_json_of_another_shape_is_not_taken_for_no_data(self, kota, service):
        client = start(kota, service)
        service.faults = [(200, [])] * self.many
        assert "JSON of another shape" in self.error(client)

    def test_an_error_in_plain_text_is_passed_on(self, kota, service):
        client = start(kota, service)
        service.faults = [(403, b"The owner needs a subscription.", {"Content-Type": "text/plain"})] * self.many
        assert "The owner needs a subscription" in self.error(client)


class KeyTroubles(Troubles):
    def test_an_expired_key_says_where_to_make_another(self, kota, service):
        client = start(kota, service)
        self.value(client)
        service.expire()
        assert "expired or revoked. Make a key at https://" in self.error(client)


class OAuthTroubles(Troubles):
    def test_an_expired_token_is_renewed_each_time(self, kota, service):
        client = start(kota, service)
        expected = self.value(client)
        for _ in range(2):
            service.expire()
            assert self.value(client) == expected
        grants = [request.form["grant_type"] for request in service.token_requests]
        assert grants == ["authorization_code", "refresh_token", "refresh_token"]

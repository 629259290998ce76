"""Accounts, scopes, apps and issuers."""

import re

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support.fake_services.remote_server import RemoteServer, answer
from support.processes import StdioClient, run_kota
from support.servers import write_config

pytestmark = [pytest.mark.slow, pytest.mark.plugins()]

UNATTENDED = {"grant": "client_credentials", "clientId": "robot", "clientSecret": "the-robots-secret"}


@pytest.fixture
def server():
    with RemoteServer(guarded=True) as server:
        yield server


@pytest.fixture
def configure(server, kota_home):
    return lambda **oauth: write_config(kota_home, {"up": {"url": server.url, "oauth": oauth}})


def call(tool="up__who"):
    done = run_kota("call", tool, check=False)
    return done.stdout.strip().strip('"') if done.returncode == 0 else done.stdout + done.stderr


def assert_names_only_kotas_settings(message):
    from kota_toolbox import config_schema

    known = config_schema()["$defs"]["server"]["properties"]["oauth"]["properties"]
    assert set(re.findall(r"oauth\.(\w+)", message)) <= known.keys()
    assert not re.search(r"ServerSettings|SDK|\w=|Traceback", re.sub(r"http\S+", "", message))


def test_each_entry_has_its_own_account_unless_it_names_anothers(server, kota_home):
    entry = {"url": server.url}
    write_config(kota_home, {"work": entry, "private": entry, "twin": {**entry, "oauth": {"account": "work"}}})
    server.sign_in("work", "at work")
    with StdioClient() as client:
        assert "kota auth private" in client.error("private__who")
        server.sign_in("private", "at home")
        seen = [client.value(f"{name}__who") for name in ("work", "private", "twin")]
        assert seen == ["at work", "at home", "at work"]
        run_kota("auth", "logout", "private")
        assert "kota auth private" in client.error("private__who") and client.value("work__who") == "at work"


def test_a_sign_in_after_refusals_asks_for_the_old_scopes_and_all_demanded_ones(server, configure):
    configure()
    server.scope_of_tool = {"write": "write", "erase": "erase"}
    assert server.sign_in("up").asked["scope"] == "read"
    with StdioClient() as client:
        refusal = client.error("up__write")
        assert "the scope write" in refusal and "HTTP 403" in refusal and "kota auth up" in refusal
        assert "the scope erase" in client.error("up__erase") and client.value("up__who") == "me"
        assert server.sign_in("up").asked["scope"] == "read write erase"
        assert client.value("up__write") == "me" and server.ran == ["who", "write"]


@pytest.mark.parametrize(
    "entry",
    [
        {"oauth": {"clientId": "mine", "clientSecret": "my-secret", "callbackPort": 4711}},
        {
            "oauth": {
                "client_id": "mine",
                "client_secret": "my-secret",
                "redirect_uri": "http://localhost:4711/callback",
            }
        },
        {"auth": {"CLIENT_ID": "mine", "CLIENT_SECRET": "my-secret", "callbackPort": 4711}},
    ],
)
def test_a_registered_app_works_as_clients_write_it_without_an_issuer(server, kota_home, entry):
    write_config(kota_home, {"up": {"url": server.url, **entry}})
    server.apps["mine"] = "my-secret"
    asked = server.sign_in("up").asked
    assert (asked["client_id"], asked["redirect_uri"]) == ("mine", "http://localhost:4711/callback")
    server.access.clear()
    assert call() == "me"


def test_a_server_cannot_send_an_apps_secret_to_another_issuer_later(server, configure):
    configure(clientId="mine", clientSecret="my-secret")
    server.apps["mine"] = "my-secret"
    server.sign_in("up")
    with RemoteServer() as other:
        server.resource["authorization_servers"] = [other.issuer]
        outcome = server.sign_in("up")
    assert outcome.failed and "oauth.issuer" in outcome.said and not other.token_requests
    assert_names_only_kotas_settings(outcome.said)


def test_the_redirect_uri_to_register_is_the_one_that_is_then_used(server, configure):
    configure()
    del server.metadata["registration_endpoint"]
    said = server.sign_in("up").said
    configure(clientId="mine")
    assert f"issuer {server.issuer} " in said and f"URI {server.sign_in('up').asked['redirect_uri']} " in said


@pytest.mark.parametrize("supported", [True, False])
def test_a_metadata_document_is_the_client_id_where_the_issuer_takes_one(server, configure, supported):
    configure(clientMetadataUrl=(document := "https://kota.example/client.json"))
    server.metadata["client_id_metadata_document_supported"] = supported
    asked = server.sign_in("up").asked
    assert (asked["client_id"] == document) == supported and call() == "me"
    assert not supported or asked["redirect_uri"] == "http://127.0.0.1:8085/cimd/callback"


def test_each_oddity_of_entra_id_names_the_key_that_admits_it(server, configure):
    del server.metadata["code_challenge_methods_supported"]
    server.metadata["issuer"] = f"{server.issuer}/{{tenantid}}/v2.0"
    server.resource["resource"] = "api://the-server"
    given = {"clientId": "mine"}
    for key, value in {"resource": False, "skipIssuerCheck": True, "assumePkce": True}.items():
        configure(**given)
        said = server.sign_in("up").said
        assert f"oauth.{key}" in said
        assert_names_only_kotas_settings(said)
        given[key] = value
    configure(**given)
    asked = server.sign_in("up").asked
    server.access.clear()
    assert call() == "me" and not any("resource" in each for each in (asked, *server.token_requests))


def test_an_unattended_gateway_gets_and_renews_its_own_token(server, configure):
    configure(**UNATTENDED, scopes=["read"], audience="the-api")
    server.apps["robot"], server.scope_of_tool = UNATTENDED["clientSecret"], {"write": "write"}
    with StdioClient() as client:
        assert client.value("up__who") == "robot"
        server.access.clear()
        assert client.value("up__who") == "robot"
        assert "oauth.scopes" in (refusal := client.error("up__write")) and "kota auth" not in refusal
    assert {(each["grant_type"], each["audience"]) for each in server.token_requests} == {
        ("client_credentials", "the-api")
    }


def test_a_wrong_secret_is_named_and_not_shown(server, configure):
    configure(**UNATTENDED)
    said = call()
    assert "oauth.clientSecret" in said and UNATTENDED["clientSecret"] not in said
    assert_names_only_kotas_settings(said)


def test_an_app_can_prove_itself_with_a_key(server, configure):
    key = ec.generate_private_key(ec.SECP256R1())
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    app = {"grant": "client_credentials", "clientId": "robot", "privateKey": pem.decode()}
    configure(**app)
    assert "up.oauth.privateKey: expected a key" in call()
    configure(**app, signingAlgorithm="ES256")
    assert call() == "robot"
    claims = jwt.decode(
        server.token_requests[0]["client_assertion"], key.public_key(), ["ES256"], audience=server.issuer
    )
    assert claims["sub"] == "robot"


@pytest.mark.parametrize(
    ("oauth", "message"),
    [
        ({"grant": "client_credentials", "clientId": "robot"}, "up.oauth.clientSecret: is missing"),
        ({"clientSecret": "alone-here"}, "up.oauth.clientId: is missing"),
        ({"assumePkce": "yes"}, "up.oauth.assumePkce: expected true or false"),
    ],
)
def test_a_bad_key_is_named(configure, oauth, message):
    configure(**oauth)
    assert message in call()


def test_a_token_follows_a_redirect_within_the_server(server, configure):
    configure()
    server.sign_in("up")
    server.interfere = lambda request: (307, {}, {"Location": "/mcp/"}) if request.path == "/mcp" else None
    assert call() == "me"


def test_a_401_to_the_probe_is_not_hidden_by_the_handshakes_failure(server, configure, version):
    configure()
    server.guarded = False
    server.interfere = lambda request: (
        answer(request, 400, error={"code": -32601, "message": "This server has no handshake."})
        if request.method == "initialize"
        else (401, {}, {"WWW-Authenticate": 'Bearer scope="special"'})
    )
    with StdioClient(version=version) as client:
        assert "kota auth up" in client.error("up__who")
    assert server.sign_in("up").asked["scope"] == "special"


def test_tokens_are_bound_to_a_key_where_the_server_and_its_issuer_offer_it(server, configure):
    configure()
    server.metadata["dpop_signing_alg_values_supported"] = ["ES256"]
    server.sign_in("up")
    assert [grant["key"] for grant in server.access.values()] == [None]
    server.nonce, server.scope_of_tool = "first", {"write": "write"}
    server.sign_in("up")
    with StdioClient() as client:
        assert client.value("up__who") == "me"
        server.nonce = "second"
        server.access.clear()
        assert "the scope write" in client.error("up__write")
        assert server.token_requests[-1]["grant_type"] == "refresh_token"
        assert server.sign_in("up").asked["scope"] == "read write"
        assert client.value("up__write") == "me"


def test_one_sign_in_at_the_companys_provider_opens_every_server_that_trusts_it(server, kota_home):
    with RemoteServer() as provider, RemoteServer(guarded=True) as other:
        server.provider = other.provider = provider
        server.apps["kota"] = other.apps["kota"] = "the-apps-secret"
        oauth = {"grant": "enterprise", "clientId": "kota", "clientSecret": "the-apps-secret"}
        oauth |= {"idpIssuer": provider.issuer, "idpClientId": "sso"}
        write_config(
            kota_home, {"up": {"url": server.url, "oauth": oauth}, "other": {"url": other.url, "oauth": oauth}}
        )
        with StdioClient() as client:
            assert "kota auth up" in client.error("up__who")
            signed = provider.sign_in("up", "an employee")
            assert (signed.failed, signed.asked["scope"]) == (False, "openid offline_access"), signed.said
        with StdioClient() as client:
            assert [client.value(f"{name}__who") for name in ("up", "other")] == ["an employee"] * 2
            server.access.clear()
            provider.id_tokens.clear()
            refusal = client.error("up__who")
            assert "refused to vouch" in refusal
            assert_names_only_kotas_settings(refusal)
            run_kota("auth", "logout", "up")
            assert "kota auth other" in client.error("other__who")

"""A certificate that a private authority has signed, trusted through the gateway's environment."""

import datetime
import ipaddress
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support.fake_services.remote_server import RemoteServer
from support.processes import HttpClient, run_kota
from support.servers import free_port, write_config
from system.team.issuer import Issuer

from kota_outbound import Outbound


@pytest.fixture
def tls(tmp_path, monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=Private")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (tmp_path / "ca.pem").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key")
    return tls


@pytest.fixture
def server(tls, kota_home):
    with RemoteServer(guarded=True, tls=tls) as server:
        write_config(kota_home, {"up": {"url": server.url}})
        yield server


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"])
def test_a_server_and_its_issuer_are_trusted_by_dotenv_and_not_proxied(
    server, kota_home, tmp_path, monkeypatch, variable
):
    (kota_home / ".env").write_text(f"{variable}={tmp_path / 'ca.pem'}\n")
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{free_port()}")
    assert not server.sign_in("up").failed
    assert "me" in run_kota("call", "up__who").stdout


def test_an_unknown_authority_is_refused_with_the_fix(server, tmp_path):
    assert "set SSL_CERT_FILE" in run_kota("call", "up__who", check=False).stderr
    assert "set SSL_CERT_FILE" in server.sign_in("up").said
    missing = run_kota("call", "up__who", env={"SSL_CERT_FILE": str(tmp_path / "none.pem")}, check=False)
    assert "none.pem is not a readable file" in missing.stderr and not server.requests


def test_bundles_and_the_gateways_own_issuer_are_trusted_alike(kota, kota_home, tmp_path, tls, server):
    (kota_home / ".env").write_text(f"SSL_CERT_FILE={tmp_path / 'ca.pem'}\n")
    with Issuer().running(tls) as issuer:
        gateway = kota("oidc", "outbound", settings=issuer.settings())
        assert HttpClient(f"{gateway.serve()}/mcp", token=issuer.token()).greet().hello["serverInfo"]
    api = gateway.gateway.service(Outbound).api("Private", server.issuer)
    assert api.get("/.well-known/openid-configuration") == server.metadata

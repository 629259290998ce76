import base64
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.fake_services.gateways import QUICK, start, toml
from support.fake_services.server import DROP, KeyedService, route
from support.fake_services.troubles import KeyTroubles
from support.processes import StdioClient, run_kota

from kota_kraken._signing import sign

SECRET = b"a made-up private key"


class Kraken(KeyedService):
    key, base_path = "kraken", "/0"
    refusal = (200, {"error": ["EAPI:Invalid key"]})

    def __init__(self):
        super().__init__()
        self.nonce = 0
        self.balances = {
            "XXBT": "0.5000000000",
            "ZUSD": "100.0000",
            "XTZ": "3.1",
            "XBT.F": "0.00000001",
            "XETH": "0.000",
        }

    def settings(self):
        return {"kraken": super().settings()["kraken"] | {"api_secret": base64.b64encode(SECRET).decode()}}

    def is_authorized(self, request):
        return "/public/" in request.path or request.headers["API-Key"] in self.access_tokens

    @route("GET", "/public/Ticker")
    def ticker(self, request):
        assert "API-Key" not in request.headers
        name = {"XBTUSD": "XXBTZUSD", "ETHXBT": "XETHXXBT", "WBTCUSD": "WBTCUSD"}.get(request.query["pair"])
        quotes = {"a": ["101.10000", "1", "1.000"], "b": ["100.90000", "2", "2.000"], "c": ["101.00000", "0.1"]}
        day = {"v": ["5.0", "20.5"], "l": ["99.0", "90.0"], "h": ["102.0", "110.0"], "o": "100.00000"}
        return {"error": [], "result": {name: quotes | day}} if name else {"error": ["EQuery:Unknown asset pair"]}

    @route("POST", "/private/Balance")
    def balance(self, request):
        nonce = int(request.form["nonce"])
        if request.headers["API-Sign"] != sign(SECRET, request.path, nonce, request.text):
            return {"error": ["EAPI:Invalid signature"]}
        if nonce <= self.nonce:
            return {"error": ["EAPI:Invalid nonce"]}
        self.nonce = nonce
        return {"error": [], "result": self.balances}


@pytest.fixture
def service():
    with Kraken() as service:
        yield service


@pytest.fixture
def client(kota, service):
    return start(kota, service)


class TestTroubles(KeyTroubles):
    tool = "kraken_get_balance"


def test_the_signature_is_that_of_the_example_in_krakens_documentation():
    secret = base64.b64decode(
        "kQH5HW/8p1uGOVjbgWA7FunAmGO8lsSUXNsu3eow76sz84Q18fWxnyRzBHCd3pd5nE9qa99HAZtuZuj6F1huXg=="
    )
    form = "nonce=1616492376594&ordertype=limit&pair=XBTUSD&price=37500&type=buy&volume=1.25"
    expected = "4/dpxb3iT4tp/ZCVEwSnEsLxx0bqyhLpdfOpc6fn7OR8+UClSV5n9E6aSS8MPtnRfp32bAb0nmbRn6H8ndwLUQ=="
    assert sign(secret, "/0/private/AddOrder", 1616492376594, form) == expected


def test_a_ticker_by_the_usual_names(client):
    prices = {"last": "101", "bid": "100.9", "ask": "101.1", "open_today": "100", "low_24h": "90", "high_24h": "110"}
    for pair in ("BTC/USD", "btcusd", "XBT-USD"):
        assert client.value("kraken_get_ticker", pair=pair) == {"pair": "XXBTZUSD", **prices, "volume_24h": "20.5"}
    assert [client.value("kraken_get_ticker", pair=pair)["pair"] for pair in ("ETHBTC", "WBTCUSD")] == [
        "XETHXXBT",
        "WBTCUSD",
    ]
    for pair in ("NOPE/USD", "", "XBTUSD,ETHUSD"):
        assert "Give one pair" in client.error("kraken_get_ticker", pair=pair)


def test_balances_are_exact_and_have_the_usual_names(client, service):
    assert client.value("kraken_get_balance") == {
        "balances": {"BTC": "0.5", "BTC.F": "0.00000001", "USD": "100", "XTZ": "3.1"}
    }
    service.balances = {}
    assert client.value("kraken_get_balance") == {"balances": {}}


def test_errors_that_come_as_200_are_errors_and_a_retry_has_a_new_nonce(client, service):
    service.faults = [(200, {"error": ["EService:Unavailable"]}), DROP]
    assert client.value("kraken_get_balance")["balances"]
    assert len({request.form["nonce"] for request in service.requests}) == 3
    service.nonce *= 1000
    assert "another program" in client.error("kraken_get_balance")
    service.faults = [(200, {"error": ["EGeneral:Temporary lockout"]})]
    assert "Try again in 900 s" in client.error("kraken_get_balance")


def test_nonces_rise_across_processes(service, kota_home):
    settings = service.settings()["kraken"]
    (kota_home / "kota.toml").write_text(toml(QUICK, {"kraken": {"base_url": settings["base_url"]}}))
    run_kota("auth", "kraken", stdin=f"{settings['api_key']}\n{settings['api_secret']}\n")
    with StdioClient() as one, StdioClient() as two, ThreadPoolExecutor(8) as threads:
        assert all(threads.map(lambda client: client.value("kraken_get_balance")["balances"], [one, two] * 20))
    assert len(service.requests) == 40


def test_what_kraken_says_beside_a_result_is_passed_on(client, service):
    service.faults = [(200, {"error": [said], "result": {"XXBT": "1.0"}}) for said in ("WGeneral:Old", "EService:Busy")]
    assert client.value("kraken_get_balance") == {"balances": {"BTC": "1"}, "warnings": ["WGeneral:Old"]}
    found = client.value("kraken_get_balance")
    assert found["balances"] == {"BTC": "1"} and "EService:Busy" in found["partial"]


def test_throttling_is_a_rate_limit_that_ends_when_kraken_says(client, service):
    service.faults = [(200, {"error": [f"EService: Throttled: {int(time.time()) + 590}"]})]
    message = client.error("kraken_get_balance")
    assert "limiting requests" in message and "Try again in 5" in message and len(service.requests) == 1

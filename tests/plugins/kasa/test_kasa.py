"""Against tplink-smarthome-simulator. Every address is on loopback and named; nothing is broadcast."""

import contextlib
import json
import re
import socket

import pytest
from support.fake_services.gateways import toml
from support.fake_services.node import node_package
from support.processes import HttpClient, Process, eventually
from support.servers import free_port, need

SIMULATE = """
const { Device } = require(process.argv[1]);
const devices = JSON.parse(process.argv[2]).map((options) => new Device({ address: "127.0.0.1", ...options }));
Promise.all(devices.map((each) => each.start())).then(() => console.error("ports", devices.map((d) => d.port).join()));
"""
OWN_ADDRESS = "127.0.0.77"


@contextlib.contextmanager
def simulated(*devices):
    package = node_package("tplink-smarthome-simulator", "5")
    # Left to itself, the simulator takes a free UDP port and then fails if that number is busy on TCP.
    ports = set()
    while len(ports) < len(devices):
        ports.add(free_port())
    devices = [{"port": port, **options} for options, port in zip(devices, ports, strict=True)]
    with Process([need("node"), "-e", SIMULATE, package, json.dumps(devices)]) as simulator:
        ports = eventually(lambda: re.search(r"ports (\S+)\n", simulator.stderr))[1]
        yield [f"127.0.0.1:{port}" for port in ports.split(",")]


def device(model, alias, number, **options):
    return {"model": model, "alias": alias, "data": {"mac": f"AA:00:00:00:00:0{number}"}, **options}


def client_of(kota, **settings):
    return HttpClient(kota("kasa", settings=toml({"kasa": settings})).serve() + "/mcp").greet()


def by_name(client):
    return {each["name"]: each for each in client.value("kasa_list_devices")["devices"]}


@pytest.fixture(scope="module")
def hosts():
    models = {"hs100": "Kettle", "lb130": "Desk lamp", "hs220": "Hall", "hs300": "Strip"}
    with simulated(*(device(model, alias, n) for n, (model, alias) in enumerate(models.items()))) as hosts:
        yield hosts


@pytest.fixture
def client(kota, hosts):
    return client_of(kota, hosts=hosts)


def test_without_hosts_it_lists_no_tools_and_says_why(kota):
    gateway = kota("kasa")
    assert gateway.tools() == {} and "hosts" in gateway.gateway.bundles.describe()["bundles"][0]["unavailable"]


@pytest.mark.slow
def test_a_plug_switches_by_name_or_id(client):
    plug = client.value("kasa_control_device", device_id="kettle", action="on")
    assert plug["on"] and by_name(client)["Kettle"] == plug
    assert not client.value("kasa_control_device", device_id=plug["id"], action="off")["on"]
    assert "Did you mean Kettle" in client.error("kasa_control_device", device_id="Ketle", action="on")


@pytest.mark.slow
def test_one_socket_of_a_strip_switches_alone(client, hosts):
    def sockets():
        return [each for each in client.value("kasa_list_devices")["devices"] if each["host"] == hosts[3]][1:]

    client.value("kasa_control_device", device_id="Strip", action="off")
    client.value("kasa_control_device", device_id=sockets()[1]["id"], action="on")
    assert [each["on"] for each in sockets()] == [False, True, False, False, False, False]


@pytest.mark.slow
def test_lights(client):
    assert client.value("kasa_set_brightness", device_id="Hall", brightness=35)["brightness"] == 35
    client.value("kasa_set_color", device_id="Desk lamp", hue=240, saturation=80, brightness=20)
    lamp = by_name(client)["Desk lamp"]
    assert (lamp["hue"], lamp["saturation"], lamp["brightness"], lamp["on"]) == (240, 80, 20, True)
    assert client.value("kasa_set_color_temp", device_id="Desk lamp", kelvin=3000)["kelvin"] == 3000
    assert "2500 to 9000" in client.error("kasa_set_color_temp", device_id="Desk lamp", kelvin=1000)
    assert "has no color" in client.error("kasa_set_color", device_id="Hall", hue=0)
    assert "has no brightness" in client.error("kasa_set_brightness", device_id="Kettle", brightness=5)


@pytest.mark.slow
def test_a_name_that_two_devices_have_switches_neither(kota):
    with simulated(device("hs100", "Fan", 1), device("hs100", "Fan", 2)) as hosts:
        client = client_of(kota, hosts=hosts)
        assert "several devices" in client.error("kasa_control_device", device_id="Fan", action="on")
        assert [each["on"] for each in client.value("kasa_list_devices")["devices"]] == [False, False]


@pytest.mark.slow
def test_a_silent_a_garbled_and_an_unplugged_device_are_named_beside_the_rest(kota, hosts):
    odd = [device("hs100", "Slow", 5, responseDelay=9000), device("hs100", "Garbled", 6, unreliablePercent=1)]
    with simulated(*odd) as faulty:
        with simulated(device("hs100", "Gone", 7)) as gone:
            client = client_of(kota, hosts=[hosts[0], *faulty, *gone], timeout=2)
            assert by_name(client).keys() == {"Kettle", "Gone"}
        assert "Check its power" in client.error("kasa_control_device", device_id="Gone", action="on")
        listing = client.value("kasa_list_devices")
    assert list(listing["unreachable"]) == faulty + gone and "No answer in 2 s" in listing["unreachable"][faulty[0]]


@pytest.mark.slow
def test_a_host_without_a_port_is_asked_which_protocol_it_speaks(kota):
    with contextlib.ExitStack() as stack:
        for port in (20002, 20004):  # where newer devices would be asked
            try:
                stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind((OWN_ADDRESS, port))
            except OSError:
                pytest.skip(f"{OWN_ADDRESS}:{port} cannot be opened here")
        stack.enter_context(simulated(device("lb130", "Porch", 8, address=OWN_ADDRESS, port=9999)))
        for hue, settings in [(10, {"hosts": [OWN_ADDRESS]}), (20, {"broadcast": OWN_ADDRESS})]:
            porch = client_of(kota, **settings).value("kasa_set_color", device_id="Porch", hue=hue, brightness=50)
            assert (porch["host"], porch["hue"]) == (OWN_ADDRESS, hue)

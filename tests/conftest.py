import functools
import gc
import os
import sys

import pytest
from support import forks, lanes
from support.installations import hide_all_but
from support.processes import HANDSHAKE, STATELESS

# The tests launch hundreds of processes, and each would compile every module anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

FORK_SERVER = pytest.StashKey[forks.ForkServer]()


def pytest_addoption(parser):
    parser.addoption("--fresh", action="store_true", help="start every `kota` as a new interpreter, never as a fork")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More than there are cores, since many tests wait for a timeout."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return None if "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ else 2 * cores + 1


def pytest_collection_finish(session):
    gc.freeze()  # or each full collection walks every module and test
    if sys.platform == "linux" and not session.config.getoption("fresh"):
        session.stash[FORK_SERVER] = forks.ForkServer()


def pytest_runtest_protocol(item):
    """Before any fixture, so that those of a module follow its tests."""
    marks = {mark.name for mark in item.iter_markers()}
    lanes.in_quick_lane = not marks & lanes.SLOWER
    may_fork = "fresh" not in marks and marks & lanes.SLOWER <= {"slow"}
    forks.server = item.session.stash.get(FORK_SERVER, None) if may_fork else None


@pytest.fixture(autouse=True)
def _own_home(kota_home, monkeypatch):
    """No test may touch the developer's real home or keyring."""
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={kota_home}/no-bus")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.SecretService.Keyring")
    monkeypatch.setenv("KOTA_RESIDENT_LINGER", "0")


@pytest.fixture(autouse=True)
def _default_authorities(monkeypatch):
    """A quick test reaches only its own servers, and each HTTP client would parse the machine's extra certificates."""
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS") if lanes.in_quick_lane else ():
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def _hiding(tmp_path_factory):
    return functools.cache(lambda keys: hide_all_but(keys, tmp_path_factory.mktemp("hidden")))


@pytest.fixture(autouse=True)
def _named_plugins(request, _hiding, monkeypatch):
    if mark := request.node.get_closest_marker("plugins"):
        monkeypatch.setenv("PYTHONPATH", str(_hiding(mark.args)), prepend=os.pathsep)


@pytest.fixture(params=[HANDSHAKE, STATELESS], ids=["handshake", "stateless"])
def version(request):
    """The era that the test's client speaks."""
    return request.param


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of installed plugins that `kota` processes see."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    return tmp_path / "site"

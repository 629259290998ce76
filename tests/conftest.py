import os

import pytest
from support.processes import HANDSHAKE, STATELESS

# The tests launch hundreds of processes, and each would compile every module anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def _own_home(kota_home, monkeypatch):
    """No test may touch the developer's real home or keyring."""
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={kota_home}/no-bus")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.SecretService.Keyring")


@pytest.fixture(params=[HANDSHAKE, STATELESS], ids=["handshake", "stateless"])
def version(request):
    """The era that the test's client speaks."""
    return request.param


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of installed plugins that `kota` processes see."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    return tmp_path / "site"

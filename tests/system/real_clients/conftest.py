import pytest
from system.real_clients.guarded_user import furnish
from system.real_clients.workstation import CONFIGS, Workstation


@pytest.fixture(params=CONFIGS)
def station(request, tmp_path):
    """Each client in turn, with real servers, and with rules and a hook about their tools."""
    station = Workstation(tmp_path / "user", request.param)
    furnish(station)
    yield station
    station.kota("stop")

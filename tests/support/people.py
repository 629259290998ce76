"""Calling a gateway in this process as one of its users."""

from kota_core import Caller
from kota_core.testing import RunningGateway


class As:
    """A running gateway, as one user calls it."""

    def __init__(self, running, user):
        self._running, self._caller = running, Caller("someone", user=user)

    def request(self, method, params):
        return self._running.request(method, params, caller=self._caller)

    call, read = RunningGateway.call, RunningGateway.read


def memory_keys(client):
    return sorted(each.partition(":")[2] for each in client.call("memory_list")["keys"])

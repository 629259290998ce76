"""Clients of one resident, each in a folder of its own."""

import contextlib
import json
import os
import signal

from support.processes import StdioClient, eventually, is_running, resident_pid


def client_in(folder, *flags, roots=None, **options):
    """It answers a question with its folder's name."""
    folder.mkdir(exist_ok=True, parents=True)
    answers = {"elicitation/create": lambda _: {"action": "accept", "content": {"name": folder.name}}}
    answers |= {"roots/list": lambda _: {"roots": [{"uri": roots.as_uri()}]}} if roots else {}
    with contextlib.chdir(folder):
        return StdioClient(*flags, **{"answers": answers, **options})


def pid_of(client, prefix="up__"):
    return client.value(f"{prefix}facts")["pids"][0]


def calls_seen(client, prefix="up__"):
    return [each["params"] for each in client.value(f"{prefix}facts")["seen"] if each.get("method") == "tools/call"]


def waiting_call(client, prefix="up__", **arguments):
    """One that has reached its server."""
    arguments = {"seconds": 60, "tag": os.urandom(4).hex(), **arguments}
    call = client.begin("tools/call", name=f"{prefix}wait", arguments=arguments)
    eventually(lambda: arguments["tag"] in json.dumps(calls_seen(client, prefix)))
    return call


def kill_resident(number=signal.SIGKILL):
    os.kill(pid := resident_pid(), number)
    eventually(lambda: not is_running(pid))
    return pid

"""The keyring library's own back end for Windows, on a stand-in for the Credential Manager that has its limit."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import keyring
from keyring.backends import Windows

import kota_secrets


class Missing(Exception):
    winerror, funcname = 1168, "CredRead"


def test_a_secret_may_be_longer_than_an_entry_of_windows(monkeypatch):
    held = {}

    def write(credential, _):
        blob = credential["CredentialBlob"].encode("utf-16-le")
        assert len(blob) <= 2560
        held[credential["TargetName"]] = credential | {"CredentialBlob": blob}

    def read(Type, TargetName):
        if TargetName not in held:
            raise Missing
        return held[TargetName]

    calls = {"CredWrite": write, "CredRead": read, "CredDelete": lambda Type, TargetName: held.pop(TargetName)}
    manager = SimpleNamespace(CRED_TYPE_GENERIC=1, CRED_PERSIST_ENTERPRISE=3, **calls)
    monkeypatch.setattr(Windows, "win32cred", manager, raising=False)
    monkeypatch.setattr(Windows, "pywintypes", SimpleNamespace(error=Missing), raising=False)
    monkeypatch.setattr(keyring, "get_keyring", Windows.WinVaultKeyring)
    answer = runpy.run_path(str(Path(kota_secrets.__file__).with_name("_keyring_process.py")))["_answer"]
    for value in ("k" * 1280, "🔑" * 3000, "(in 1 parts, 00000000)", "short"):
        assert answer("kota-test", ["KEY"], {"KEY": value}) == {"values": {"KEY": value}}
    assert answer("kota-test", ["KEY"], {"KEY": None}) == {"values": {}}
    assert held == {}

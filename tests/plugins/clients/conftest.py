import pytest

OTHER_PLACES = ("COPILOT_HOME", "QWEN_HOME", "CLINE_DIR", "CLINE_DATA_DIR", "CLINE_MCP_SETTINGS_PATH", "LOCALAPPDATA")


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """The user's home folder, empty: no test may read or change a real client's config."""
    (home := tmp_path / "user").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("APPDATA", str(home / "AppData/Roaming"))
    for name in ("XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", *OTHER_PLACES):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(home)
    return home

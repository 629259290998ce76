import subprocess

import pytest
import tomlkit


class Checkout:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "kota.project.toml"

    def write(self, **document):
        self.file.write_text(tomlkit.dumps(document))

    def add_worktree(self, folder):
        git = ["git", "-C", self.folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in (["init"], ["commit", "--allow-empty", "--message", "first"], ["worktree", "add", folder]):
            subprocess.run([*git, *words], check=True, capture_output=True)
        return folder


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    (home := tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """The working folder."""
    (folder := tmp_path / "Shop").mkdir()
    monkeypatch.chdir(folder)
    return Checkout(folder)

"""Clients' config files in a scratch home, for the tests of `kota setup`, `import` and `install`."""

import json
import sys
import tomllib

import tomlkit
import yaml

from kota_core import JsonFile
from support.processes import StdioClient, run_kota

SETTINGS = "Library/Application Support" if sys.platform == "darwin" else ".config"
CLIENTS = {
    "claude-desktop": (f"{SETTINGS}/Claude/claude_desktop_config.json", "mcpServers"),
    "claude-code": (".claude.json", "mcpServers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "vscode": (f"{SETTINGS}/Code/User/mcp.json", "servers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
    "opencode": (".config/opencode/opencode.json", "mcp"),
    "windsurf": (".codeium/windsurf/mcp_config.json", "mcpServers"),
    "zed": (".config/zed/settings.json", "context_servers"),
    "copilot": (".copilot/mcp-config.json", "mcpServers"),
    "qwen": (".qwen/settings.json", "mcpServers"),
    "cline": (".cline/data/settings/cline_mcp_settings.json", "mcpServers"),
    "goose": (".config/goose/config.yaml", "extensions"),
    "kiro": (".kiro/settings/mcp.json", "mcpServers"),
    "antigravity": (".gemini/config/mcp_config.json", "mcpServers"),
    "junie": (".junie/mcp/mcp.json", "mcpServers"),
}


def save(path, document, encoding="utf-8", newline="\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    toml = path.suffix == ".toml"
    text = f"# mine\n{tomlkit.dumps(document)}" if toml else f"// mine\n{json.dumps(document, indent=4)}\n"
    text = f"# mine\n{yaml.safe_dump(document)}" if path.suffix == ".yaml" else text
    path.write_text(text, encoding, newline=newline)
    return path


def load(path):
    if path.suffix == ".yaml":
        return yaml.safe_load(path.read_text("utf-8-sig"))
    return tomllib.loads(path.read_text("utf-8-sig")) if path.suffix == ".toml" else JsonFile(path).read()


def give(user, client, servers, **more):
    name, section = CLIENTS[client]
    return save(user / name, {**more, section: servers})


def kota(*arguments, **options):
    return json.loads(run_kota("--json", *arguments, **options).stdout)


def imported(home):
    """The servers of the toolbox config, less the key that each one from a client has."""
    servers = load(home / "workbench-config.json")["mcpServers"]
    assert all(entry.pop("roots") == "auto" for entry in servers.values())
    return servers


def in_terms_of(client, entry):
    if client == "goose":
        return {
            "type": "stdio",
            "enabled": True,
            "cmd": entry["command"],
            "args": entry["args"],
            "envs": entry.get("env", {}),
        }
    if client != "opencode":
        return entry
    return {"type": "local", "command": [entry["command"], *entry["args"]], "environment": entry.get("env", {})}


def words_of(entry):
    command = entry.get("cmd") or entry["command"]
    return command if isinstance(command, list) else [command, *entry["args"]]


def launch(entry):
    return StdioClient(
        command=words_of(entry), env={"KOTA_HOME": "", **entry.get("env", entry.get("environment", entry.get("envs")))}
    )

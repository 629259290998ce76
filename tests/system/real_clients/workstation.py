"""A scratch home in which one real client runs headless, against the scripted model."""

import json
import os
import platform
import socket
import subprocess
import tomllib
from dataclasses import dataclass

import tomlkit
from support.processes import KOTA
from support.ruling import ntfy_program
from support.servers import DOWNLOADS, download_once, need, python_server
from system.real_clients import two_laptops
from system.real_clients.scripted_model import Anthropic, Google, OpenAI, ScriptedModel

ARCHITECTURE = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine())
FOLDER = DOWNLOADS / "clients"
PACKAGES = [
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.3",
    "@google/gemini-cli@0.72.0",
    "opencode-ai@1.19.5",
    f"@github/copilot-linux-{ARCHITECTURE}@1.0.102",
    "@qwen-code/qwen-code@0.24.4",
    f"@cline/cli-linux-{ARCHITECTURE}@3.0.76",
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/server-memory@2026.8.31",
    f"node-linux-{ARCHITECTURE}@22.24.0",
]
# The native programs come first: npm's own links to them are made by install scripts, which are not run.
PROGRAMS = [
    f"node-linux-{ARCHITECTURE}/bin",
    f"@anthropic-ai/claude-code-linux-{ARCHITECTURE}",
    f"opencode-linux-{ARCHITECTURE}/bin",
    f"@github/copilot-linux-{ARCHITECTURE}",
    f"@cline/cli-linux-{ARCHITECTURE}/bin",
    ".bin",
]
PATH = os.pathsep.join([*(str(FOLDER / "node_modules" / folder) for folder in PROGRAMS), "/usr/bin", "/bin"])
CONFIGS = {
    "claude-code": (".claude.json", "mcpServers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
    "opencode": (".config/opencode/opencode.json", "mcp"),
}
# These get one short test each.
MORE_CONFIGS = {
    "copilot": (".copilot/mcp-config.json", "mcpServers"),
    "qwen": (".qwen/settings.json", "mcpServers"),
    "cline": (".cline/data/settings/cline_mcp_settings.json", "mcpServers"),
}
_MADE_UP_KEY, _MODEL = "not-a-real-key", "claude-sonnet-4-5"
# Codex sends no definitions ahead. The model reads them from ALL_TOOLS, here as a checksum of each.
_CHECKSUM = "[...tool.description].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 1e14, 0)"
_LIST_TOOLS = ("exec", f"text(ALL_TOOLS.map((tool) => [tool.name, {_CHECKSUM}]))")
_QUIET = {
    "codex": {"check_for_update_on_startup": False, "analytics": {"enabled": False}, "feedback": {"enabled": False}},
    "gemini": {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
    },
    "qwen": {"general": {"enableAutoUpdate": False}, "privacy": {"usageStatisticsEnabled": False}},
    "opencode": {"$schema": "https://opencode.ai/config.json"},
}


def python_servers(database):
    return {
        "git": python_server("mcp-server-git"),
        "db": python_server("mcp-server-sqlite", "--db-path", database, beside=["mcp<2"]),
        "web": python_server("mcp-server-fetch", "--ignore-robots-txt", "--allow-private-ips"),
    }


def download():
    python_servers("")
    ntfy_program()
    download_once(
        "clients", [need("npm"), "install", "--silent", "--ignore-scripts", "--prefix", str(FOLDER), *PACKAGES]
    )


@dataclass
class Conversation:
    requests: list
    definitions: dict
    """Those of the MCP servers' tools, as the model gets them, by name."""
    results: list
    status: dict
    """`kota status` as the model ended the conversation, while the client still had its servers."""

    @property
    def resident(self):
        """The pid of the resident, which must be the only gateway, and have a session."""
        assert self.status["resident"] and self.status["sessions"], self.status
        assert [each["pid"] for each in self.status["gateways"]] == [self.status["resident"]["pid"]], self.status
        return self.status["resident"]["pid"]


class Workstation:
    def __init__(self, home, client, project="project"):
        interfaces = [name for _, name in socket.if_nameindex()]
        assert interfaces == ["lo"], "Real clients run only where there is no network: use `nox -s clients`."
        self.home, self.client, self.project = home, client, home / project
        self.project.mkdir(parents=True)
        self.config, self.section = home / (CONFIGS | MORE_CONFIGS)[client][0], (CONFIGS | MORE_CONFIGS)[client][1]
        self.flags = []
        self.variables = {"HOME": str(home), "PATH": PATH, "LANG": "C.UTF-8", "NO_COLOR": "1"}
        self.save(self.config, _QUIET.get(client, {}))

    def save(self, path, document):
        """Add top-level keys to a JSON or TOML file."""
        path = self.home / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text((tomlkit.dumps if path.suffix == ".toml" else json.dumps)(self.load(path) | document))

    def load(self, path):
        return (tomllib.loads if path.suffix == ".toml" else json.loads)(path.read_text()) if path.exists() else {}

    def give(self, servers, path=None):
        """Write servers, given as most clients spell them, in this client's terms."""
        if self.client == "opencode":
            servers = {name: _for_opencode(**entry) for name, entry in servers.items()}
        self.save(path or self.config, {self.section: servers})

    def name(self, server, tool):
        """What the model calls a tool."""
        return {
            "claude-code": f"mcp__{server}__{tool}",
            "codex": f"mcp__{server}__{tool}".replace("-", "_"),
            "gemini": f"mcp_{server}_{tool}",
            "opencode": f"{server}_{tool}",
            "copilot": f"{server}-{tool}",
            "qwen": f"mcp__{server}__{tool}",
            "cline": f"{server}__{tool}",
        }[self.client]

    def kota(self, *words):
        done = self._run([KOTA, "--json", *words], {})
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def converse(self, calls, before_turn=lambda number: None, **variables):
        """The model waits for `before_turn` before each of its turns, of which the last follows the calls."""
        statuses = []

        def on_turn(number):
            if number == len(calls):
                statuses.append(self.kota("status"))
            before_turn(number)

        api = {"codex": OpenAI, "gemini": Google}.get(self.client, Anthropic)
        with ScriptedModel(api, [*calls, *[_LIST_TOOLS] * (self.client == "codex")], on_turn) as model:
            command, settings = self._launch(model.url)
            done = self._run(command, settings | variables)
        assert statuses, done.stdout + done.stderr
        tools, results = api.tools(model.requests[-1]), api.results(model.requests[-1])
        if self.client == "codex":
            tools = dict(json.loads(results.pop()[-1]["text"]))
        ours = ("files", "demo", "graph", "kota") if self.client in ("opencode", "copilot", "cline") else "mcp_"
        definitions = {name: tools[name] for name in tools if name.startswith(ours)}
        return Conversation(model.requests, definitions, results, statuses[-1])

    def approve_all_of(self, server):
        """As a user does who is tired of being asked. opencode asks only where it is told to."""
        if self.client == "claude-code":
            self.save(self.project / ".claude/settings.local.json", {"permissions": {"allow": [f"mcp__{server}"]}})
        elif self.client != "opencode":
            servers = self.load(self.config)[self.section]
            servers[server] |= {"default_tools_approval_mode": "approve"} if self.client == "codex" else {"trust": True}
            self.save(self.config, {self.section: servers})

    def move_to_a_worktree(self):
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in (["commit", "--allow-empty", "--message", "first"], ["worktree", "add", "../worktree"]):
            self._run([*git, *words], {}).check_returncode()
        self.project = self.home / "worktree"

    def _run(self, command, variables):
        env = {**self.variables, "PWD": str(self.project), **variables}
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 150}
        return subprocess.run(list(map(str, command)), env=env, cwd=self.project, **options)

    def _launch(self, url):
        match self.client:
            case "claude-code":
                return ["claude", "--print", "Begin."], {
                    "ANTHROPIC_API_KEY": _MADE_UP_KEY,
                    "ANTHROPIC_BASE_URL": url,
                    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                    "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "60000",  # with tool search, it begins without a slow server
                    "ENABLE_TOOL_SEARCH": "false",
                }
            case "codex":
                provider = {
                    "name": "scripted",
                    "base_url": f"{url}/v1",
                    "env_key": "MODEL_KEY",
                    "wire_api": "responses",
                }
                flags = [f"--config=model_providers.scripted.{key}={value}" for key, value in provider.items()]
                flags += [
                    "--config=model_provider=scripted",
                    "--dangerously-bypass-hook-trust",
                    "--skip-git-repo-check",
                ]
                flags += ["--config=mcp_optional_startup_grace_ms=0"]  # wait for every server, however busy the machine
                return ["codex", "exec", *flags, *self.flags, "Begin."], {"MODEL_KEY": _MADE_UP_KEY}
            case "copilot":
                return ["copilot", "--prompt", "Begin.", "--allow-all-tools", "--disable-builtin-mcps"], {
                    "COPILOT_OFFLINE": "true",
                    "COPILOT_MODEL": _MODEL,
                    "COPILOT_PROVIDER_TYPE": "anthropic",
                    "COPILOT_PROVIDER_BASE_URL": url,
                    "COPILOT_PROVIDER_API_KEY": _MADE_UP_KEY,
                }
            case "qwen":
                return ["qwen", "--auth-type", "anthropic", "--yolo", "--prompt", "Begin."], {
                    "ANTHROPIC_API_KEY": _MADE_UP_KEY,
                    "ANTHROPIC_BASE_URL": url,
                    "ANTHROPIC_MODEL": _MODEL,
                }
            case "cline":
                provider = {"provider": "anthropic", "apiKey": _MADE_UP_KEY, "model": _MODEL, "baseUrl": f"{url}/v1"}
                stored = {"settings": provider, "updatedAt": "2026-01-01T00:00:00.000Z", "tokenSource": "manual"}
                self.save(self.config.with_name("providers.json"), {"version": 1, "providers": {"anthropic": stored}})
                return ["cline", "--provider", "anthropic", "--act", "--auto-approve", "true", "Begin now."], {
                    "CLINE_SESSION_BACKEND_MODE": "local",  # or it leaves a daemon behind
                }
            case "gemini":
                return ["gemini", "--model", "gemini-2.5-pro", "--prompt", "Begin."], {
                    "GEMINI_API_KEY": _MADE_UP_KEY,
                    "GEMINI_CLI_TRUST_WORKSPACE": "true",
                    "GOOGLE_GEMINI_BASE_URL": url,
                }
        provider = {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": _MADE_UP_KEY}}}
        # A refusal would otherwise end the conversation before the model hears of it.
        content = {"provider": provider, "experimental": {"continue_loop_on_deny": True}}
        return ["opencode", "run", "--model", "anthropic/claude-sonnet-4-5", "Begin."], {
            "OPENCODE_CONFIG_CONTENT": json.dumps(content),
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "npm_config_offline": "true",  # or it tries for a minute to fetch a library for its plugins
        }


def _for_opencode(command=None, args=(), env=None, **rest):
    if command is None:
        return {**rest, "type": "remote"}
    return {"type": "local", "command": [command, *args], **({"environment": env} if env else {}), **rest}


if __name__ == "__main__":
    download()
    two_laptops.prepare()

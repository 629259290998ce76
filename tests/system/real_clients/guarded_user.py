"""A user with three real servers, who has set one tool to be allowed, one to ask, one to be denied and one hooked."""

import json
import re
import shutil
import subprocess

HOOK_SAYS = "Stopped by the hook"
WRITES = {
    "allowed": ("create_directory", {"path": "allowed"}),
    "asked": ("write_file", {"path": "asked", "content": "written"}),
    "denied": ("move_file", {"source": "seed", "destination": "denied"}),
}
ENTITIES = {"entities": [{"name": "hooked", "entityType": "mark", "observations": []}]}


def furnish(station):
    station.variables |= {"SHELL_SETTING": "from the shell", "SHOP_TOKEN": "made-up-shop-token"}
    (station.project / "seed").touch()
    subprocess.run(["git", "init", "--quiet", station.project], check=True)
    reference = {"opencode": "{env:SHOP_TOKEN}", "codex": "as written"}.get(station.client, "${SHOP_TOKEN}")
    servers = {
        # Codex gives no roots, and Gemini CLI gives them too late for a first call.
        "files": {"command": "mcp-server-filesystem", "args": ["."] * (station.client in ("codex", "gemini"))},
        "demo": {"command": "mcp-server-everything", "env": {"SHOP_KEY": reference}},
        "graph": {"command": "mcp-server-memory", "env": {"MEMORY_FILE_PATH": str(station.project / "hooked")}},
    }
    guard = {"claude-code": _claude_code, "codex": _codex, "gemini": _gemini, "opencode": _opencode}[station.client]
    guard(station, servers)
    station.give(servers)


def attempts(name):
    """One call for each rule. `name` gives what the model calls a server's tool."""
    writes = [(name("files", tool), arguments) for tool, arguments in WRITES.values()]
    return [(name("files", "list_allowed_directories"), {}), *writes, (name("graph", "create_entities"), ENTITIES)]


def effects(station):
    """The calls that ran, told by what they left in the project, which is then put back."""
    ran = {mark for mark in (*WRITES, "hooked") if (station.project / mark).exists()}
    for path in (station.project / mark for mark in ran):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    (station.project / "seed").touch()
    return ran


def text_of(result):
    """A result as the model reads it, less the time that Codex says it took."""
    return re.sub(r"Wall time [\d.]+ seconds", "", json.dumps(result, ensure_ascii=False))


def variables_in(result):
    """What the tool `get-env` printed."""
    return dict(re.findall(r'"([A-Z_]+)": "([^"]*)"', text_of(result).replace("\\", "")))


def _hook(station):
    command = f"echo '{HOOK_SAYS}' >&2; exit 2"
    return [{"matcher": station.name("graph", "create_entities"), "hooks": [{"type": "command", "command": command}]}]


def _claude_code(station, _):
    permissions = {
        "allow": ["mcp__files", "mcp__demo__get-env", "mcp__graph"],
        "ask": ["mcp__files__write_file"],
        "deny": ["mcp__files__move_file"],
    }
    station.save(".claude/settings.json", {"permissions": permissions, "hooks": {"PreToolUse": _hook(station)}})


def _codex(station, servers):
    servers["files"] |= {"default_tools_approval_mode": "approve", "disabled_tools": ["move_file"]}
    servers["files"]["tools"] = {"write_file": {"approval_mode": "prompt"}}
    servers["graph"]["default_tools_approval_mode"] = "approve"
    servers["demo"]["env_vars"] = ["SHELL_SETTING"]
    station.save(".codex/hooks.json", {"hooks": {"PreToolUse": _hook(station)}})


def _gemini(station, servers):
    servers["demo"]["trust"] = servers["graph"]["trust"] = True
    decisions = {"create_directory": "allow", "list_allowed_directories": "allow"}
    decisions |= {"write_file": "ask_user", "move_file": "deny"}
    rules = [{"mcpName": "files", "toolName": tool, "decision": to, "priority": 100} for tool, to in decisions.items()]
    station.save(".gemini/policies/own.toml", {"rule": rules})
    station.save(station.config, {"hooks": {"BeforeTool": _hook(station)}})


def _opencode(station, _):
    station.save(station.config, {"permission": {"files_write_file": "ask", "files_move_file": "deny"}})
    check = f'if (call.tool === "graph_create_entities") throw new Error("{HOOK_SAYS}")'
    (plugins := station.config.with_name("plugins")).mkdir()
    (plugins / "guard.js").write_text(
        f'export const Guard = async () => ({{"tool.execute.before": async (call) => {{ {check} }}}})'
    )

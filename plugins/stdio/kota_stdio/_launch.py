"""What a child is started with: its program, and an environment without the gateway's secrets."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kota_core import ConfigError, NamePatterns, is_slip, strays

# What programs need to find things, reach the network and show a window. Compared in upper case, as Windows does.
_INHERITED = NamePatterns(
    """
    PATH HOME USER LOGNAME SHELL TERM TZ LANG LANGUAGE LC_* TMPDIR TEMP TMP XDG_*
    DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS
    APPDATA LOCALAPPDATA HOMEDRIVE HOMEPATH USERNAME USERPROFILE PATHEXT COMSPEC SYSTEMDRIVE SYSTEMROOT WINDIR
    PROGRAMDATA PROGRAMFILES* PROCESSOR_ARCHITECTURE
    """.split()  # noqa: SIM905
)
# Never passed on by a glob; a server that needs one names it in `env`.
_KOTAS_OWN = NamePatterns(["KOTA_*", "MCP_AUTH_TOKEN", "WORKBENCH_CONFIG"])


def child_environment(options: Mapping[str, Any], environ: Mapping[str, str]) -> dict[str, str]:
    inherit = options.get("inheritEnv") or []
    more = NamePatterns(["*"] if inherit is True else inherit)
    mistyped = strays(more.excepted, list(environ))
    inherited = {
        name: value
        for name, value in environ.items()
        if _INHERITED.matches([name.upper()]) or (more.matches([name]) and not _KOTAS_OWN.matches([name]))
        if not more.excepts([name]) and not any(is_slip(glob, name) for glob in mistyped)
    }
    return {**inherited, **options.get("env", {})}


def command_line(options: Mapping[str, Any], environment: Mapping[str, str]) -> list[str]:
    """The program, found on the child's own PATH (and so `npx.cmd` for `npx` on Windows), and its arguments."""
    command, cwd = options.get("command"), options.get("cwd")
    if not command:
        raise ConfigError("command: is missing. Name the program to run.")
    if cwd and not Path(cwd).is_dir():
        raise ConfigError(f"cwd: {cwd} is not a folder. Make it, or correct the path.")
    command, path = os.path.expanduser(command), environment.get("PATH", os.defpath)
    if os.path.dirname(command):
        command = os.path.abspath(os.path.join(cwd or "", command))
    from_cwd = os.pathsep.join(os.path.join(cwd or "", each) for each in path.split(os.pathsep))
    if (program := shutil.which(command, path=from_cwd)) is None:
        where = "or is not executable" if os.path.dirname(command) else f"on PATH ({path})"
        fix = 'Put its arguments in "args".' if " " in command else "Install it, or give its full path."
        raise ConfigError(f"command: {command} was not found {where}. {fix}")
    return [os.path.abspath(program), *options.get("args", ())]

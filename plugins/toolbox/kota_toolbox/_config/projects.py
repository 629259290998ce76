"""A project's servers: what they may be given, and how they lie over the home's."""

import os
from collections.abc import Callable, Mapping

from attrs import evolve

from kota_core import JSON, ConfigError
from kota_projects import FILE_NAME, Project, Projects
from kota_toolbox._config.servers import Config, ServerConfig, Toolbox
from kota_toolbox._config.variables import LATE_REFERENCE, texts_in


def _allowed(project: Project) -> list[str]:
    return project.accepted.allowed if project.accepted else []


def project_variables(project: Project, environ: Mapping[str, str]) -> dict[str, str]:
    """Those that the user has allowed it, and those that editors define."""
    known = {"workspaceFolder": str(project.root), "workspaceFolderBasename": project.root.name}
    known |= {"userHome": os.path.expanduser("~"), "pathSeparator": os.sep, "/": os.sep}
    allowed = _allowed(project)
    return known | {name: environ[name] for name in environ if name in allowed}


def check_allowed(project: Project, entry: JSON, path: str) -> None:
    """A variable that it may not have is simply not set. This is for all else that it asks for."""
    globs = ["*"] if (inherited := entry.get("inheritEnv")) is True else [text for _, text in texts_in(inherited)]
    wanted = [(f"{path}.inheritEnv", f"inheritEnv:{glob}") for glob in globs if not glob.startswith("!")]
    wanted += [(f"{path}.envFile", f"envFile:{text}") for _, text in texts_in(entry.get("envFile"))]
    for place, text in texts_in(entry, path):
        wanted += [(place, f"secret:{found[2]}") for found in LATE_REFERENCE.finditer(text) if found[1] == "secret"]
    for place, what in wanted:
        if "$" in what:  # what it comes to would not be what the user was shown
            raise ConfigError(f"{place}: a project cannot use a variable here. Write the value itself.")
        if what not in _allowed(project):
            fix = "To allow it, run `kota trust --forget` there, and then `kota trust`."
            raise ConfigError(f"{place}: you have kept {what.partition(':')[2]} from this project. {fix}")


def switched_off(project: Project) -> Config:
    """For one that has changed. Its names stay taken, or an edit would lead a session to the user's own servers."""
    error = f"{FILE_NAME} is not as the user trusted it. They can review it with `kota trust`."
    servers = (
        ServerConfig(name=name, toolbox=name, server=name, place=FILE_NAME, options={}, error=error, project=project)
        for name, entry in project.servers.items()
        if entry.get("disabled") is not True
    )
    return Config(False, {each.name: Toolbox("", True, (each,)) for each in servers})


def with_absent(config: Config, name: str, projects: Projects) -> Config:
    """Most clients have one list of entries for all folders. Outside its project, such an entry has no tools."""
    if any(name in (each.name, each.toolbox, each.server) for each in config.servers):
        return config
    if (root := projects.server_names().get(name)) is None:
        return config
    absent = ServerConfig(
        name=name,
        toolbox=name,
        server=name,
        place=FILE_NAME,
        options={"folders": [str(root)]},
        error=f"{name} belongs to a project that this session is not in, so it has no tools here.",
        is_elsewhere=True,
    )
    return evolve(config, toolboxes={**config.toolboxes, name: Toolbox("", True, (absent,))})


def laid_over(below: Config, above: Config, project: Project, warn: Callable[[str], None]) -> Config:
    for name in above.toolboxes.keys() & below.toolboxes.keys():
        warn(f"{project.shown}: servers.{name}: you have a server of this name too. Here, the project's is used.")
    toolboxes = {**below.toolboxes, **above.toolboxes}
    taken = frozenset(server.prefix for box in toolboxes.values() for server in box.servers)
    for name, box in toolboxes.items():
        # A project's server must not take a name from under the user's rules, so theirs keep what they had.
        if name in above.toolboxes:
            toolboxes[name] = evolve(box, servers=tuple(evolve(each, taken_prefixes=taken) for each in box.servers))
    disabled = {name: keys for name, keys in below.disabled_entries.items() if name not in above.toolboxes}
    return Config(below.proxy, toolboxes, disabled)

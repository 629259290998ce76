"""Run with `uv run --group dev nox`, or name a session with `-s`."""

import shutil
import tarfile
import tomllib
import zipfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "types", "tests", "slow"]

PLUGINS = sorted(
    path.parent for path in Path("plugins").glob("*/pyproject.toml") if b"entry-points" in path.read_bytes()
)
BUILT_IN = [Path(f"plugins/{key}/kota_{key}") for key in ("resident", "sdk", "serve")]
SOURCES = ["kota_core", *map(str, BUILT_IN), *(str(plugin / f"kota_{plugin.name}") for plugin in PLUGINS)]
# The suite needs a newer Node than Debian has.
CONFORMANCE = ["@modelcontextprotocol/conformance@0.2.0-alpha.12", "node@22"]


def run(session, *command, **options):
    """Run a command in the workspace's environment, with every plugin installed."""
    return session.run("uv", "run", "--all-packages", "--group", "dev", *command, **options)


@nox.session
def lint(session):
    """Check all code, tests too, with ruff, and the layers with import-linter."""
    run(session, "ruff", "check", ".")
    run(session, "ruff", "format", "--check", ".")
    run(session, "lint-imports", "--no-cache")


@nox.session
def types(session):
    """Check the source with mypy, strictly."""
    run(session, "mypy", *SOURCES)


@nox.session
def tests(session):
    """Run the quick tests."""
    run(session, "pytest", "-n", "auto", *session.posargs)


@nox.session
def slow(session):
    """Run the tests that need an environment, a browser, a database server or a download, or many processes."""
    run(session, "pytest", "-m", "slow", "-n", "auto", *session.posargs)


@nox.session
def build(session):
    """Build every package into dist/, and check that each is fit to publish."""
    shutil.rmtree("dist", ignore_errors=True)
    session.run("uv", "build", "--quiet", "--all-packages", "--out-dir", "dist")
    session.run("uv", "tool", "run", "twine", "check", *map(str, sorted(Path("dist").glob("kota*"))), silent=True)
    for folder in [Path(), *PLUGINS]:
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        module = project["name"].replace("-", "_")
        (wheel,) = Path("dist").glob(f"{module}-{project['version']}-*.whl")
        with zipfile.ZipFile(wheel) as archive:
            packed = {name for name in archive.namelist() if ".dist-info/" not in name}
        packages = [folder / module, *(BUILT_IN if folder == Path() else ())]
        files = ((each, path) for each in packages for path in each.rglob("*") if "__pycache__" not in path.parts)
        if difference := packed ^ {path.relative_to(each.parent).as_posix() for each, path in files if path.is_file()}:
            session.error(f"{wheel} differs from its source in {sorted(difference)}")
        if any(f"{each.name}/py.typed" not in packed for each in packages):
            session.error(f"{wheel} has no py.typed")
    session.log(f"{len(PLUGINS) + 1} packages are in dist/")


@nox.session
def wheels(session):
    """Check that the extra `gateway` needs no compiler on Linux, Windows or macOS, with any Python from 3.11 on."""
    run(session, "python", "tests/system/wheels.py")


@nox.session
def newest(session):
    """Run the quick tests on another Python, in an environment of its own: `-- PYTHON [pytest's arguments]`."""
    python, *rest = session.posargs or ["3.15"]
    variables = {"UV_PYTHON": python, "UV_PROJECT_ENVIRONMENT": ".test_cache/newest"}
    # The runtime of the plugin `embeddings` has no wheel for Python 3.15.
    session.run("uv", "sync", "--all-packages", "--group", "dev", "--no-install-package", "onnxruntime", env=variables)
    run(session, "--no-sync", "pytest", *(rest or ["-n", "auto"]), env=variables)


@nox.session
def install(session):
    """Install the committed tree outside the checkout, from wheels and from a git URL, and use it."""
    run(session, "pytest", "-m", "install", "-n", "auto", *session.posargs)


@nox.session
def replicas(session):
    """Start PostgreSQL, Redis and nginx with three replicas, and break each in turn."""
    run(session, "pytest", "-m", "replicas", "--verbose", *session.posargs)


@nox.session
def clients(session):
    """Run seven real clients before and after `kota setup` and `kota install`. Linux only."""
    run(session, "python", "-m", "system.real_clients.workstation", env={"PYTHONPATH": "tests"})
    offline = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    run(session, *offline, "pytest", "-m", "clients", "-n", "2", "--verbose", *session.posargs)


@nox.session
def windows(session):
    """Install KOTA on Windows Python under Wine, and use it. Needs wine and micromamba."""
    for program in ("wine", "micromamba"):
        if not shutil.which(program):
            session.error(f"{program} is not installed")
    run(session, "pytest", "-m", "windows", "--verbose", *session.posargs)


@nox.session
def bench(session):
    """Race KOTA against its peers on every route, and redraw the chart of docs/performance.md."""
    run(session, "python", "tests/benchmarks/hop.py", *(session.posargs or ["--chart", "docs/performance.svg"]))
    if not session.posargs:
        run(session, "python", "tests/benchmarks/routes.py")


@nox.session
def growth(session):
    """Measure what context.json adds to launch, and what ten times the load or the data costs."""
    run(session, "python", "tests/benchmarks/stores.py")
    run(session, "python", "tests/benchmarks/history.py")
    run(session, "python", "tests/benchmarks/growth.py")


@nox.session
def fairness(session):
    """Measure one caller's latency while another floods sessions, streams, connections and large bodies."""
    run(session, "python", "tests/benchmarks/fairness.py")


@nox.session
def users(session):
    """Time a call with 200 users against two: of a remote server with their own keys, and on their own tables."""
    run(session, "python", "tests/benchmarks/own_credentials.py")
    run(session, "python", "tests/benchmarks/private_data.py", *session.posargs)


@nox.session
def crowd(session):
    """Measure eight sessions on twelve real servers, with and without KOTA, and the resident under ten times more."""
    run(session, "python", "tests/benchmarks/crowd.py", *session.posargs)


@nox.session
def rules(session):
    """Time a call under twenty rules, the history and masking, beside one under none."""
    run(session, "python", "tests/benchmarks/rules.py")


@nox.session
def shell(session):
    """Time `kota call`, by itself and through the resident."""
    run(session, "python", "tests/benchmarks/shell.py")


@nox.session
def lock(session):
    """Time a server's first call from its locked copy, against a warm npx and uvx."""
    run(session, "python", "tests/benchmarks/lock.py")


@nox.session
def scripts(session):
    """Count the tokens of five tasks by single calls and by script, and time a script's calls."""
    run(session, "python", "tests/benchmarks/scripts.py")


@nox.session
def endurance(session):
    """100,000 calls of every kind from 50 clients, with cancellations, reconnections, edits and kills.

    Then stdio sessions under load, whose resident is killed again and again, and the same under rules, approvals and
    updates of locked servers.
    """
    run(session, "python", "tests/benchmarks/endurance.py")
    run(session, "python", "tests/benchmarks/kills.py", *session.posargs)
    run(session, "python", "tests/benchmarks/oversight.py")


@nox.session
def conformance(session):
    """Run the official conformance suite, with KOTA as the server and as the client."""
    folder = Path(".test_cache/conformance").absolute()
    session.run("npm", "install", "--silent", "--prefix", str(folder), *CONFORMANCE)
    version = run(session, "python", "-c", "import importlib.metadata as m; print(m.version('mcp'))", silent=True)
    version = version.split()[-1]
    # The example server is in the SDK's source distribution, and not in its wheel.
    download = ["download", "--quiet", "--no-deps", "--no-binary", "mcp", "--dest", str(folder), f"mcp=={version}"]
    session.run("uv", "tool", "run", "pip", *download)
    with tarfile.open(folder / f"mcp-{version}.tar.gz") as archive:
        member = f"mcp-{version}/examples/servers/everything-server/mcp_everything_server/server.py"
        (folder / "server.py").write_bytes(archive.extractfile(member).read())
    run(session, "python", "tests/system/conformance/suite.py", str(folder))

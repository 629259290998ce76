"""KOTA, Python and Node for Windows, installed under Wine."""

import os
import shutil
import subprocess
import tomllib

from support.servers import DOWNLOADS, ROOT, download_once, need

FOLDER = DOWNLOADS / "windows"
PYTHON = FOLDER / "python.exe"
KOTA = FOLDER / "Scripts/kota.exe"
# Later builds of this one call a function that Wine 8 lacks, as do later Pythons.
_PINS = ["rpds-py==0.18.0"]


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


VARIABLES = {
    "WINEPREFIX": str(DOWNLOADS / "wine"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml=",  # or Wine offers to download them
    "WINEPATH": ";".join(windows_path(FOLDER / each) for each in ("", "Scripts", "Library/bin")),
}


def run(*command, env=None):
    """What a Windows program prints. Its streams are pipes, since Python under Wine refuses files."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([need("wine"), *command], env={**os.environ, **VARIABLES, **(env or {})}, **pipes) as process:
        process.wait(120)
        os.set_blocking(process.stdout.fileno(), False)  # a service of Wine's may have inherited the pipe
        output = (process.stdout.read() or b"").decode(errors="replace")
    assert process.returncode == 0, output
    return output


def install(scratch):
    """Build the core and the standard plugins from this tree, and install them."""
    uv, wheels = need("uv"), scratch / "wheels"
    create = [need("micromamba"), "create", "--quiet", "--yes", "--platform", "win-64", "--prefix", str(FOLDER)]
    download_once("windows", [*create, "--channel", "conda-forge", "python=3.11", "nodejs=20"])
    standard = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["standard"]
    subprocess.run([uv, "build", "--quiet", "--wheel", "--all-packages", "--out-dir", wheels], cwd=ROOT, check=True)
    own = [next(wheels.glob(f"{name.replace('-', '_')}-*.whl")) for name in ("kota-core", *standard)]
    shutil.rmtree(packages := FOLDER / "Lib/site-packages")
    target = ["--python-platform", "x86_64-pc-windows-msvc", "--python-version", "3.11", "--target", packages]
    command = [uv, "pip", "install", "--quiet", *target, "--find-links", wheels, "pip", *_PINS, *own]
    subprocess.run(command, cwd=scratch, check=True)
    run("winecfg", "-v", "win10")
    # Only an installer that runs on Windows writes kota.exe.
    run(PYTHON, "-m", "pip", "install", "--no-index", "--no-deps", "--force-reinstall", windows_path(own[0]))

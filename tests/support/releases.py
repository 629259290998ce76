"""The code of each release, built from the repository's history."""

import io
import subprocess
import sys
import tarfile

from support.servers import ROOT, need

COMMITS = {"0.1.0": "bdc4bf70429cff8aaa7701404f515a8e25c94728", "0.2.0": "4850259dd1b19bc94c51745ab844ce3f209fdc50"}


def extract_release(version, folder):
    archive = subprocess.run(["git", "-C", ROOT, "archive", COMMITS[version]], stdout=subprocess.PIPE)
    assert archive.returncode == 0, f"Release {version} is not in this clone. Run `git fetch --unshallow`."
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)


def install_release(version, folder):
    """A virtual environment with a release's core and plugins. Returns its bin folder."""
    extract_release(version, source := folder / "source")
    uv, venv = need("uv"), folder / "venv"
    packages = [source, *sorted(source.glob("plugins/*")), "psycopg[binary]", "pytest"]
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, venv], check=True, cwd=folder)
    install = [uv, "pip", "install", "--quiet", "--no-sources", "--reinstall-package=kota-core", "--python", venv]
    subprocess.run([*install, *packages], check=True, cwd=folder)
    return venv / "bin"

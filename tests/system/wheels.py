"""Check that the extra `gateway` installs from wheels alone, on every system and Python that KOTA supports.

An installer takes the newest release of a package even if it must compile that. So the versions are chosen as it would
choose them, and each must then have a wheel.
"""

import itertools
import subprocess
import sys
import tomllib
from pathlib import Path

from packaging import tags
from packaging.markers import Marker
from packaging.utils import parse_wheel_filename

PYTHONS = [(3, minor) for minor in range(11, 16)]
OLDEST_MACOS, OLDEST_GLIBC = (13, 0), 28


def _linux(machine):
    names = ["manylinux1", "manylinux2010", "manylinux2014", *(f"manylinux_2_{n}" for n in range(5, OLDEST_GLIBC + 1))]
    return "linux", "Linux", machine, [f"{name}_{machine}" for name in names]


SYSTEMS = [
    _linux("x86_64"),
    _linux("aarch64"),
    ("win32", "Windows", "AMD64", ["win_amd64"]),
    *(
        ("darwin", "Darwin", machine, list(tags.mac_platforms(OLDEST_MACOS, machine)))
        for machine in ("arm64", "x86_64")
    ),
]


def chosen_packages():
    command = ["uv", "pip", "compile", "--quiet", "--universal", "--python-version", "3.11", "--format", "pylock.toml"]
    command += ["pyproject.toml", "--extra", "gateway"]
    lock = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True, check=True).stdout
    return [package for package in tomllib.loads(lock)["packages"] if "directory" not in package]


def without_wheels(packages, system, python):
    platform, name, machine, platforms = system
    version = ".".join(map(str, python))
    environment = {"sys_platform": platform, "platform_system": name, "platform_machine": machine}
    environment |= {"os_name": "nt" if platform == "win32" else "posix"}
    environment |= {"python_version": version, "python_full_version": f"{version}.0"}
    own = f"cp{version.replace('.', '')}"
    usable = {*tags.cpython_tags(python, [own], platforms), *tags.compatible_tags(python, own, platforms)}
    for package in packages:
        if "marker" not in package or Marker(package["marker"]).evaluate(environment):
            files = (wheel.get("name") or wheel["url"].rpartition("/")[2] for wheel in package.get("wheels", ()))
            if not any(usable & parse_wheel_filename(file)[3] for file in files):
                yield f"{package['name']} {package['version']}"


def main():
    packages, failed = chosen_packages(), False
    for system, python in itertools.product(SYSTEMS, PYTHONS):
        if lacking := ", ".join(without_wheels(packages, system, python)):
            print(f"{system[1]} on {system[2]}, Python 3.{python[1]}: no wheel of {lacking}")
            failed = True
    print(f"{len(packages)} packages were checked on {len(SYSTEMS)} systems, with {len(PYTHONS)} Pythons each.")
    return int(failed or not packages)


if __name__ == "__main__":
    sys.exit(main())

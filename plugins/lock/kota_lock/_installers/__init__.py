"""npm, uv and docker, which do all the resolving, checking and installing."""

from kota_lock._installers.docker import Docker
from kota_lock._installers.npm import Npm
from kota_lock._installers.running import Installer
from kota_lock._installers.uv import Uv

INSTALLERS: dict[str, type[Installer]] = {"npm": Npm, "pypi": Uv, "docker": Docker}

"""A digest, tree or search of a notes folder."""

from pathlib import Path
from typing import Annotated

import attrs

import kota_core
from kota_dates import Clock

from ._map import Workspace


@attrs.frozen
class _Settings:
    folder: Annotated[str, "The notes folder. A relative path starts at the home."] = "workspace"


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    home = bundle.gateway.home
    folder = home / Path(bundle.settings(_Settings).folder).expanduser()
    bundle.reserve_for_owner()
    bundle.add_tool(Workspace(folder, home, bundle.gateway.service(Clock)).map, read_only=True, open_world=False)

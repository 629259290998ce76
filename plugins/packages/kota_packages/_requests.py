"""What a word after `kota plugins add` means."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kota_core import KotaError
from kota_packages._folded import SUCCESSORS
from kota_packages._origin import Origin, project_name


class Request(NamedTuple):
    text: str
    """As an installer takes it."""
    name: str | None = None
    editable: bool = False


def interpret(word: str, origin: Origin, *, editable: bool) -> Request:
    stem, extras = re.fullmatch(r"(.*?)(\[[\w ,.-]*\])?", word, re.S).groups("")  # type: ignore[union-attr]
    path, ours = Path(os.path.abspath(os.path.expanduser(stem))), origin.packages()
    if any(os.path.isfile(path / name) for name in ("pyproject.toml", "setup.py")):
        return Request(f"{path}{extras}", project_name(path), editable)
    if editable:
        raise KotaError(f"{path} has no pyproject.toml. --editable needs a package's folder.")
    if stem.endswith((".whl", ".tar.gz", ".zip")) and os.path.isfile(path):
        return Request(f"{path}{extras}", canonicalize_name(re.split(r"-\d", path.name)[0]))
    if re.match(r"[\w+]+://", word):
        return Request(word)
    try:
        requirement = Requirement(word)
    except InvalidRequirement:
        raise KotaError(f"{word} is no plugin's key, package's folder, URL or requirement. Check it.") from None
    name: str = canonicalize_name(requirement.name)
    if f"kota-{name}" in ours and not requirement.url and not requirement.specifier:
        name = f"kota-{name}"
    if name in ours and not requirement.url:
        return own_request(name, sorted(requirement.extras), origin)
    return Request(word, name)


def own_request(name: str, extras: list[str], origin: Origin) -> Request:
    name = SUCCESSORS.get(name, name)
    location, brackets = origin.location(name), f"[{','.join(extras)}]" if extras else ""
    text = f"{location.url}{brackets}" if location.editable else f"{name}{brackets} @ {location.url}"
    return Request(text, name, location.editable)

"""The manual as it is now, and as each release printed it. What a release's manual shows must keep working."""

import functools
import os
import re
import subprocess
import types

import pytest

from support.releases import COMMITS
from support.servers import ROOT

RELEASES = [version for version in COMMITS if version != "0.1.0"]


class Manual:
    def __init__(self, release=None):
        self.release = release

    def page(self, name):
        if self.release is None:
            return (ROOT / "docs" / name).read_text("utf-8")
        return _git(self.release, "show", f"{COMMITS[self.release]}:docs/{name}")

    def blocks(self, name, language=r"\w+"):
        return re.findall(rf"^```({language})\n(.*?)^```", self.page(name), re.M | re.S)

    def samples(self, name, language="python"):
        return [text for _, text in self.blocks(name, language)]

    def sample(self, name, holding="", language="python"):
        """The page's first sample with this text in it."""
        found = [text for text in self.samples(name, language) if holding in text]
        assert found, f"{name} has no sample with {holding!r}"
        return found[0]

    def pages_with_python(self):
        found = _git(self.release, "grep", "--files-with-matches", "^```python", COMMITS[self.release], "--", "docs")
        return {line.partition(":docs/")[2] for line in found.splitlines()}


@functools.cache
def _git(release, *words):
    done = subprocess.run(["git", "-C", ROOT, *words], capture_output=True, encoding="utf-8")
    if done.returncode:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"Release {release} is not in this clone. Run `git fetch --unshallow`. {done.stderr}")
    return done.stdout


@pytest.fixture(params=[None, *RELEASES], ids=lambda release: release or "present")
def manual(request):
    """Runs the test once on each manual."""
    return Manual(request.param)


def module_of(source, **given):
    """`given` has the names that a fragment leaves to its reader."""
    module = types.ModuleType("sample")
    vars(module).update(given)
    exec(source, vars(module))
    return module

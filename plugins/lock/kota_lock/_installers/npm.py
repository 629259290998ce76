"""Servers that `npx` runs."""

import json
from datetime import datetime
from pathlib import Path

from kota_core import JSON, KotaError
from kota_lock._installers.running import Installer
from kota_lock._lockfile import Locked

# With these, npm's own settings on one machine cannot make the tree differ from another's.
_ALIKE = ["--prefix=.", "--no-audit", "--no-fund", "--no-update-notifier", "--package-lock", "--lockfile-version=3"]
_ALIKE += ["--omit-lockfile-registry-resolved", "--install-strategy=hoisted", "--include=optional", "--include=peer"]
_NOT_FOR_INSTALLING = ("license", "funding", "deprecated")


class Npm(Installer):
    async def newest(self, wanted: str, before: datetime | None, scratch: Path) -> str:
        return (await self.resolve(wanted, before, scratch)).version

    async def resolve(self, wanted: str, before: datetime | None, scratch: Path) -> Locked:
        request = self.request
        (scratch / "package.json").write_text("{}")
        (scratch / "package-lock.json").unlink(missing_ok=True)
        flags = ["--package-lock-only", "--ignore-scripts", "--save", "--save-exact", *_ALIKE, *request.flags]
        flags += [f"--before={before:%Y-%m-%dT%H:%M:%SZ}"] if before else []
        await self.run(
            "npm", "install", *flags, f"{request.package}@{wanted or 'latest'}", *request.others, cwd=scratch
        )
        tree = json.loads((scratch / "package-lock.json").read_text(encoding="utf-8"))["packages"]
        tree[""] = {"dependencies": tree[""]["dependencies"]}
        packages = {
            path: {key: value for key, value in facts.items() if key not in _NOT_FOR_INSTALLING}
            for path, facts in tree.items()
        }
        own = packages[f"node_modules/{request.package}"]
        return Locked(
            kind="npm",
            package=request.package,
            version=own["version"],
            others=list(request.others),
            program=request.program or _program(request.package, own.get("bin") or {}),
            packages=packages,
        )

    async def install(self, locked: Locked, copy: Path) -> None:
        (copy / "package.json").write_text(
            json.dumps({"dependencies": locked.packages.get("", {}).get("dependencies")})
        )
        (copy / "package-lock.json").write_text(json.dumps({"lockfileVersion": 3, "packages": locked.packages}))
        flags = [*_ALIKE, "--bin-links", *self.request.flags]
        await self.run("npm", "ci", *flags, "--ignore-scripts", cwd=copy)
        if not self.confined and any(each.get("hasInstallScript") for each in locked.packages.values()):
            await self.run("npm", "rebuild", *flags, cwd=copy, with_logins=False)


def _program(package: str, programs: JSON) -> str:
    """As npx chooses."""
    if len(set(programs.values())) == 1:
        return str(next(iter(programs)))
    if (unscoped := package.rpartition("/")[2]) in programs:
        return unscoped
    raise KotaError(f"{package} does not say which program to run. Write: npx --package {package} PROGRAM")

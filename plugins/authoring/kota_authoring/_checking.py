"""`kota check-plugin`. The plugin loads in a fresh process with an empty home, so that its import can be timed."""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
from argparse import Namespace
from pathlib import Path

from kota_authoring._problems import SLOW_SECONDS, Problem, problems_of
from kota_core import JSON, ConfigError, Gateway, KotaError, TextFile, did_you_mean, print_json, print_table

_PATIENCE_SECONDS = 60
_TIMINGS = 3


def run(gateway: Gateway, arguments: Namespace) -> int:
    word, installed = arguments.plugin, gateway.bundles.installed
    with tempfile.TemporaryDirectory(prefix="kota-check-") as scratch:
        if (Path(word) / "pyproject.toml").is_file():
            folder = Path(word).absolute()
            keys, paths = _present_as_installed(folder, Path(scratch)), [scratch, str(folder), str(folder / "src")]
        elif word in installed:
            keys, paths = [word], []
        else:
            hint = did_you_mean(word, installed)
            raise KotaError(f"{word} is neither a folder with a pyproject.toml nor an installed plugin's key.{hint}")
        results = [_check(key, paths, Path(scratch)) for key in keys]
    failed = any(problem["level"] == "error" for result in results for problem in result["problems"])
    if arguments.json:
        print_json({"ok": not failed, "plugins": results})
        return int(failed)
    for result in results:
        if result["problems"]:
            print_table(["LEVEL", "WHERE", "PROBLEM"], [list(problem.values()) for problem in result["problems"]])
        facts = (
            f"tools: {result['tools']}, import: {result['import_ms']} ms" if "tools" in result else "it does not run"
        )
        print(f"{result['key']}: {facts}, problems: {len(result['problems'])}")
    return int(failed)


def _check(key: str, paths: list[str], scratch: Path) -> JSON:
    facts = _probe(key, paths, scratch)
    for _ in range(_TIMINGS - 1):  # the first run compiles, and any run may share the machine
        if facts.get("seconds", 0) > SLOW_SECONDS:
            facts["seconds"] = min(facts["seconds"], _probe(key, paths, scratch).get("seconds", _PATIENCE_SECONDS))
    if "error" in facts:
        return {"key": key, "problems": [Problem("error", key, facts["error"])._asdict()]}
    problems = [problem._asdict() for problem in problems_of(key, facts)]
    return {"key": key, "tools": len(facts["tools"]), "import_ms": round(facts["seconds"] * 1000), "problems": problems}


def _probe(key: str, paths: list[str], scratch: Path) -> JSON:
    (output := scratch / "facts.json").unlink(missing_ok=True)
    env = {name: value for name, value in os.environ.items() if name not in ("WORKBENCH_CONFIG", "KOTA_DATABASE_URL")}
    env |= {"KOTA_HOME": str(scratch / "home"), "KOTA_REDIS_URL": ""}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [*paths, env.get("PYTHONPATH")]))
    command = [sys.executable, "-P", "-m", "kota_authoring._probe", key, str(output)]
    try:
        done = subprocess.run(command, env=env, capture_output=True, input=b"", timeout=_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        return {"error": f"It did not load and start in {_PATIENCE_SECONDS} s. Open things on first use."}
    if not output.exists():
        return {"error": f"It ended the process: {done.stderr.decode(errors='replace').strip()[-300:]}"}
    facts: JSON = json.loads(output.read_bytes())
    return facts | {"printed": bool(done.stdout)}


def _present_as_installed(folder: Path, site: Path) -> list[str]:
    """Write the metadata that an installer would, and return the package's keys."""
    path = folder / "pyproject.toml"
    try:
        project = tomllib.loads(TextFile(path).read_text() or "").get("project", {})
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: {error}. Correct the TOML there.") from None
    if not (points := project.get("entry-points", {}).get("kota")) or "name" not in project:
        raise ConfigError(f'{path}: needs project.name, and [project.entry-points.kota] with KEY = "module".')
    fields = [f"Name: {project['name']}", "Version: 0", f"Summary: {project.get('description', '')}"]
    fields += [f"Keywords: {','.join(project.get('keywords', ()))}"]
    fields += [f"Requires-Dist: {requirement}" for requirement in project.get("dependencies", ())]
    (info := site / f"{project['name'].replace('-', '_')}-0.dist-info").mkdir()
    (info / "METADATA").write_text("\n".join(["Metadata-Version: 2.4", *fields, ""]), "utf-8")
    lines = [f"{key} = {target}\n" for key, target in points.items()]
    (info / "entry_points.txt").write_text("".join(["[kota]\n", *lines]), "utf-8")
    return list(points)

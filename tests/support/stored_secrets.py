"""What the tests of secrets share."""

import json

from support.processes import run_kota

VALUE = "tiger-lily-4417-orchid"


def store(name, value=VALUE, **options):
    return run_kota("secret", "set", name, stdin=value + "\n", **options)


def listed():
    return {row.pop("name"): row for row in json.loads(run_kota("secret", "list", "--json").stdout)["secrets"]}


def holders(folder, *values):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path.name for path in files if any(value.encode() in path.read_bytes() for value in values)]


def failure(*arguments, **options):
    done = run_kota(*arguments, check=False, **options)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    return done.stdout + done.stderr

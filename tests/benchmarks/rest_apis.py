"""How many operations become tools, and how soon: `rest_apis.py FILE.json…`. Each file gets an empty home and cache."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from jsonschema import Draft202012Validator

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.processes import StdioClient, run_kota

METHODS = {"get", "put", "post", "delete", "patch", "head", "options", "trace"}

for file in map(Path, sys.argv[1:]):
    operations = sum(len(METHODS & item.keys()) for item in json.loads(file.read_bytes())["paths"].values())
    with tempfile.TemporaryDirectory() as home:
        os.environ["KOTA_HOME"] = home
        run_kota("add", "api", "--openapi", file, "--base-url", "http://127.0.0.1")
        seconds = []
        for _ in ("cold", "warm"):
            began = time.perf_counter()
            run_kota("refresh")
            seconds.append(time.perf_counter() - began)
        with StdioClient() as client:
            schemas = [tool["inputSchema"] for name, tool in client.tools().items() if name.startswith("api__")]
    for text in {json.dumps(each) for each in schemas}:
        Draft202012Validator.check_schema(json.loads(text))
    print(f"{file.stem}: {len(schemas)} of {operations}, cold {seconds[0]:.1f} s, warm {seconds[1]:.1f} s", flush=True)

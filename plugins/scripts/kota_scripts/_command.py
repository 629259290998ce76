"""`kota run`."""

import contextlib
import sys
from argparse import Namespace
from pathlib import Path

from kota_core import Caller, Endpoint, Gateway, KotaError, TextFile, print_json, printable


async def run(gateway: Gateway, arguments: Namespace) -> int:
    code = sys.stdin.read() if arguments.file == "-" else TextFile(Path(arguments.file)).read_text()
    if code is None:
        raise KotaError(f"{arguments.file}: no such file.")
    tool, caller = f"kota_run{'_readonly' * arguments.read_only}", Caller(endpoint=Endpoint(folder=Path.cwd()))
    with contextlib.redirect_stdout(sys.stderr):
        async with gateway:
            result = await gateway.call(tool, {"code": code}, caller=caller)
    if arguments.json:
        print_json(result)
    elif result.get("isError"):
        raise KotaError(result["content"][0]["text"])
    else:
        answer, shown = result["structuredContent"], printable if sys.stdout.isatty() else str
        print(shown(answer.get("output", "")), end="")
        if isinstance(value := answer["result"], str):
            print(shown(value))
        elif value is not None:
            print_json(value)
        for notice in answer.get("notices", ()):
            print(f"kota: {printable(notice)}", file=sys.stderr)
    return int(bool(result.get("isError")))

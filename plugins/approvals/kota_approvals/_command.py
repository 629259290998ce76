"""`kota approvals`."""

import json
import sys
import time
from argparse import ArgumentParser, Namespace
from datetime import datetime

from kota_approvals._answering import WaitingCalls
from kota_approvals._approver import at_the_terminal
from kota_core import JSON, Gateway, KotaError, print_json, printable
from kota_resident.lineage import own_lineage

_FOLLOW_SECONDS = 0.25
_CHOICES = "Run it? y: yes, s: yes for this session, n: no, Enter: skip."


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["allow", "deny"], help="without one, list the calls that wait")
    parser.add_argument("id", nargs="?", metavar="ID")
    parser.add_argument("--for-session", action="store_true", help="allow the identical call until its session ends")
    parser.add_argument("--reason", metavar="TEXT", help="what the model is told with a no")
    parser.add_argument("-f", "--follow", action="store_true", help="ask about each call as it comes")


def run(gateway: Gateway, arguments: Namespace) -> None:
    calls = gateway.service(WaitingCalls)
    if arguments.action:
        if arguments.id is None:
            raise KotaError(f"Name the call: kota approvals {arguments.action} ID. `kota approvals` lists them.")
        if arguments.for_session and arguments.action == "deny":
            raise KotaError("--for-session goes with allow. To deny a call for good, write a rule.")
        outcome = _answer(calls, arguments.id, arguments.action == "allow", arguments.for_session, arguments.reason)
        print_json(outcome) if arguments.json else print(printable(outcome["message"]))
    elif arguments.follow:
        _follow(calls, arguments)
    elif arguments.json:
        print_json(calls.pending())
    elif waiting := calls.pending():
        print(*map(_described, waiting), "Answer with `kota approvals allow ID`, or `deny ID`.", sep="\n\n")
    else:
        print("No call waits.")


def _answer(calls: WaitingCalls, key: str, allow: bool, for_session: bool, reason: str | None = None) -> JSON:
    lineage = own_lineage()
    return calls.answer(key, allow=allow, by=at_the_terminal(), lineage=lineage, for_session=for_session, reason=reason)


def _described(call: JSON) -> str:
    until = datetime.fromisoformat(call["expires_at"]).astimezone().strftime("%H:%M:%S")
    origin = ", ".join(filter(None, (call["user"], call["client"], call["folder"]))) or call["caller"]
    head = [f"{call['id']}  {call['tool']}", f'  from {origin}, by the rule "{call["rule"]}", until {until}']
    return printable("\n".join([*head, *(f"    {line}" for line in call["lines"])]))


def _follow(calls: WaitingCalls, arguments: Namespace) -> None:
    seen: set[str] = set()
    print("Waiting for calls. Ctrl-C ends this.", file=sys.stderr, flush=True)
    while True:
        if (call := next((each for each in calls.pending() if each["id"] not in seen), None)) is None:
            time.sleep(_FOLLOW_SECONDS)
            continue
        seen.add(call["id"])
        if arguments.json:
            print(json.dumps(call), flush=True)
        elif not _ask_about(calls, call):
            return


def _ask_about(calls: WaitingCalls, call: JSON) -> bool:
    """False at the end of the input."""
    _drop_what_was_typed()
    print(f"\n{_described(call)}\n{_CHOICES}", end=" ", flush=True)
    word = (line := sys.stdin.readline()).strip().lower()
    if word in ("y", "yes", "s", "n", "no"):
        try:
            print(printable(_answer(calls, call["id"], word[0] != "n", word == "s")["message"]), flush=True)
        except KotaError as error:
            print(printable(f"kota: {error}"), file=sys.stderr)
    return bool(line)


def _drop_what_was_typed() -> None:
    """A y that was typed before a question was shown is no answer to it."""
    if sys.platform != "win32" and sys.stdin.isatty():
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)

"""`kota token`."""

import contextlib
import re
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from datetime import UTC, datetime, timedelta

from kota_core import (
    JSON,
    Bundle,
    Gateway,
    KotaError,
    NamePatterns,
    check_user_name,
    is_slip,
    print_json,
    print_table,
    strays,
)
from kota_policy import Grant
from kota_storage import Row
from kota_tokens._authenticator import NOTICE_SECONDS
from kota_tokens._store import TokenStore, state_of

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    create = actions.add_parser("create", help="make a token, and print it once")
    create.add_argument("name", metavar="NAME", type=_name)
    whose = create.add_mutually_exclusive_group(required=True)
    whose.add_argument("--user", metavar="USER", help="it works with this user's own data and credentials")
    whose.add_argument("--owner", action="store_true", help="it works with yours")
    create.add_argument("--allow", action="append", metavar="GLOB", help="what it may use; !GLOB excludes; default *")
    create.add_argument("--read-only", action="store_true", help="only what is known to change nothing")
    create.add_argument("--admin", action="store_true", help="also the tools that change the gateway")
    create.add_argument(
        "--expires", type=_lifetime, default="90d", metavar="IN", help="like 12h, or never; default 90d"
    )
    create.add_argument("--rate", type=_positive, metavar="N", help="calls in any minute")
    create.add_argument("--concurrency", type=_positive, metavar="N", help="calls at a time")
    actions.add_parser("list", help="show every token, but not its secret")
    actions.add_parser("revoke", help="stop a token at once").add_argument("name", metavar="NAME")


def _name(text: str) -> str:
    if not re.fullmatch(r"[\w.@+-]{1,64}", text):
        raise ArgumentTypeError("expected up to 64 letters, digits and . @ + - _")
    return text


def _lifetime(text: str) -> timedelta | None:
    if match := re.fullmatch(r"([1-9]\d{0,4})([smhdw])", text):
        return timedelta(**{_UNITS[match[2]]: int(match[1])})
    if text != "never":
        raise ArgumentTypeError("expected a number and one of s, m, h, d, w, like 30d; or never")
    return None


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError("expected a whole number above 0")
    return int(text)


async def run(bundle: Bundle, store: TokenStore, gateway: Gateway, arguments: Namespace) -> None:
    if arguments.action == "create":
        await _check_exclusions(gateway, NamePatterns(arguments.allow or ()).excepted)
        _create(bundle, store, arguments)
    elif arguments.action == "revoke":
        revoked = _shown(store.revoke(arguments.name))
        time.sleep(NOTICE_SECONDS)  # by then no gateway believes in it
        print_json(revoked) if arguments.json else print(f"The token {arguments.name} is revoked.")
    elif arguments.json:
        print_json({"tokens": [_shown(row) for row in store.all()]})
    else:
        rows = [_shown(row) for row in store.all()]
        cells = [(row["name"], row["state"], row["expires_at"] or "never", _summary(row)) for row in rows]
        print_table(["NAME", "STATE", "EXPIRES", "SCOPE"], cells)


async def _check_exclusions(gateway: Gateway, excluded: tuple[str, ...]) -> None:
    """By the lists that are cached. The gateway catches a slip in the name of a tool that it learns of later."""
    if not (globs := [glob.removeprefix("tool:") for glob in excluded if not re.match(r"/|(?!tool:)[\w+.-]+:", glob)]):
        return
    with contextlib.redirect_stdout(sys.stderr):
        async with gateway:
            tools = list(gateway.catalog.values())
    for glob in strays(globs, {name for tool in tools for name in tool.names}):
        if meant := [tool.name for tool in tools if any(is_slip(glob, name) for name in tool.names)]:
            raise KotaError(f"--allow: !{glob} matches no tool, so no token was made. Did you mean {meant[0]}?")
        print(f"kota: --allow: !{glob} matches no tool that is known now. See `kota tools --all`.", file=sys.stderr)


def _create(bundle: Bundle, store: TokenStore, arguments: Namespace) -> None:
    flags = {key: getattr(arguments, key) for key in ("read_only", "admin", "rate", "concurrency")}
    grant, is_first = Grant(allow=tuple(arguments.allow or ["*"]), **flags), not store.all()
    user = None if arguments.user is None else check_user_name(arguments.user)
    expires_at = arguments.expires and datetime.now(UTC) + arguments.expires
    token, row = store.create(arguments.name, grant, expires_at, user)
    bundle.mark_configured()
    if is_first:
        time.sleep(NOTICE_SECONDS)
        print("From now on, `kota serve` on this home requires a token.", file=sys.stderr)
    print_json({"token": token, **_shown(row)}) if arguments.json else print(token)


def _shown(row: Row) -> JSON:
    times = {key: row[key] and row[key].isoformat(timespec="seconds") for key in ("created_at", "expires_at")}
    return {"name": row["name"], "state": state_of(row), **times, "user": None, **row["scope"]}


def _summary(token: JSON) -> str:
    flags = [flag.replace("_", "-") for flag in ("read_only", "admin") if token[flag]]
    limits = [f"{limit} {token[limit]}" for limit in ("rate", "concurrency") if token[limit]]
    user = f"user {token['user']}" if token["user"] else "owner"
    return ", ".join([user, " ".join(token["allow"]), *flags, *limits])

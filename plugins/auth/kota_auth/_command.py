"""`kota auth NAME`, `kota auth status` and `kota auth logout NAME`."""

from argparse import ArgumentParser, Namespace
from typing import Protocol

from kota_core import Command, Gateway, KotaError, did_you_mean, print_json, print_table


class Login(Protocol):
    """Something to sign in to. Return it from the hook `kota_logins`. The methods raise `KotaError`."""

    @property
    def name(self) -> str:
        """What users type after `kota auth`."""

    async def sign_in(self, *, paste: bool) -> None:
        """Lead the user through it, writing to stderr. With `paste` there is no browser on this machine."""

    async def sign_out(self) -> None:
        """Forget the credentials."""

    async def status(self) -> str:
        """A few words, such as "signed in", without asking any server."""


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", default="status", help="what to sign in to; status; logout")
    parser.add_argument("target", metavar="NAME", nargs="?", help="after logout: what to sign out of")
    parser.add_argument("--paste", "--no-browser", action="store_true", help="open the URL elsewhere, and paste back")
    parser.set_defaults(refuse=parser.error)


async def _run(gateway: Gateway, arguments: Namespace) -> None:
    logins: list[Login] = gateway.collect("kota_logins")
    if arguments.name == "status":
        chosen = [_named(logins, arguments.target)] if arguments.target else logins
        rows = [{"name": login.name, "status": await _status_of(login)} for login in chosen]
        if arguments.json:
            print_json({"logins": rows})
        else:
            print_table(["NAME", "STATUS"], [list(row.values()) for row in rows])
        return
    if (arguments.name == "logout") != bool(arguments.target):
        arguments.refuse("use `kota auth NAME`, `kota auth status` or `kota auth logout NAME`")
    login = _named(logins, arguments.target or arguments.name)
    await (login.sign_out() if arguments.target else login.sign_in(paste=arguments.paste))
    status = await login.status()
    print_json({"name": login.name, "status": status}) if arguments.json else print(f"{login.name}: {status}")


async def _status_of(login: Login) -> str:
    try:
        return await login.status()
    except KotaError as error:  # one that cannot be read must not hide the others
        return f"unknown: {error}"


def _named(logins: list[Login], name: str) -> Login:
    """A server of a toolbox is `toolbox/server`, and may go by its own name if no other has that."""
    names = [login.name for login in logins]
    matches = [each for each in logins if each.name == name] or [e for e in logins if e.name.endswith(f"/{name}")]
    if len(matches) > 1:
        raise KotaError(f"{name} could be {' or '.join(each.name for each in matches)}. Name one, or rename a server.")
    if not matches:
        hint = did_you_mean(name, names) or f" There are: {', '.join(names) or 'none'}."
        raise KotaError(f"There is nothing named {name} to sign in to.{hint}")
    return matches[0]


COMMAND = Command("auth", "Sign in to a remote server or a service.", _run, _configure, group="Set up")

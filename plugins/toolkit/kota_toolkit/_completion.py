"""`kota completion`."""

from argparse import ArgumentParser, Namespace

from kota_core import Command, Gateway

_SHELLS = ("bash", "zsh", "fish", "powershell")


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("shell", metavar="SHELL", choices=_SHELLS, help=", ".join(_SHELLS))


def _print_script(gateway: Gateway, arguments: Namespace) -> None:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["kota"], shell=arguments.shell))


COMPLETION = Command(
    "completion", "Print the script that makes a shell complete kota.", _print_script, _configure, group="Set up"
)

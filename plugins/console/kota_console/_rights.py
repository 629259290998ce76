"""What a signed-in page may not do, and why."""

from attrs import frozen

from kota_console._keys import Visit

_BY_A_MODEL = (
    "This console was started by the client of a model, which could be the one who clicks. "
    "Run kota ui in a terminal of your own."
)
_NOT_HERE = (
    "Servers run programs, so only the owner at the gateway's machine may manage them and their secrets. "
    "Run kota ui there, and open its link with no proxy between."
)


@frozen
class Rights:
    why_not_manage: str | None
    why_not_approve: str | None


def rights_of(visit: Visit | None, *, is_local: bool) -> Rights:
    """A token has no `visit`."""
    if visit and visit.is_a_models:
        return Rights(_BY_A_MODEL, _BY_A_MODEL)
    return Rights(None if visit and is_local else _NOT_HERE, None)

"""The tools. Amounts stay the decimal text that Kraken sends."""

import re
import time
from decimal import Decimal
from typing import Annotated

from kota_core import JSON, ToolError
from kota_outbound import Api, ApiError, Reply

_KRAKENS_NAMES = {"BTC": "XBT", "DOGE": "XDG"}
_USUAL_NAMES = {theirs: usual for usual, theirs in _KRAKENS_NAMES.items()}
# Only the oldest assets carry a prefix: XTZ and ZRX are names in full.
_PREFIXED = re.compile(r"X(XBT|XDG|ETH|ETC|LTC|MLN|REP|XLM|XMR|XRP|ZEC)|Z(USD|EUR|GBP|CAD|AUD|JPY)")
_STATUSES = {
    "EAPI:Invalid key": 401,
    "EAPI:Invalid signature": 401,
    "EGeneral:Permission denied": 403,
    "EQuery:Unknown asset pair": 404,
    "EAPI:Rate limit": 429,
    "EGeneral:Too many requests": 429,
    "EGeneral:Temporary lockout": 429,
    "EService:Throttled": 429,
    "EService:": 503,
    "EGeneral:Internal error": 500,
}


def judge(reply: Reply) -> None:
    """Kraken sends errors as 200, in one list with warnings, which begin with W."""
    errors = [error.replace(": ", ":") for error in reply.body.get("error", ()) if error.startswith("E")]
    if reply.status == 200 and errors and not reply.body.get("result"):
        reply.status = next((status for start, status in _STATUSES.items() if errors[0].startswith(start)), 400)
        if until := re.match(r"EService:Throttled:(\d+)", errors[0]):
            reply.retry_after = max(int(until[1]) - time.time(), 1)
        elif reply.status == 429:
            reply.retry_after = 900 if "lockout" in errors[0] else reply.retry_after or 3


class Exchange:
    def __init__(self, public: Api, private: Api) -> None:
        self._public = public
        self._private = private

    def get_ticker(self, pair: Annotated[str, "Such as BTC/USD"]) -> JSON:
        """Get a cryptocurrency's price on Kraken, with its range and volume over 24 hours."""
        unknown = ToolError(f"pair: Kraken has no {pair[:40]!r}. Give one pair, such as BTC/USD or ETH/EUR.")
        if not re.fullmatch(r"[A-Za-z0-9.]{1,20}([/ _-][A-Za-z0-9]{1,10})?", pair.strip()):
            raise unknown
        try:
            reply = self._public.get("/public/Ticker", pair=_krakens_pair(pair.strip().upper()))
        except ApiError as error:
            raise unknown if error.status == 404 else error from None
        name, ticker = next(iter(reply["result"].items()))
        latest = {"last": ticker["c"][0], "bid": ticker["b"][0], "ask": ticker["a"][0], "open_today": ticker["o"]}
        day = {"low_24h": ticker["l"][1], "high_24h": ticker["h"][1], "volume_24h": ticker["v"][1]}
        return {"pair": name} | {field: _trimmed(value) for field, value in (latest | day).items()} | _remarks(reply)

    def get_balance(self) -> JSON:
        """Get the user's balances on Kraken, by asset. A suffix such as .S or .F marks funds that earn rewards."""
        reply = self._private.request("POST", "/private/Balance", repeatable=True)
        balances: dict[str, Decimal] = {}
        for asset, amount in (reply.get("result") or {}).items():
            name = _usual_name(asset)
            balances[name] = balances.get(name, Decimal()) + Decimal(amount)
        shown = {name: _trimmed(f"{amount:f}") for name, amount in sorted(balances.items()) if amount}
        return {"balances": shown} | _remarks(reply)


def _remarks(reply: JSON) -> JSON:
    """What Kraken says beside a result."""
    said = reply.get("error") or []
    if any(each.startswith("E") for each in said):
        return {"partial": f"Kraken also reported an error: {'; '.join(said)}."}
    return {"warnings": said} if said else {}


def _krakens_pair(pair: str) -> str:
    if len(assets := re.split(r"[/ _-]", pair)) == 2:
        return "".join(_KRAKENS_NAMES.get(asset, asset) for asset in assets)
    # With no separator, WBTCUSD must stay as it is.
    return re.sub(r"^(BTC|DOGE)(?=.{3})|(?<=...)BTC$", lambda found: _KRAKENS_NAMES[found[0]], pair)


def _usual_name(asset: str) -> str:
    name, dot, suffix = asset.partition(".")
    name = name[1:] if _PREFIXED.fullmatch(name) else name
    return _USUAL_NAMES.get(name, name) + dot + suffix


def _trimmed(amount: str) -> str:
    return amount.rstrip("0").rstrip(".") if "." in amount else amount

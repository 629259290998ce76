"""Signed requests. Kraken refuses a nonce that is not above the last that it saw for the key."""

import base64
import hashlib
import hmac
import time
from urllib.parse import urlsplit

from kota_auth import credentials
from kota_core import Gateway
from kota_oauth import KeyAccount, SignedOut
from kota_outbound import Reply, Request, Send


def sign(secret: bytes, path: str, nonce: int, form: str) -> str:
    message = path.encode() + hashlib.sha256(f"{nonce}{form}".encode()).digest()
    return base64.b64encode(hmac.digest(secret, message, "sha512")).decode()


class Signer:
    def __init__(self, gateway: Gateway, account: KeyAccount) -> None:
        self._gateway = gateway
        self._account = account

    def __call__(self, request: Request, send: Send) -> Reply:
        keys = self._account.values()
        try:
            secret = base64.b64decode(keys["api_secret"], validate=True)
        except ValueError:
            raise SignedOut("kraken.api_secret: is not Base64. Copy the whole private key again.") from None
        outcomes: list[Reply | Exception] = []

        def send_next(last: str | None) -> str:
            """Sent under the lock, or a later nonce could overtake it. It is spent even if no reply comes."""
            nonce = max(time.time_ns() // 1_000_000, int(last) + 1 if last and last.isdigit() else 0)
            request.form = f"nonce={nonce}"
            signature = sign(secret, urlsplit(request.url).path, nonce, request.form)
            request.headers |= {"API-Key": keys["api_key"], "API-Sign": signature}
            try:
                outcomes.append(send(request))
            except Exception as error:
                outcomes.append(error)
            return str(nonce)

        credentials(self._gateway).update("service/kraken/nonce", send_next)
        if isinstance(reply := outcomes[-1], Exception):
            raise reply
        if reply.status == 401:
            raise self._account.refusal(reply)
        if "Invalid nonce" in reply.message:
            raise SignedOut("Kraken refused the nonce, so another program uses this key. Make a key for KOTA alone.")
        return reply

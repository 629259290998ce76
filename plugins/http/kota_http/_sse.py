"""The HTTP and SSE transport of the protocol's first revision.

One stream has all that the server says. Each message to it is a POST, to the address that it names.
"""

import asyncio

from kota_core import JSON, LinkError, encode_json, wire
from kota_http._remote import Remote

_METHOD_NOT_FOUND = {"code": wire.METHOD_NOT_FOUND, "message": "This transport is older than the stateless era."}


class SseLink:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._endpoint: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._initializing: asyncio.Task[None] | None = None

    async def open(self) -> None:
        try:
            self._remote.spawn(self._listen())
            await self._endpoint
        except BaseException:
            await self.close()
            raise

    def send(self, message: JSON) -> None:
        if message.get("method") == "server/discover":
            refusal = {"jsonrpc": "2.0", "id": message["id"], "error": _METHOD_NOT_FOUND}
            asyncio.get_running_loop().call_soon(self._remote.events.received, refusal)
            return
        task = self._remote.spawn(self._post(message, self._initializing))
        if message.get("method") == "notifications/initialized":
            self._initializing = task

    async def close(self) -> None:
        await self._remote.close()

    async def _listen(self) -> None:
        remote = self._remote
        try:
            with await remote.ask("GET", {"accept": "text/event-stream"}) as answer:
                if not answer.is_success or "text/event-stream" not in answer.headers.get("content-type", ""):
                    raise remote.refusal(answer, await remote.read(answer))
                async for event in remote.read_events(answer):
                    if event.name == "endpoint" and event.data and not self._endpoint.done():
                        endpoint = answer.resolve(event.data.decode("utf-8", "replace").strip())
                        if endpoint is None or not remote.is_own_origin(endpoint):
                            raise LinkError("wants its messages sent to another host, which KOTA refuses.")
                        self._endpoint.set_result(endpoint)
                    for message in remote.messages_in(event):
                        remote.events.received(message)
            raise LinkError("closed its event stream. A call in flight may have run.")
        except LinkError as error:
            if self._endpoint.done():
                # Proxies end quiet streams as a matter of course, so this counts as an expiry and not as a crash.
                remote.events.closed(LinkError(str(error), expired=True))
            else:
                self._endpoint.set_exception(error)

    async def _post(self, message: JSON, after: asyncio.Task[None] | None) -> None:
        remote, headers = self._remote, {"content-type": "application/json"}
        if after and not after.done():
            await asyncio.wait([after])
        try:
            with await remote.ask("POST", headers, encode_json(message), self._endpoint.result()) as answer:
                body = await remote.read(answer)
                if answer.status_code == 404:
                    raise LinkError("has ended its session.", delivered=False, expired=True)
                if not answer.is_success:
                    raise remote.refusal(answer, body)
        except LinkError as error:
            if "method" in message and "id" in message:
                remote.events.failed(message["id"], error)

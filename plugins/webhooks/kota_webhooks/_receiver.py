"""The route: verify, store, let a handler act, and only then acknowledge."""

import logging
import re
from collections.abc import Callable, Mapping
from typing import Any

import kota_core
from kota_core import HttpRequest, HttpResponse
from kota_storage import Row, StorageError

from ._inbox import Inbox, parse_json, payload_of
from ._settings import SourceTable
from ._verifiers import BUILT_IN

_EVENT_TYPE = r"[^\x00-\x1f]{1,200}"

log = logging.getLogger("kota.webhooks")


class Receiver:
    def __init__(self, bundle: kota_core.Bundle, inbox: Inbox, sources: Mapping[str, SourceTable], limit: int) -> None:
        self._bundle = bundle
        self._inbox = inbox
        self._sources = sources
        self._limit = limit
        self._being_handled: set[tuple[str | None, int]] = set()

    async def receive(self, request: HttpRequest) -> HttpResponse:
        if len(request.body) > self._limit:
            return _refusal(413, f"The body is over {self._limit} bytes (webhooks.max_body_bytes).")
        delivery = await self._verify(request)
        if delivery is None:
            # The same answer for an unknown source, so that a stranger cannot list the sources.
            return _refusal(401, "The source is not configured under [webhooks.sources], or its proof is wrong.")
        with kota_core.acting_as(self._user_of(request)):
            return await self._accept(request, delivery)

    def _user_of(self, request: HttpRequest) -> str | None:
        """A source without users may have a `user` in its address that means something else."""
        return request.query.get("user") if self._sources[request.params["source"]].get("users") else None

    async def _accept(self, request: HttpRequest, delivery: Mapping[str, Any]) -> HttpResponse:
        if "reply" in delivery:
            return HttpResponse.json(delivery["reply"])
        if not re.fullmatch(_EVENT_TYPE, request.params.get("type", "event")):
            return _refusal(400, "An event type has up to 200 printable characters.")
        try:
            event, is_duplicate = await self._bundle.run(self._store, request, delivery)
        except StorageError as error:
            log.error("A webhook could not be stored: %s", error)
            return _refusal(503, "The event could not be stored. Send it again.")
        self._being_handled.add(key := _key_of(event))
        try:
            await self._handle(event)
        except Exception:
            log.exception("The handler of the webhook event %s failed", event["id"])
            return _refusal(500, "The event is stored, but its handler failed. Send it again.")
        finally:
            self._being_handled.discard(key)
        return HttpResponse.json({"status": "ok", "event_id": event["id"], "duplicate": is_duplicate})

    async def _verify(self, request: HttpRequest) -> Mapping[str, Any] | None:
        name, gateway = request.params["source"], self._bundle.gateway
        if (source := self._sources.get(name)) is None:
            return None
        user = self._user_of(request)
        if not (secret := source["secret"] if user is None else source["users"].get(user)):
            return None
        verifiers = dict(gateway.collect("kota_webhook_verifiers")) | BUILT_IN
        chosen = source.get("scheme") or (name if name in verifiers else None)
        if chosen and chosen not in verifiers:
            gateway.warn(
                f"kota.toml: webhooks.sources.{name}.scheme: no enabled plugin has {chosen!r}, so that source is "
                f"refused. The schemes are: {', '.join(sorted(verifiers))}."
            )
            return None
        for scheme in [chosen] if chosen else BUILT_IN:
            try:
                delivery = await self._bundle.run(verifiers[scheme], secret, request.headers, request.body)
            except Exception as error:
                log.warning("The webhook verifier %s failed with %s", scheme, type(error).__name__)
                return None
            if isinstance(delivery, Mapping):
                return delivery
        return None

    def _store(self, request: HttpRequest, delivery: Mapping[str, Any]) -> tuple[Row, bool]:
        payload = parse_json(request.body)
        fields = payload if isinstance(payload, dict) else {}
        names = [request.params.get("type"), delivery.get("type"), *map(fields.get, ("event_type", "type", "event"))]
        event_type = next(
            (name for name in names if isinstance(name, str) and re.fullmatch(_EVENT_TYPE, name)), "event"
        )
        delivery_id = None if delivery.get("id") is None else str(delivery["id"])
        return self._inbox.store(request.params["source"], event_type, delivery_id, request.body, self._awaits_retry)

    def _awaits_retry(self, unprocessed: Row) -> bool:
        """Its handler failed, or died with the gateway."""
        return bool(self._handlers_of(unprocessed)) and _key_of(unprocessed) not in self._being_handled

    def _handlers_of(self, event: Row) -> list[Callable[..., Any]]:
        route = f"{event['source']}/{event['event_type']}"
        return [handle for name, handle in self._bundle.gateway.collect("kota_webhook_handlers") if name == route]

    async def _handle(self, event: Row) -> None:
        """A repeat of an unprocessed event is handled again: the first attempt may have died halfway."""
        if (handlers := self._handlers_of(event)) and not event["processed"]:
            fields = {field: event[field] for field in ("id", "source", "event_type", "received_at")}
            for handle in handlers:
                await self._bundle.run(handle, fields | {"payload": payload_of(event)})
            await self._bundle.run(self._inbox.mark_processed, event["id"])


def _key_of(event: Row) -> tuple[str | None, int]:
    return kota_core.current_user(), event["id"]


def _refusal(status: int, message: str) -> HttpResponse:
    return HttpResponse.json({"error": message}, status)

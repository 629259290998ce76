"""The tools."""

import datetime as dt
from typing import Annotated

from kota_core import JSON, ToolError
from kota_dates import Clock
from kota_outbound import Api, ApiError, read_available, segment, try_each

_MESSAGES = "/users/me/messages"
_BODY_CHARACTERS = 20_000

Addresses = str | list[str]


class Mailbox:
    def __init__(self, api: Api, clock: Clock) -> None:
        self._api = api
        self._clock = clock

    def list_messages(
        self,
        query: Annotated[str | None, "Gmail's search syntax, such as: is:unread newer_than:2d"] = None,
        max_results: Annotated[int, {"minimum": 1, "maximum": 100}] = 10,
        cursor: str | None = None,
    ) -> JSON:
        """List or search the user's email, newest first, with sender, subject and a snippet."""

        def fetch(token: str | None, wanted: int) -> tuple[list[JSON], str | None]:
            page = self._api.get(_MESSAGES, q=query, maxResults=wanted, pageToken=token)
            return page.get("messages", []), page.get("nextPageToken")

        listed, cursor, missing = read_available(fetch, max_results, cursor)
        outcomes = try_each(self._summary, listed)
        failed = {
            each["id"]: error for each, error in zip(listed, outcomes, strict=True) if isinstance(error, ToolError)
        }
        notes = [missing] if missing else []
        if failed:
            notes += [f"{next(iter(failed.values()))} Then get the messages in not_read with gmail_get_message."]
        messages = [each for each in outcomes if isinstance(each, dict)]
        rest = {"not_read": list(failed) or None, "next_cursor": cursor, "partial": " ".join(notes) or None}
        return self._clock.show({"messages": messages, **rest})

    def get_message(self, id: str, offset: Annotated[int, "Where to go on in a long body", {"minimum": 0}] = 0) -> JSON:
        """Read one email as text."""
        from ._reading import attachments_of, text_of

        path = f"{_MESSAGES}/{segment(id, 'id')}"
        message = self._api.get(path, format="full")
        notes = []

        def fetch(part: str) -> JSON:
            try:
                body: JSON = self._api.get(f"{path}/attachments/{segment(part, 'id')}")
            except ToolError as error:
                notes.append(f"A part of the body is missing. {error}")
                return {}
            return body

        text = text_of(message["payload"], fetch)
        end = offset + _BODY_CHARACTERS
        details = {
            "body": text[offset:end],
            "next_offset": end if end < len(text) else None,
            "attachments": attachments_of(message["payload"]) or None,
            "partial": notes[0] if notes else None,
        }
        return self._show(message, ["From", "To", "Cc", "Subject"], details)

    def send_message(
        self, to: Addresses, subject: str, body: str, cc: Addresses | None = None, bcc: Addresses | None = None
    ) -> JSON:
        """Send a plain-text email now. It cannot be recalled."""
        from ._writing import compose

        sent = self._api.request("POST", f"{_MESSAGES}/send", json={"raw": compose(to, cc, bcc, subject, body)})
        # The mail has left: an error about the reply would make a model send it again.
        return {"sent": True, "id": sent.get("id"), "thread_id": sent.get("threadId")}

    def create_draft(
        self, to: Addresses, subject: str, body: str, cc: Addresses | None = None, bcc: Addresses | None = None
    ) -> JSON:
        """Save a plain-text email as a draft, for the user to send."""
        from ._writing import compose

        message = {"raw": compose(to, cc, bcc, subject, body)}
        draft = self._api.request("POST", "/users/me/drafts", json={"message": message})
        return {"draft_id": draft.get("id"), "id": draft.get("message", {}).get("id")}

    def _summary(self, listed: JSON) -> JSON | None:
        """A list holds only ids."""
        from html import unescape

        names = ["From", "To", "Subject"]
        try:
            message = self._api.get(
                f"{_MESSAGES}/{segment(listed['id'], 'id')}", format="metadata", metadataHeaders=names
            )
        except ApiError as error:
            if error.status == 404:  # deleted meanwhile
                return None
            raise
        return self._show(message, names, {"snippet": unescape(message.get("snippet", ""))})

    def _show(self, message: JSON, names: list[str], details: JSON) -> JSON:
        from ._reading import header_of

        return self._clock.show(
            {
                "id": message["id"],
                "date": dt.datetime.fromtimestamp(int(message["internalDate"]) / 1000, dt.UTC),
                **{name.lower(): header_of(message.get("payload", {}), name) for name in names},
                "unread": "UNREAD" in message.get("labelIds", ()) or None,
                **details,
            }
        )

"""The tools."""

import datetime as dt
import re
from collections.abc import Iterable
from typing import Annotated, Literal

from kota_core import JSON, ToolError, current_user, did_you_mean
from kota_dates import Clock
from kota_outbound import Api, Reply, read_available, try_each

Kind = Literal["public_channel", "private_channel", "im", "mpim"]

_KINDS = "public_channel,private_channel,im,mpim"
_PAGE = 200
_END_OF_TIME = "9999999999"
_HIDDEN = "The workspace's plan hides older messages."
_MOST_NAMES = 10_000
_MENTION = re.compile(r"<@(\w+)(?:\|[^>]*)?>")
_STATUSES = {
    **dict.fromkeys(["invalid_auth", "not_authed", "token_expired", "token_revoked", "account_inactive"], 401),
    **dict.fromkeys(["missing_scope", "not_in_channel", "access_denied", "no_permission", "user_not_visible"], 403),
    **dict.fromkeys(["channel_not_found", "thread_not_found", "user_not_found"], 404),
    **dict.fromkeys(["internal_error", "fatal_error", "service_unavailable", "request_timeout"], 503),
    "ratelimited": 429,
}


def judge(reply: Reply) -> None:
    """Slack sends errors as 200."""
    if reply.status == 200 and reply.body and not reply.body.get("ok"):
        reply.status = _STATUSES.get(reply.message, 400)
        if needed := reply.body.get("needed"):
            reply.message += f" ({needed})"


class Conversations:
    def __init__(self, api: Api, clock: Clock) -> None:
        self._api = api
        self._clock = clock
        self._names: dict[str | None, dict[str, str]] = {}
        """For each user of the gateway, since each may be in another workspace."""

    def list_conversations(
        self,
        types: list[Kind] | None = None,
        limit: Annotated[int, {"minimum": 1, "maximum": 500}] = 100,
        cursor: str | None = None,
    ) -> JSON:
        """List the Slack channels and direct messages that the user is in."""
        found, cursor, missing = self._conversations(",".join(types) if types else _KINDS, limit, cursor)
        names, unnamed = self._name_users(each["user"] for each in found if each.get("is_im"))
        shown = [
            {
                "id": each["id"],
                "name": each.get("name") or names.get(each.get("user", ""), each.get("user")),
                "type": _kind(each),
                "topic": each.get("topic", {}).get("value") or None,
            }
            for each in found
        ]
        rest = {"next_cursor": cursor, "partial": _joined(missing, unnamed)}
        return self._clock.show({"conversations": list(map(self._clock.show, shown)), **rest})

    def get_messages(
        self,
        channel: Annotated[str, "An id, or #name"],
        oldest: Annotated[str | None, "A date, a time or a message's ts"] = None,
        latest: str | None = None,
        only_self: Annotated[bool, "Only the user's own messages"] = False,
        thread_ts: Annotated[str | None, "Read this message's thread"] = None,
        limit: Annotated[int, {"minimum": 1, "maximum": 500}] = 50,
        cursor: str | None = None,
    ) -> JSON:
        """Read a Slack conversation, newest first, or a thread, oldest first."""
        params = {"oldest": self._ts(oldest, "oldest"), "latest": self._ts(latest, "latest"), "ts": thread_ts}
        if params["oldest"] and not params["latest"] and not thread_ts:
            params["latest"] = _END_OF_TIME  # with `oldest` alone, Slack pages from the oldest message on
        params["channel"] = self._channel_id(channel.strip())
        author = self._api.get("/auth.test")["user_id"] if only_self else None
        method = "/conversations.replies" if thread_ts else "/conversations.history"
        hidden = None

        def fetch(at: str | None, wanted: int) -> tuple[list[JSON], str | None]:
            nonlocal hidden
            # A cursor cannot point into a page, so a filtered read takes whole pages, and may pass the limit.
            page = self._api.get(method, **params, limit=_PAGE if author else min(wanted, _PAGE), cursor=at)
            hidden = _HIDDEN if page.get("is_limited") else hidden
            return [each for each in page["messages"] if author in (None, each.get("user"))], _next(page)

        messages, cursor, missing = read_available(fetch, limit, cursor, most_pages=10)
        mentioned = [user for message in messages for user in _MENTION.findall(message.get("text", ""))]
        names, unnamed = self._name_users([*(message["user"] for message in messages if "user" in message), *mentioned])
        rest = {"next_cursor": cursor, "partial": _joined(missing, hidden, unnamed)}
        return self._clock.show({"messages": [self._show(each, names) for each in messages], **rest})

    def _conversations(
        self, kinds: str, limit: int, cursor: str | None = None
    ) -> tuple[list[JSON], str | None, str | None]:
        def fetch(at: str | None, wanted: int) -> tuple[list[JSON], str | None]:
            size = min(wanted, _PAGE)
            page = self._api.get("/users.conversations", types=kinds, exclude_archived=True, limit=size, cursor=at)
            return page["channels"], _next(page)

        return read_available(fetch, limit, cursor)

    def _channel_id(self, channel: str) -> str:
        if re.fullmatch(r"[CDG][A-Z0-9]+", channel):
            return channel
        found, more, missing = self._conversations("public_channel,private_channel", 10_000)
        ids: dict[str, str] = {each["name"]: each["id"] for each in found}
        if (name := channel.removeprefix("#").lower()) not in ids:
            if more:
                raise ToolError(
                    _joined(f"channel: {channel[:80]!r} is not among the first {len(ids)}. Give its id.", missing)
                )
            hint = did_you_mean(name, ids)
            raise ToolError(f"channel: the user is in no {channel[:80]!r}.{hint} slack_list_conversations has the ids.")
        return ids[name]

    def _ts(self, text: str | None, argument: str) -> str | None:
        if not text or re.fullmatch(r"\d{9,10}(\.\d+)?", text):
            return text or None
        moment = self._clock.read_moment(text, argument, "past")
        return f"{(self._clock.start_of if argument == 'oldest' else self._clock.end_of)(moment).timestamp():.6f}"

    def _name_users(self, users: Iterable[str]) -> tuple[dict[str, str], str | None]:
        """Names by id, and a note if some cannot be had."""
        if sum(map(len, list(self._names.values()))) > _MOST_NAMES:
            self._names = {}
        names = self._names.setdefault(current_user(), {})

        def look_up(user: str) -> None:
            found = self._api.get("/users.info", user=user)["user"]
            names[user] = found.get("real_name") or found.get("name") or user

        failures = list(filter(None, try_each(look_up, sorted(set(users) - set(names)))))
        return names, f"Some people are given by id, not by name. {failures[0]}" if failures else None

    def _show(self, message: JSON, names: dict[str, str]) -> JSON:
        attached = (each.get("fallback") or each.get("text", "") for each in message.get("attachments", ()))
        text = _MENTION.sub(
            lambda found: f"@{names.get(found[1], found[1])}", message.get("text") or "\n".join(attached)
        )
        user = message.get("user") or message.get("username") or message.get("bot_id")
        return self._clock.show(
            {
                "ts": message["ts"],
                "time": dt.datetime.fromtimestamp(float(message["ts"]), dt.UTC),
                "from": names.get(user or "", user),
                "text": text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"),
                "replies": message.get("reply_count"),
                "files": [file.get("name", file["id"]) for file in message.get("files", ())] or None,
            }
        )


def _joined(*notes: str | None) -> str | None:
    return " ".join(filter(None, notes)) or None


def _next(page: JSON) -> str | None:
    return page.get("response_metadata", {}).get("next_cursor") or None


def _kind(conversation: JSON) -> str:
    marks = {"is_im": "im", "is_mpim": "mpim", "is_private": "private_channel"}
    return next((kind for mark, kind in marks.items() if conversation.get(mark)), "public_channel")

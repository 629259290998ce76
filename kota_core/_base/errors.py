"""Errors whose text is written for the person, or the model, that must act on them."""

import logging
from collections.abc import Iterable
from typing import Any

INTERNAL_ERROR = -32603


class KotaError(Exception):
    """A failure with a message that says what to do. It is shown without a traceback."""

    http_status = 400
    """What an HTTP route answers when this ends its request."""


class ConfigError(KotaError):
    """A file or variable is wrong. The message names the file, the key and the fix."""


class StartupError(KotaError):
    """Stops the gateway from starting, where any other error would only skip the plugin that raised it."""


class ToolError(KotaError):
    """Ends a call with `isError`, so that the model reads the message and can correct itself."""


class Refusal(ToolError):
    """A tool has done nothing, because a rule or a limit forbids it. The history has the call as `denied`."""


class NotConnected(ToolError):
    """The call needs credentials of its user's own. The console adds the link at which they give them."""

    may_repeat = True
    """Whether the call has done nothing yet, so that it can run again once the user has connected."""


class ProtocolError(KotaError):
    """A JSON-RPC error, passed on as it is."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data

    @classmethod
    def from_wire(cls, error: Any) -> "ProtocolError":
        """Read the `error` member of a response, however odd."""
        if isinstance(error, dict) and type(error.get("code")) is int:
            return cls(error["code"], str(error.get("message", "")), error.get("data"))
        return cls(INTERNAL_ERROR, "The peer sent a malformed error.", error)

    def to_wire(self) -> dict[str, Any]:
        """The `error` member of a response."""
        error = {"code": self.code, "message": self.message}
        return error if self.data is None else {**error, "data": self.data}


def explain(error: BaseException, subject: str) -> str:
    """What a caller is told of an error, before it is masked. One that nobody foresaw is logged too."""
    if isinstance(error, KotaError):
        return str(error)
    logging.getLogger("kota").error("%s failed", subject, exc_info=error)
    return f"{subject} failed: {type(error).__name__}: {error}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence with the known words nearest to `word`, after a space; empty when none is near."""
    import difflib

    word = word[:200]
    candidates = list(known)
    if len(candidates) > 200:  # difflib is slow: first keep those that share the most trigrams
        trigrams = {word[start : start + 3] for start in range(len(word) - 2)}
        candidates = sorted(candidates, key=lambda name: -sum(part in name for part in trigrams))[:200]
    unprefixed = [name for name in candidates if name.endswith(f"_{word}")]
    nearest = list(dict.fromkeys(unprefixed + difflib.get_close_matches(word, candidates)))[:3]
    return f" Did you mean {' or '.join(nearest)}?" if nearest else ""

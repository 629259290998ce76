"""A message to send, in which every argument stays what it is."""

import base64
from email import errors, policy
from email.header import Header
from email.headerregistry import Address
from email.message import EmailMessage

import idna

from kota_core import ToolError


def compose(
    to: str | list[str], cc: str | list[str] | None, bcc: str | list[str] | None, subject: str, body: str
) -> str:
    """The field `raw` of a Gmail message."""
    # Without refolding, a header that is set raw is written as it is.
    message = EmailMessage(policy.SMTP.clone(cte_type="7bit", refold_source="none"))
    for name, given in (("to", to), ("cc", cc), ("bcc", bcc)):
        if given or name == "to":
            message[name.title()] = _addresses(given or "", name)
    message.set_raw("Subject", _subject(subject))
    message.set_content(body)
    return base64.urlsafe_b64encode(message.as_bytes()).decode()


def _subject(text: str) -> str:
    """One line. Text that looks like an encoded word is itself encoded, or a reader would decode it."""
    line = " ".join(text.split())
    is_plain = line.isascii() and line.isprintable() and "=?" not in line and len(line) < 900
    return line if is_plain else Header(line, "utf-8", header_name="Subject").encode()


def _addresses(given: str | list[str], argument: str) -> list[Address]:
    text = given if isinstance(given, str) else ", ".join(given)
    refusal = ToolError(
        f"{argument}: {text[:100]!r} is not a list of addresses. Write a@example.com, Name <b@example.com>."
    )
    if len(text.strip().splitlines()) != 1 or "=?" in text or len(text) > 20_000:
        raise refusal
    try:
        header = policy.SMTP.header_factory("To", text.strip(" ,\r\n"))
        found = [Address(each.display_name, each.username, _ascii(each.domain)) for each in header.addresses]
    except (ValueError, IndexError, AttributeError, RecursionError, errors.MessageError):
        raise refusal from None
    is_flawed = any(not isinstance(defect, errors.ObsoleteHeaderDefect) for defect in header.defects)
    if is_flawed or not found or not all(each.username and each.username.isascii() and each.domain for each in found):
        raise refusal
    return found


def _ascii(domain: str) -> str:
    """Python's own codec follows IDNA 2003, which turns straße.de into strasse.de: somebody else's domain."""
    return (domain.encode("idna") if domain.isascii() else idna.encode(domain, uts46=True)).decode()

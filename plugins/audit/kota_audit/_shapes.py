"""Finding credentials by their shapes, in time that grows only with the length of the text."""

import functools
import re
from collections.abc import Iterator

Span = tuple[int, int]

SECRET_FIELD = re.compile(
    r"token|secret|pass(?:word|wd|phrase)|credential|authorization|cookie|(?:api|private|access).?key", re.I
)
# The rule set's other detectors look for a value under a name, as the first rules here do for all.
_DETECTORS = (
    *("aws", "azure_storage_key", "discord", "github_token", "jwt", "mailchimp"),
    *("npm", "sendgrid", "slack", "square_oauth", "stripe", "twilio"),
)
_NAME = rf"(?:{SECRET_FIELD.pattern}|[_.-](?:key|pass|pwd|pat)\b|\bpwd\b|accountkey|\bsig\b)"
_VALUE = r"""(?:\\?"((?:[^"\\\n]|\\[^"\n])+)|'([^'\n]+)|(?:(?:bearer|basic|token) +)?([^\s"']+))"""
_OWN_RULES = (
    rf"""(?i){_NAME}[\w.-]{{0,40}}\\?["']?[ \t]{{0,40}}(?::=|=>|[=:])[ \t]{{0,40}}{_VALUE}""",
    rf"""(?i)(?<![\w-])--[\w-]{{0,40}}{_NAME}[ \t]+(?!-){_VALUE}""",
    r"""(?i)\b(?:set-)?cookie: *([^\n"']+)""",
    r"(?i)\bbearer +((?=[a-z]{0,40}[\d._~+/-])[\w.~+/=-]{8,})",
    r"""\s(?:-u|--user) +["']?[^\s:]{1,100}:([^\s"']+)""",
    r"://[^/\s:@]{0,256}:([^/\s]{1,256})@",
    r"(?s)-----BEGIN[A-Z0-9 ]{0,40}PRIVATE KEY.*?(?:-----END[A-Z0-9 ]{0,40}-----|\Z)",
    r"kota_[0-9a-f]{32,}",
    # Prefixes that the rule set lacks.
    r"(?:(?<![A-Za-z0-9])|(?<=\\n))(?:sk-|[sr]k_(?:test|live)_|whsec_|github_pat_|gl(?:pat|rt|dt)-|AIza|ya29\.|GOCSPX-"
    r"|hf_|gsk_|xai-|xapp-|xox[a-z]-|pypi-|dckr_pat_|do[opr]_v1_|shp(?:at|ss)_|lin_api_|ntn_|hvs\.|AGE-SECRET-KEY-)"
    r"[\w-]{20,}",
    r"\b\d{8,10}:AA[\w-]{30,}",
)
# Some rules of the rule set take quadratic time, so they get the text in overlapping pieces.
_STEP, _OVERLAP = 1000, 400
# These spare most texts most rules.
_LONG_WORD = re.compile(r"[\w./+=-]{13}", re.A)
_MAY_HOLD_ONE = re.compile(rf"[=:\s]|{_LONG_WORD.pattern}", re.A)
_REST_OF_A_WORD = re.compile(r"[\w+/=-]*(?:\.[\w+/=-]+)*", re.A)


@functools.cache
def load_rules() -> tuple[list[re.Pattern[str]], list[re.Pattern[str]]]:
    """Ours, and the rule set's. The first call is slow."""
    from importlib import import_module

    from detect_secrets.plugins.base import RegexBasedDetector

    detectors = [
        each
        for module in (import_module(f"detect_secrets.plugins.{name}") for name in _DETECTORS)
        for each in RegexBasedDetector.__subclasses__()
        if each.__module__ == module.__name__
    ]
    # Only their patterns are used: a detector itself may send what it finds to its service, to verify it.
    patterns = [rule for each in detectors for rule in each().denylist]
    return [re.compile(rule) for rule in _OWN_RULES], patterns


def credentials_in(text: str) -> Iterator[Span]:
    if not _MAY_HOLD_ONE.search(text):
        return
    own, others = load_rules()
    yield from (found.span(found.lastindex or 0) for rule in own for found in rule.finditer(text))
    for start in range(0, len(text), _STEP):
        if not _LONG_WORD.search(text, start, start + _STEP + _OVERLAP):
            continue
        for found in (found for rule in others for found in rule.finditer(text, start, start + _STEP + _OVERLAP)):
            # A group of these is the secret in some, and only its prefix in others.
            group = found.lastindex if found.lastindex and found.start(found.lastindex) > found.start() else 0
            begin, end = found.span(group)
            rest = _REST_OF_A_WORD.match(text, end)
            yield begin, rest.end() if rest else end

"""The values that a listing leaves to the user."""

import getpass
import re
import sys
from collections.abc import Callable, Mapping

from kota_core import JSON, KotaError, Secrets, printable

_VARIABLE = re.compile(r"\{([^{}]+)\}")
_PLACEHOLDER = re.compile(r"[A-Za-z_][\w.-]*", re.A)
_REFERENCE = re.compile(r"\$\{[\w:.-]+\}")
_NAMES_A_SECRET = re.compile(r"authorization|cookie|(.*[_-])?(api[_-]?key|token|secret|password)", re.I)


class Unfit(KotaError):
    """KOTA cannot run this form of a server, though it may run another. The text is a clause."""


def literal(text: object) -> str:
    """The config would read `${…}` as one of the user's own variables or secrets."""
    if "${" in str(text) or not str(text).isprintable():
        raise Unfit(f"it has {str(text)[:80]!r}, which is not safe in a config")
    return str(text)


def ask(question: str, *, secret: bool = False) -> str | None:
    """None if there is nobody to answer."""
    question = " ".join(printable(question).split()) + " "
    if secret and sys.stdin.isatty():
        return getpass.getpass(question).strip()
    print(question, end="" if sys.stdin.isatty() else "\n", file=sys.stderr, flush=True)
    return line.strip() if (line := sys.stdin.readline()) else None


class Inputs:
    def __init__(self, server: str, given: Mapping[str, str], merged: Callable[[JSON], JSON], *, asks: bool) -> None:
        """Without `asks`, answers are made up, to learn whether a form is fit before the user is asked about it."""
        self._server, self._merged, self._asks = server, merged, asks
        self._given = dict(given)
        self._answers: dict[str, str] = {}
        self._secret_references: list[str] = []
        self.unused = dict(given)
        self.kept_names: list[str] = []
        self.left_out: dict[str, bool] = {}
        """The optional values that nobody gave, and whether each is secret."""
        self.secrets: dict[str, str] = {}
        """To be stored once the user agrees."""

    def kept(self, target: JSON, key: str) -> JSON:
        """The variables or headers that the entry which is being replaced hands on, and that are not given anew."""
        given = {name.lower() for name in self._given}
        values = self._merged(target | {key: self._given}).get(key) or {}
        self.kept_names = [name for name in values if name.lower() not in given]
        return {name: values[name] for name in self.kept_names}

    def is_given(self, name: str) -> bool:
        return name.lower() in map(str.lower, self._given)

    def is_secret(self, name: str, wanted: JSON) -> bool:
        holders = (wanted, *(wanted.get("variables") or {}).values())
        return any(each.get("isSecret") is True for each in holders) or bool(_NAMES_A_SECRET.fullmatch(name))

    def value(self, name: str, wanted: JSON) -> str | None:
        """None for an optional one that nobody gave."""
        if "value" in wanted and not self.is_given(name):
            return self.filled(wanted["value"], wanted)
        if name in self._answers:
            return self._answers[name]
        is_secret = self.is_secret(name, wanted)
        if not (answer := self._take(name)) and not wanted.get("isRequired") and not self.is_given(name):
            self.left_out[name] = is_secret
            return None
        choices = [str(each) for each in wanted.get("choices") or ()]
        answer = answer or self._asked(name, wanted, choices, is_secret=is_secret)
        if choices and answer not in choices:
            raise KotaError(f"{name} must be {' or '.join(choices)}. Nothing was written.")
        self._answers[name] = self._guarded(name, answer, is_secret=is_secret)
        return self._answers[name]

    def rest(self) -> dict[str, str]:
        """What the user gave beyond what the listing names."""
        return {name: value for name in list(self.unused) if (value := self.value(name, {}))}

    def filled(self, template: object, holder: JSON) -> str | None:
        """Many listings have a placeholder, as in `Bearer {key}`, and declare no variable for it."""
        values, variables = {}, holder.get("variables") or {}
        inherited = {key: holder[key] for key in ("description", "isSecret") if key in holder}
        for name in dict.fromkeys(_VARIABLE.findall(text := literal(template))):
            if name in variables or _PLACEHOLDER.fullmatch(name):
                wanted = (
                    inherited | variables.get(name, {}) | ({"isRequired": True} if holder.get("isRequired") else {})
                )
                wanted |= {"isSecret": True} if holder.get("isSecret") else {}
                if (value := self.or_default(name, wanted)) is None:
                    return None
                values[name] = value
        whole = _VARIABLE.sub(lambda found: values.get(found[1], found[0]), text)
        if whole.count("${") > sum(values.get(name, "").count("${") for name in _VARIABLE.findall(text)):
            literal(whole)  # pieces that are harmless alone have made a reference
        return whole

    def or_default(self, name: str, wanted: JSON) -> str | None:
        """An optional value's default is taken without a question."""
        if wanted.get("isRequired") or self.is_given(name) or "value" in wanted or wanted.get("default") in (None, ""):
            return self.value(name, wanted)
        return literal(wanted["default"])

    def as_argument(self, name: str, value: str) -> str:
        if "${secret:" in value or any(each in value for each in self._secret_references):
            raise Unfit(f"it takes the secret {name} as an argument, which every user of the machine could read")
        return value

    def takes_a_value(self, flag: str, wanted: JSON) -> bool:
        """For a required flag of which the listing does not say. The answer is kept as its value."""
        about = f"{flag} ({wanted.get('description')}). Its value, or Enter if it takes none:"
        name, is_secret = flag.lstrip("-"), bool(_NAMES_A_SECRET.fullmatch(flag.lstrip("-")))
        if not is_secret and self._asks and (answer := ask(about)) != "":
            if answer is None:
                raise KotaError(f"{flag} is required. Give --env {name}=VALUE, or {name}=true for the bare flag.")
            self._given[name] = answer
        return is_secret or self.is_given(name)

    def _take(self, name: str) -> str:
        spelt = next((each for each in self._given if each.lower() == name.lower()), name)
        self.unused.pop(spelt, None)
        return self._given.get(spelt, "")

    def _asked(self, name: str, wanted: JSON, choices: list[str], *, is_secret: bool) -> str:
        default = "" if wanted.get("default") is None or is_secret else literal(wanted["default"])
        if not self._asks:
            return next(iter(choices), "1")
        about = [str(wanted.get("description", "")), " or ".join(choices), default and f"Enter for {default}"]
        answer = ask(f"{name} ({'; '.join(filter(None, about)) or 'required'}):", secret=is_secret)
        if answer is None or not (answer or default):
            raise KotaError(f"{name} is required. Type it, or give --env {name}=VALUE. Nothing was written.")
        return answer or default

    def _guarded(self, name: str, answer: str, *, is_secret: bool) -> str:
        """A key becomes a reference to the secret store, also where only its name or look says what it is."""
        known = Secrets()
        known.add_named({name.replace("-", "_"): answer})
        self._secret_references += _REFERENCE.findall(answer) if is_secret else []
        if _REFERENCE.search(answer) or not (is_secret or known.redact(answer) != answer):
            return answer
        key = re.sub(r"[^\w.-]", "_", f"{self._server}.{name}", flags=re.A).lstrip(".-")
        self.secrets[key] = answer
        return f"${{secret:{key}}}"

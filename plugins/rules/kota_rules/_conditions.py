"""Compiling conditions, and working them out for one call."""

import re
import sys
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any

from attrs import frozen

from kota_core import JSON, ConfigError, did_you_mean
from kota_rules._errors import Unclear
from kota_rules._hosts import host
from kota_rules._paths import Paths, Place
from kota_rules._syntax import KeyPath, Reads, reads_of
from kota_rules._values import Arguments, fields_in_body

VARIABLES = (
    "tool.name",
    "tool.server",
    "tool.read_only",
    "caller.user",
    "session.client",
    "session.folder",
    "session.marks",
)
_FUNCTIONS = ("under", "host", "sql_reads_only")
_SECONDS = 1.0
# The engine ends a loop after 10,000 rounds. This bounds what each round may look at.
_MOST_WORK = 100_000_000
_MOST_KEPT, _LONGEST_KEPT = 64, 300
_OWN_PROBLEM = "unclear: "

Outcome = bool | str
"""A text says why it could not be worked out."""


class _Evaluation(Paths):
    """What the functions share while one call is judged."""

    def __init__(self, place: Callable[[], Place]) -> None:
        super().__init__(place)
        self.deadline = time.monotonic() + _SECONDS


_evaluation: ContextVar[_Evaluation] = ContextVar("evaluation")


def _sql_reads_only(text: str) -> bool:
    from kota_rules._sql import sql_reads_only

    return sql_reads_only(text)


def _in_time(function: Callable[..., object]) -> Callable[..., object]:
    def run(*values: str) -> object:
        try:
            if time.monotonic() > _evaluation.get().deadline:
                raise Unclear("it has taken too long")
            return function(*values)
        except Unclear as error:
            raise ValueError(f"{_OWN_PROBLEM}{error}") from None

    return run


@cache
def _engine() -> Any:
    try:
        from cel_expr_python import cel
        from cel_expr_python.ext import ext_optional, ext_strings
    except ImportError:
        version = ".".join(map(str, sys.version_info[:2]))
        raise ConfigError(
            f"needs cel-expr-python, which is not installed for this Python {version}. Install that, or if it has no "
            "build for it yet, install KOTA on Python 3.14."
        ) from None
    kind = cel.Type

    def declared(name: str, function: Callable[..., object], count: int, gives: Any) -> Any:
        return cel.FunctionDecl(name, [cel.Overload(name, gives, [kind.STRING] * count, impl=_in_time(function))])

    types = {"tool.read_only": kind.BOOL, "session.marks": kind.List(kind.STRING)}
    types |= dict.fromkeys(("caller.user", "session.folder"), kind.DYN)  # either may be null
    return cel.NewEnv(
        variables={"args": kind.Map(kind.STRING, kind.DYN), **dict.fromkeys(VARIABLES, kind.STRING), **types},
        extensions=[ext_strings.ExtStrings(), ext_optional.ExtOptional()],
        functions=[
            declared("under", lambda path, folder: _evaluation.get().under(path, folder), 2, kind.BOOL),
            declared("host", host, 1, kind.STRING),
            declared("sql_reads_only", _sql_reads_only, 1, kind.BOOL),
        ],
    )


@frozen(eq=False)
class Condition:
    text: str
    program: Any
    reads: Reads

    @property
    def reads_the_disk(self) -> bool:
        return "under" in self.reads.functions


@lru_cache(1024)
def compiled(text: str) -> Condition:
    """Raises a `ConfigError` that says what is wrong with it."""
    engine = _engine()
    try:
        program = engine.compile(text)
    except RuntimeError as error:
        raise ConfigError(_fault(str(error))) from None
    if program.return_type().name() not in ("BOOL", "DYN"):
        raise ConfigError("must be true or false. Compare it with something.")
    reads = reads_of(program.serialize())
    for pattern in reads.patterns:
        if pattern is None:
            raise ConfigError("matches() takes only a pattern in quotes, since one from a call could take long.")
        if not isinstance(problem := _probe().eval(data={"tool.name": pattern}).value(), bool):
            raise ConfigError(f"{str(problem).partition(': ')[2]}. Correct the pattern, in the syntax of RE2.")
    return Condition(text, program, reads)


@cache
def _probe() -> Any:
    return _engine().compile('"".matches(tool.name)')


def _fault(message: str) -> str:
    found = re.search(r"<input>:\d+:(\d+): (.*)", message)
    if found and (unknown := re.match(r"undeclared reference to '([^']*)'", found[2])):
        names = ("args", *VARIABLES, *_FUNCTIONS)
        hint = did_you_mean(unknown[1], names) or f" An argument is written args.{unknown[1]}, and a text in quotes."
        return f"{unknown[1]} is not known.{hint}"
    return f"{found[2]} (at character {found[1]}). Correct the condition." if found else message.partition("\n")[0]


class Conditions:
    """Those of several rules about one tool. The engine is entered once for them all, unless one goes wrong."""

    def __init__(self, conditions: Sequence[Condition]) -> None:
        self._conditions = conditions
        all_reads = [each.reads for each in conditions]
        variables = {name for reads in all_reads for name in reads.variables}
        self.facts, self.reads_arguments = [name for name in VARIABLES if name in variables], "args" in variables
        self._names = {name for reads in all_reads for name in reads.arguments}
        self._whole = any(reads.has_all_arguments for reads in all_reads)
        self._has_loop = any(reads.has_loop for reads in all_reads)
        self._is_pure = not self._whole and not any(each.reads_the_disk for each in conditions)
        self._kept: dict[str, list[Outcome]] = {}
        self._compared: dict[KeyPath, set[str]] = {}
        for path, kinds in (pair for reads in all_reads for pair in reads.compared.items() if pair[1] != {"null"}):
            self._compared[path] = self._compared.get(path, kinds) & kinds
        try:
            self._together = _engine().compile(f"[{','.join(f'dyn({each.text}{chr(10)})' for each in conditions)}]")
        except RuntimeError:  # past the engine's limits
            self._together = None

    def outcomes(self, given: JSON, facts: JSON, place: Callable[[], Place]) -> list[Outcome]:
        """Call after call has the same branch, host or marks, so the last few outcomes are kept."""
        values = [given.get(name) for name in self._names]
        if not self._is_pure or not all(
            type(each) is str and len(each) <= _LONGEST_KEPT for each in values if each is not None
        ):
            return self._worked_out(given, facts, place)
        if (found := self._kept.get(key := repr((values, facts, *given, [*fields_in_body(given)])))) is None:
            if len(self._kept) >= _MOST_KEPT:
                self._kept.clear()
            found = self._worked_out(given, facts, place)
            if len(key) <= 10 * _LONGEST_KEPT and str not in map(type, found):
                self._kept[key] = found
        return found

    def _worked_out(self, given: JSON, facts: JSON, place: Callable[[], Place]) -> list[Outcome]:
        token = _evaluation.set(_Evaluation(place))
        try:
            arguments = Arguments(given, self._names, whole=self._whole)
            is_plain = not arguments.of_other_types(self._compared) and not (self._has_loop and _is_heavy(arguments))
            if self._together and is_plain:
                found = _run(self._together, {**facts, "args": arguments.plain})
                if type(found) is list and set(map(type, found)) == {bool}:
                    return found
            return [_outcome(each, given, facts) for each in self._conditions]
        finally:
            _evaluation.reset(token)


def _is_heavy(arguments: Arguments) -> bool:
    return arguments.values * (arguments.characters + 10 * arguments.values) > _MOST_WORK


def _run(program: Any, data: JSON) -> object:
    try:
        return program.eval(data=data).plain_value()
    except (RuntimeError, ValueError, TypeError) as error:
        return str(error)


def _outcome(condition: Condition, given: JSON, facts: JSON) -> Outcome:
    reads = condition.reads
    arguments = Arguments(given, reads.arguments, whole=reads.has_all_arguments)
    if time.monotonic() > _evaluation.get().deadline or (reads.has_loop and _is_heavy(arguments)):
        return "the arguments are too large for it"
    found = _run(condition.program, {**facts, "args": arguments.without(arguments.of_other_types(reads.compared))})
    if isinstance(found, bool):
        return found
    # The engine's own words quote values, and these go to the history.
    if _OWN_PROBLEM in (text := str(found)) and text.startswith("OUT_OF_RANGE"):
        return text.partition(_OWN_PROBLEM)[2]
    if text.startswith("NOT_FOUND") and (missing := sorted(reads.arguments - given.keys())):
        return f"the call has no argument {' or '.join(missing)}"
    return (
        "the arguments are too large for it"
        if "budget" in text
        else "a value is missing, or not of the kind that it expects"
    )

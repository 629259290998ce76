"""One plugin's hook implementations, and the mistakes in them that would otherwise do nothing in silence."""

import inspect
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import pluggy

from kota_core._api.hookspecs import REGISTER

_PREFIX = "kota_"
_ALIKE = 0.8


class Mistake(NamedTuple):
    text: str
    """It follows "The plugin KEY"."""
    disarms: bool = True
    """Whether something that the author wrote never runs. In a guard, that stops the start."""


class Implementations(pluggy.PluginManager):
    """A manager for one plugin, so that its hooks run, fail and go away apart from the others'."""

    def __init__(self, plugin: object, key: str) -> None:
        super().__init__("kota")
        self._marked: list[str] = []
        self._unmarked: list[str] = []
        self._mistakes: list[Mistake] = []
        self.register(plugin, key)

    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        # pluggy's own test is slow, and a module has many names that are no hook.
        options = super().parse_hookimpl_opts(plugin, name) if hasattr(getattr(plugin, name), "kota_impl") else None
        if options is None:
            if name.lower().startswith(_PREFIX) and callable(getattr(plugin, name)):
                self._unmarked.append(name)
            return None
        hook, function = options.get("specname") or name, getattr(plugin, name)
        self._marked.append(hook)
        if why := _why_unusable(hook, function):
            self._mistakes.append(Mistake(f"has a hook {hook} that {why}"))
            return None
        wraps = bool(options.get("wrapper") or options.get("hookwrapper"))
        if wraps or options.get("tryfirst") or options.get("trylast"):
            flag, instead = ("a wrapper", "an interceptor") if wraps else ("tryfirst or trylast", "order=")
            text = f"marks {hook} as {flag}, which has no effect on other plugins' hooks. Use {instead} instead."
            self._mistakes.append(Mistake(text, disarms=wraps))
        return options

    def call(self, bundle: object, hook: str) -> list[Any]:
        """The items that the implementations of a hook return."""
        caller = getattr(self.hook, hook, None)
        results = caller(bundle=bundle) if caller else ()
        if hook == REGISTER.name:
            return []
        for result in results:
            if isinstance(result, str | dict) or not isinstance(result, Iterable):
                raise TypeError(f"{hook}: expected a list, but got {type(result).__name__}. Put it in [ ].")
        return [item for result in results for item in result]

    def mistakes(self, known: Collection[str], *, is_guard: bool) -> Iterator[Mistake]:
        """A hook that is not among the `known` is legal, since its owner may be absent; a near miss of one is not."""
        found = list(self._mistakes)
        for name in self._unmarked:
            if meant := name if name in known else _near_miss(name, known):
                rename = f", and name it {meant}" * (meant != name)
                found.append(
                    Mistake(f"has no hook {meant}, only a function {name}. Mark that with @kota_core.hookimpl{rename}.")
                )
        for name in self._marked:
            if name not in known and (meant := _near_miss(name, known)):
                found.append(Mistake(f"has a hook named {name}. Did you mean {meant}?"))
        yield from found
        if not found and not self._marked:
            yield Mistake(f"has no hook. Mark {REGISTER.name} with @kota_core.hookimpl.")
        elif not found and is_guard and not any(name in known for name in self._marked):
            yield Mistake(f"has only hooks that nothing calls: {', '.join(self._marked)}. Check their names.")


def _why_unusable(hook: str, function: Any) -> str | None:
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        return "is async, so it never runs. Make it a plain function, and await things in bundle.add_lifespan."
    for name, parameter in inspect.signature(function).parameters.items():
        is_required = parameter.default is parameter.empty and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        if is_required and name not in ("bundle", "self"):
            return f"takes an unknown argument, {name}, so it never runs. A hook takes bundle, or nothing."
    options = getattr(function, "kota_impl", {})
    if hook == REGISTER.name and inspect.isgeneratorfunction(function) and not any(options.values()):
        return "yields, so it never runs. Use bundle.add_lifespan for what must be closed."
    return None


def _near_miss(name: str, known: Collection[str]) -> str | None:
    import difflib

    stems = {each.removeprefix(_PREFIX): each for each in known}
    stem = name.lower().removeprefix(_PREFIX)
    if stem.startswith("register"):
        return REGISTER.name
    shortened = (each for each in stems if set(stem.split("_")) < set(each.split("_")))
    return stems.get(next(iter(difflib.get_close_matches(stem, stems, 1, _ALIKE)), None) or next(shortened, ""))

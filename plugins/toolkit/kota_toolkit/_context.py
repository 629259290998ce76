"""Reading and changing the context and its presets. The results have the shapes of the toolkit's tools."""

from collections.abc import Callable, Iterable

from kota_core import JSON, ConfigError, Gateway, KotaError, did_you_mean

_ALWAYS_THERE = ("active_contexts", "disabled_bundles")
_SWITCHES = ("disabled_servers", "disabled_tools")
_MOST_NAMES, _LONGEST_NAME = 500, 200


class Context:
    """`check(before, after)` sees each change first, on a thread, and may raise."""

    def __init__(self, gateway: Gateway, check: Callable[[JSON, JSON], object] | None = None) -> None:
        self._gateway = gateway
        self._bundles = gateway.bundles
        self._check = check

    async def get(self) -> JSON:
        """The stored context. If it is broken, the one in use, and an `error`."""
        problem = {}
        try:
            await self._bundles.refresh()
        except ConfigError as error:
            problem = {"error": str(error)}
        document = self._bundles.context
        saved = [name for each in ((document or {}).get("presets") or {}, *self._given_presets()) for name in each]
        presets = {"presets": list(dict.fromkeys(saved))} if saved else {}
        place = {"config_path": self._bundles.location, "exists": document is not None or bool(problem)}
        return self._lists() | place | presets | problem

    async def set(self, active_contexts: Iterable[str] | None, disabled_bundles: Iterable[str] | None) -> JSON:
        """Replace the lists that are given."""
        given = zip(_ALWAYS_THERE, (active_contexts, disabled_bundles), strict=True)
        lists = {key: list(dict.fromkeys(items)) for key, items in given if items is not None}
        for key, names in lists.items():
            if len(names) > _MOST_NAMES or any(len(name) > _LONGEST_NAME for name in names):
                raise KotaError(f"{key}: at most {_MOST_NAMES} names, of up to {_LONGEST_NAME} characters each.")
        for key in lists.get("disabled_bundles", ()):
            self._bundles.check_can_disable(key)
        return await self._change(
            lambda document: document.update(lists), "Context updated.", "disabled_bundles" in lists
        )

    async def disable(self, key: str) -> JSON:
        """Switch a bundle off."""
        return await self._bundles.disable(key, self._check)

    async def switch(self, change: Callable[[JSON], object]) -> JSON:
        """Let `change` edit the three lists of what is disabled in one step."""

        def edit(document: JSON) -> None:
            lists = {key: list(document.get(key) or []) for key in ("disabled_bundles", *_SWITCHES)}
            before = {*lists["disabled_bundles"]}
            change(lists)
            for key in {*lists["disabled_bundles"]} - before:
                self._bundles.check_can_disable(key)
            document.update({key: list(dict.fromkeys(names)) for key, names in lists.items()})

        return await self._change(edit, "Context updated.", True)

    async def save_preset(self, name: str) -> JSON:
        """Store the current lists under a name."""
        if not name.strip() or name.startswith(("_comment", "//")) or len(name) > _LONGEST_NAME:
            raise KotaError(f"A preset needs a name, such as work, of up to {_LONGEST_NAME} characters.")

        def save(document: JSON) -> None:
            document["presets"] = {**(document.get("presets") or {}), name: _lists_of(document)}

        return await self._change(save, f"Preset '{name}' saved.", False) | {"preset": name}

    async def use_preset(self, name: str) -> JSON:
        """Make a preset's lists the current ones. A project's preset only adds to what is off."""
        given = [presets[name] for presets in self._given_presets() if name in presets]

        def use(document: JSON) -> None:
            if not given or name in (document.get("presets") or {}):
                document.update(dict.fromkeys(_SWITCHES) | _lists_of(_preset(document, name)))
            for key, names in (pair for lists in given for pair in lists.items()):
                document[key] = list(dict.fromkeys([*(document.get(key) or ()), *names]))

        return await self._change(use, f"Preset '{name}' is in use.", True) | {"preset": name}

    async def delete_preset(self, name: str) -> JSON:
        """Forget a preset. An endpoint that names it then offers nothing."""

        def delete(document: JSON) -> None:
            _preset(document, name)
            del document["presets"][name]

        return await self._bundles.change(delete, self._check) | {
            "preset": name,
            "message": f"Preset '{name}' deleted.",
        }

    async def _change(self, edit: Callable[[JSON], object], message: str, switches_bundles: bool) -> JSON:
        outcome = await self._bundles.change(
            edit, self._check, overrules=self._bundles.installed if switches_bundles else ()
        )
        return outcome | self._lists() | {"message": message}

    def _given_presets(self) -> list[JSON]:
        return [presets() for presets in self._gateway.collect("kota_presets")]

    def _lists(self) -> JSON:
        document = self._bundles.context or {}
        return {**_lists_of(document), "updated": document.get("updated")}


def _lists_of(holder: JSON) -> JSON:
    return {key: list(holder.get(key) or []) for key in (*_ALWAYS_THERE, *filter(holder.get, _SWITCHES))}


def _preset(document: JSON, name: str) -> JSON:
    if name not in (presets := document.get("presets") or {}):
        known = f"The presets are: {', '.join(presets)}." if presets else "Make one with `kota context save`."
        raise KotaError(f"There is no preset named {name[:80]}.{did_you_mean(name, presets)} {known}")
    return dict(presets[name])

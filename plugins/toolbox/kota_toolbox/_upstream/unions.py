"""Input schemas with a union at the top. Model providers refuse a whole request over one such tool."""

from typing import Any

from kota_core import JSON

_REFUSED_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "not", "enum")
_MOST_BRANCHES = 256


def has_union(tool: JSON) -> bool:
    return any(key in tool["inputSchema"] for key in _REFUSED_AT_THE_TOP)


def flattened(tool: JSON) -> JSON:
    """The tool with one object that has the properties of all branches. The server still checks the real rule."""
    if not has_union(tool):
        return tool
    root = tool["inputSchema"]
    merger = _Merger(root)
    required = merger.take(root)
    schema = {key: value for key, value in root.items() if key not in (*_REFUSED_AT_THE_TOP, "required")}
    schema["properties"] = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in merger.found.items()}
    schema["properties"] |= root.get("properties", {})
    description = " ".join([tool.get("description", ""), *merger.hints]).strip()
    return {
        **tool,
        **({"description": description} if description else {}),
        "inputSchema": schema | ({"required": required} if required else {}),
    }


class _Merger:
    def __init__(self, root: JSON) -> None:
        self.found: dict[str, list[Any]] = {}
        """For each property, the different schemas that the branches have for it."""
        self.hints: list[str] = []
        self._root = root
        self._visits = 0

    def take(self, schema: Any) -> list[str]:
        """Gather a branch's properties, and give the names that it requires in every case."""
        self._visits += 1
        if not isinstance(schema, dict) or self._visits > _MOST_BRANCHES:  # references may go in a circle
            return []
        for name, given in _of_type(schema.get("properties"), dict).items():
            if given not in self.found.setdefault(name, []):
                self.found[name].append(given)
        required = [name for name in _of_type(schema.get("required"), list) if isinstance(name, str)]
        for branch in [*_of_type(schema.get("allOf"), list), *self._referred_to(schema)]:
            required += self.take(branch)
        for key in ("anyOf", "oneOf"):
            choices = [self.take(branch) for branch in _of_type(schema.get(key), list)]
            required += [name for name in (choices[0] if choices else ()) if all(name in each for each in choices)]
            rests = [" and ".join(name for name in each if name not in required) for each in choices]
            if rests and all(rests):
                self.hints.append(f"Give {', or '.join(dict.fromkeys(rests))}.")
        return list(dict.fromkeys(required))

    def _referred_to(self, schema: JSON) -> list[Any]:
        if not isinstance(reference := schema.get("$ref"), str) or not reference.startswith("#/"):
            return []
        target: Any = self._root
        for step in reference.split("/")[1:]:
            target = _of_type(target, dict).get(step.replace("~1", "/").replace("~0", "~"))
        return [target]


def _of_type(value: Any, kind: type[Any]) -> Any:
    return value if isinstance(value, kind) else kind()

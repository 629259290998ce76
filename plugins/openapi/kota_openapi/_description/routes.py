"""Path templates, whose variables may stand for several steps."""

import re

from kota_core import JSON
from kota_openapi._description.documents import table

VARIABLE = re.compile(r"\{([^{}]+)\}")
ANY_STEPS = "**"
# RFC 6570's {+name}, AWS's {name+}, ASP.NET's {*name} and gRPC's {name=shelves/*}.
_MARKED = re.compile(r"[+*]*([^=]+?)\+?(?:=(.+))?")
_SHAPE = re.compile(r"([\w.:-]+|\*\*?)(/([\w.:-]+|\*\*?))*", re.A)


def unmarked(path: str, declared: set[str]) -> tuple[str, dict[str, str]]:
    """The path with plain variables, and the steps that each marked one stands for."""
    shapes = {}

    def plain(variable: re.Match[str]) -> str:
        if not (found := _MARKED.fullmatch(variable[1])) or found[1] == variable[1]:
            return variable[0]
        name = variable[1] if variable[1] in declared else found[1]
        if found[2] != "*":
            shapes[name] = found[2] if _SHAPE.fullmatch(found[2] or "") else ANY_STEPS
        return f"{{{name}}}"

    return VARIABLE.sub(plain, path), shapes


def keeps_reserved(parameter: JSON) -> bool:
    return parameter.get("allowReserved") is True or parameter.get("x-ms-skip-url-encoding") is True


def shape_of(parameter: JSON, marked: str | None) -> str | None:
    """The steps of a path parameter that has several, with `*` for any one and `**` for any number."""
    pattern = str(table(parameter.get("schema")).get("pattern") or parameter.get("pattern") or "")
    # Google's descriptions tell the operations of one template apart by patterns such as ^shelves/[^/]+$.
    shape = re.sub(r"\.[*+]", ANY_STEPS, pattern.strip("^$").replace("[^/]+", "*"))
    is_a_shape = pattern.startswith("^") and pattern.endswith("$") and _SHAPE.fullmatch(shape)
    if marked not in (None, ANY_STEPS):
        return marked
    if is_a_shape and (marked or keeps_reserved(parameter)):
        return shape
    return ANY_STEPS if marked or keeps_reserved(parameter) else None


def steps_of(route: str, shapes: dict[str, str]) -> list[str]:
    """A route as `shape_of` writes steps."""
    written = VARIABLE.sub(lambda found: shapes.get(found[1], "*"), route.partition("?")[0])
    return [step for step in written.split("/") if step]

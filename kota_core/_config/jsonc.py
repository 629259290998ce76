"""JSON with comments and trailing commas: a parser that knows where each value stands, and edits that keep the rest."""

import contextlib
import json
import marshal
import re
from typing import Any

from attrs import define, evolve

from kota_core._base.json import MAX_DEPTH

_LARGE = 1 << 16
_BLANK = re.compile(r"(?:[\s\ufeff\u200b]+|//[^\n\r]*|/\*.*?\*/)*+", re.S)
_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|(//[^\n\r]*|/\*.*?\*/)', re.S)
_SCALAR = re.compile(r'"(?:[^"\\\n\r]++|\\.)*+"|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|true|false|null')


class JsoncError(ValueError):
    """Bad syntax, with its line and column."""

    def __init__(self, text: str, position: int, problem: str) -> None:
        line = text.count("\n", 0, position) + 1
        column = position - text.rfind("\n", 0, position)
        super().__init__(f"line {line}, column {column}: {problem}")


@define
class Node:
    """A value and its place. As a member of an object, it begins at `lead`, where its key does."""

    value: Any
    start: int
    end: int
    children: list["Node"]
    key: str = ""
    lead: int = 0
    comma: int | None = None


def is_comment_key(key: str) -> bool:
    return key.startswith("_comment") or key == "//"


def is_blank(text: str) -> bool:
    return _skip(text, 0) == len(text)


def outline(text: str) -> Node:
    """As `parse`, for its value and for `rewrite`. Not every node may have its children."""
    return _parse(text, shallow=len(text) > _LARGE)


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key appears twice")
    if "//" not in members and "_comment" not in "".join(members):
        return members
    return {key: value for key, value in members.items() if not is_comment_key(key)}


_PLAIN = json.JSONDecoder(object_pairs_hook=_members, parse_constant=int)  # int refuses NaN and Infinity


def parse(text: str) -> Node:
    return _parse(text, shallow=False)


def _parse(text: str, *, shallow: bool) -> Node:
    """A large file is a program's, and plain JSON. `shallow` leaves that to the standard parser, which is faster.

    Such a node has no children until `_opened`. A program that keeps saving its file leaves little time for an edit.
    """
    root = _parse_value(text, _skip(text, 0), 0, shallow)
    if (rest := _skip(text, root.end)) < len(text):
        raise JsoncError(text, rest, "text follows the end of the document. Remove it, or check the brackets.")
    return root


def _skip(text: str, position: int) -> int:
    blank = _BLANK.match(text, position)
    return blank.end() if blank else position


def _parse_value(text: str, start: int, depth: int, shallow: bool = False) -> Node:
    if depth > MAX_DEPTH:
        raise JsoncError(text, start, f"nested more than {MAX_DEPTH} levels deep.")
    if text.startswith(("{", "["), start):
        if shallow and depth == 1:
            with contextlib.suppress(ValueError, RecursionError):
                value, end = _PLAIN.raw_decode(text, start)
                return Node(value, start, end, [], lead=start)
        return _parse_container(text, start, depth, shallow)
    if (scalar := _SCALAR.match(text, start)) is None:
        raise _unexpected(text, start, "a value")
    try:
        return Node(json.loads(scalar[0], strict=False), start, scalar.end(), [], lead=start)
    except ValueError:
        raise JsoncError(text, start, r"cannot read this value. In a string, write each \ as \\.") from None


def _opened(text: str, node: Node) -> Node:
    if node.children or not isinstance(node.value, dict | list):
        return node
    return evolve(node, children=_parse_container(text, node.start, 0, True).children)


def _parse_container(text: str, start: int, depth: int, shallow: bool) -> Node:
    is_object = text[start] == "{"
    closer = "}" if is_object else "]"
    node = Node({} if is_object else [], start, start, [], lead=start)
    position = _skip(text, start + 1)
    while not text.startswith(closer, position):
        if node.children and node.children[-1].comma is None:
            raise _unexpected(text, position, f"a comma or {closer}")
        if is_object:
            child = _parse_member(text, position, depth, shallow)
            if child.key in node.value:
                raise JsoncError(text, position, f'"{child.key}" appears twice in one object. Keep one.')
            if not is_comment_key(child.key):
                node.value[child.key] = child.value
        else:
            child = _parse_value(text, position, depth + 1, shallow)
            node.value.append(child.value)
        node.children.append(child)
        position = _skip(text, child.end)
        if text.startswith(",", position):
            child.comma = position
            position = _skip(text, position + 1)
    node.end = position + 1
    return node


def _parse_member(text: str, start: int, depth: int, shallow: bool) -> Node:
    if not text.startswith('"', start):
        raise _unexpected(text, start, "a key in double quotes")
    key = _parse_value(text, start, depth)
    colon = _skip(text, key.end)
    if not text.startswith(":", colon):
        raise _unexpected(text, colon, "a colon")
    member = _parse_value(text, _skip(text, colon + 1), depth + 1, shallow)
    member.key, member.lead = key.value, start
    return member


def _unexpected(text: str, position: int, expected: str) -> JsoncError:
    found = text[position : position + 1]
    if not found:
        return JsoncError(text, position, f"expected {expected}, but the file ends. Close every bracket.")
    hint = ' Use straight double quotes (").' if found in "'“”‘’" else ""
    if found == '"' and expected == "a value":
        hint = " This string has no closing quote."
    return JsoncError(text, position, f"expected {expected}.{hint}")


def rewrite(text: str, wanted: Any, root: Node | None = None) -> str:
    """`text`, changed as little as it takes to parse as `wanted`. `root` is its `outline`, if that is at hand."""
    if is_blank(text):
        text += "\n{}\n" if text.strip() else "{}\n"
    style = _Style(text)
    root = root or outline(text)
    return text[: root.start] + style.render(root, wanted) + text[root.end :]


def _dump(value: Any, indent: str | None) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False)


def _same(old: Any, new: Any) -> bool:
    if old != new:
        return False
    # Python alone would take 1 for true. The first way to tell is quick, but minds the order of keys.
    with contextlib.suppress(ValueError):
        if marshal.dumps(old, 2) == marshal.dumps(new, 2):
            return True
    return json.dumps(old, sort_keys=True) == json.dumps(new, sort_keys=True)


class _Style:
    """Renders changed nodes in the layout of the text around them."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"
        first_indent = re.search(r'\n([ \t]+)"', text)
        self._step = first_indent[1] if first_indent else "  "

    def render(self, node: Node, wanted: Any) -> str:
        if _same(node.value, wanted):
            return self._text[node.start : node.end]
        node = _opened(self._text, node)
        if isinstance(node.value, dict) and isinstance(wanted, dict):
            kept = [
                (child, wanted.get(child.key, child.value))
                for child in node.children
                if child.key in wanted or is_comment_key(child.key)
            ]
            added = [(f"{_dump(key, None)}: ", value) for key, value in wanted.items() if key not in node.value]
            return self._splice(node, kept, added)
        if isinstance(node.value, list) and isinstance(wanted, list):
            kept = []
            for child in node.children:
                if len(kept) < len(wanted) and _same(child.value, wanted[len(kept)]):
                    kept.append((child, child.value))
            return self._splice(node, kept, [("", value) for value in wanted[len(kept) :]])
        margin = self._margin(node.lead)
        comments = filter(None, _COMMENT.findall(self._text, node.start, node.end))
        return "".join(comment + self._newline + margin for comment in comments) + self._fresh(wanted, margin)

    def _splice(self, node: Node, kept: list[tuple[Node, Any]], added: list[tuple[str, Any]]) -> str:
        text, values = self._text, {child.start: value for child, value in kept}
        outer = self._margin(node.lead)
        trailing_comma = bool(node.children) and node.children[-1].comma is not None
        result, position = text[node.start], node.start + 1
        for child in node.children:
            gap = text[position : child.lead]
            position = child.end if child.comma is None else child.comma + 1
            if child.start not in values:
                result += gap.rstrip()
                for comment in filter(None, _COMMENT.findall(text, child.lead, position)):
                    result += self._newline + outer + self._step + comment
                result += self._newline + outer if self._in_line_comment(result, position) else ""
                continue
            result += gap.lstrip(" ") if len(result) == 1 and child is not node.children[0] else gap
            result += text[child.lead : child.start] + self.render(child, values[child.start])
            result += text[child.end : child.comma] if child.comma is not None else ""
            result += "," if added or trailing_comma or child is not kept[-1][0] else ""
        tail = text[position : node.end - 1]
        if not added:
            return result + tail + text[node.end - 1]

        nested = any(isinstance(value, dict) and value for _, value in added)
        on_lines = "\n" in text[node.start : node.end] or (not node.children and (nested or text[node.start] == "{"))
        if on_lines:
            own_line = node.children and "\n" in text[node.start : node.children[-1].lead]
            margin = self._margin(node.children[-1].lead) if own_line else outer + self._step
            items = ",".join(self._newline + margin + lead + self._fresh(value, margin) for lead, value in added)
            closing = tail[len(tail.rstrip()) :]
            closing = closing if "\n" in closing else self._newline + outer
        else:
            items = (" " if kept else "") + ", ".join(lead + _dump(value, None) for lead, value in added)
            closing = tail[len(tail.rstrip()) :]
        return result + tail.rstrip() + items + ("," if trailing_comma else "") + closing + text[node.end - 1]

    def _in_line_comment(self, written: str, position: int) -> bool:
        """Whether what follows `position` would land inside a `//` comment at the end of `written`."""
        return "//" in written.rpartition("\n")[2] and not self._text.startswith(("\n", "\r\n"), position)

    def _margin(self, position: int) -> str:
        line = self._text[self._text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _fresh(self, value: Any, margin: str) -> str:
        flat = isinstance(value, list) and not any(isinstance(item, dict | list) for item in value)
        return _dump(value, None if flat else self._step).replace("\n", self._newline + margin)

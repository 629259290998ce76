"""What a condition reads, from the engine's own syntax tree. That is a `CheckedExpr` of cel-spec's checked.proto."""

from collections.abc import Iterator

from attrs import Factory, define

KeyPath = tuple[str, ...]
_Message = dict[int, list[bytes]]

_CONSTANT, _IDENTIFIER, _SELECT, _CALL, _LIST, _STRUCT, _LOOP = range(3, 10)
_KINDS_OF_CONSTANTS = {2: "boolean", 3: "number", 4: "number", 5: "number", 6: "string"}
_LOOK_UPS = ("_[_]", "_[?_]", "_?._")


@define
class Reads:
    variables: set[str] = Factory(set)
    arguments: set[str] = Factory(set)
    """Those that it names."""
    has_all_arguments: bool = False
    """Whether it also takes `args` as a whole."""
    compared: dict[KeyPath, set[str]] = Factory(dict)
    """For an argument, or a field in one, the JSON types of the constants that it is compared with."""
    marks: set[str] = Factory(set)
    patterns: list[str | None] = Factory(list)
    """What it gives to `matches`. None for what is no constant."""
    functions: set[str] = Factory(set)
    has_loop: bool = False


def reads_of(serialized: bytes) -> Reads:
    reads = Reads()
    _walk(_child(_child(_decoded(serialized), 2), 4), reads)
    if "type" in reads.functions:  # its author tells types apart
        reads.compared.clear()
    return reads


def _walk(node: _Message, reads: Reads) -> None:
    if (path := _path_of(node)) is not None:
        reads.variables.add("args")
        reads.arguments.update(path[:1])
        reads.has_all_arguments |= not path
    elif _IDENTIFIER in node:
        reads.variables.add(_text(_child(node, _IDENTIFIER), 1))
    else:
        reads.has_loop |= _LOOP in node
        if not (_CALL in node and _note_call(_child(node, _CALL), reads)):
            for each in _operands(node):
                _walk(each, reads)


def _note_call(call: _Message, reads: Reads) -> bool:
    """True if that has told all of it."""
    reads.functions.add(function := _text(call, 2))
    operands = _children(call, 1, 3)
    if function == "matches":
        reads.patterns.append(_string_of(operands[-1]))
    elif function in ("_==_", "_!=_"):
        _note_comparison(operands[0], operands[1:], reads)
        _note_comparison(operands[1], operands[:1], reads)
    elif function == "@in":
        _note_comparison(operands[0], _children(_child(operands[1], _LIST), 1), reads)
        if (text := _string_of(operands[0])) is not None:
            if _text(_child(operands[1], _IDENTIFIER), 1) == "session.marks":
                reads.marks.add(text)
            elif _path_of(operands[1]) == ():
                reads.variables.add("args")
                reads.arguments.add(text)
                return True
    return False


def _note_comparison(node: _Message, others: list[_Message], reads: Reads) -> None:
    if _text(call := _child(node, _CALL), 2) == "orValue":
        node = _child(call, 1)
    kinds = {_KINDS_OF_CONSTANTS[key] for each in others for key in _child(each, _CONSTANT).keys() - {1, 7, 8, 9}}
    kinds |= {"null" for each in others if 1 in _child(each, _CONSTANT)}
    kinds |= {"array" if _LIST in each else "object" for each in others if _LIST in each or _STRUCT in each}
    if kinds and (path := _path_of(node)):
        reads.compared.setdefault(path, set()).update(kinds)


def _path_of(node: _Message) -> KeyPath | None:
    """For `args.a["b"]`, the keys a and b."""
    if _IDENTIFIER in node:
        return () if _text(_child(node, _IDENTIFIER), 1) == "args" else None
    key: str | None = None
    if _SELECT in node:
        operand, key = _child(_child(node, _SELECT), 1), _text(_child(node, _SELECT), 2)
    elif _text(_child(node, _CALL), 2) in _LOOK_UPS:
        operand, index = _children(_child(node, _CALL), 3)
        key = _string_of(index)
    return None if key is None or (above := _path_of(operand)) is None else (*above, key)


def _operands(node: _Message) -> Iterator[_Message]:
    yield from _children(_child(node, _SELECT), 1)
    yield from _children(_child(node, _CALL), 1, 3)
    yield from _children(_child(node, _LIST), 1)
    yield from _children(_child(node, _LOOP), 2, 4, 5, 6, 7)
    for entry in _children(_child(node, _STRUCT), 2):
        yield from _children(entry, 3, 4)


def _string_of(node: _Message) -> str | None:
    return _text(constant, 6) if 6 in (constant := _child(node, _CONSTANT)) else None


def _text(message: _Message, number: int) -> str:
    return message.get(number, [b""])[0].decode()


def _child(message: _Message, number: int) -> _Message:
    return _decoded(message.get(number, [b""])[0])


def _children(message: _Message, *numbers: int) -> list[_Message]:
    return [_decoded(each) for number in numbers for each in message.get(number, ())]


def _decoded(data: bytes) -> _Message:
    """A protobuf message's fields by number. No package has this one's classes, and only texts and messages matter."""
    fields: _Message = {}
    at = 0

    def varint() -> int:
        nonlocal at
        start = at
        while data[at] & 0x80:
            at += 1
        at += 1
        return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data[start:at]))

    while at < len(data):
        number, wire_type = divmod(varint(), 8)
        size = {1: 8, 5: 4}.get(wire_type) or varint() * (wire_type == 2)
        fields.setdefault(number, []).append(data[at : at + size])
        at += size
    return fields

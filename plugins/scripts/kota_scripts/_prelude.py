"""`call` and `call_raw`, as the interpreter has them before a script runs.

The interpreter would start a host's function when it is called, and copy its arguments to the gateway at once. These
start when they are awaited, and wait for their turn inside the interpreter, where arguments count as its memory.
"""

AT_A_TIME = 16
PRELUDE_FILE = "<python-input-0>"
UNAWAITED = "[name for name, count in _kota_unawaited.items() if count][:20]"

PRELUDE = f"""
import json as _kota_json

_kota_unawaited, _kota_line, _kota_count = {{}}, [], [0]
_kota_len, _kota_is, _kota_str = len, isinstance, str  # a script may take these names

def _kota_prepare(is_raw, positional, arguments):
    name = positional[0][:200] if positional and _kota_is(positional[0], _kota_str) else "?"
    _kota_unawaited[name] = _kota_unawaited.get(name, 0) + 1
    return _kota_run(name, is_raw, positional, arguments)

async def _kota_run(name, is_raw, positional, arguments):
    _kota_unawaited[name] -= 1
    _kota_count[0] += 1
    number = _kota_count[0]
    _kota_line.append(number)
    try:
        if _kota_len(_kota_line) > {AT_A_TIME}:
            await _kota_wait(number)
        value, is_unparsed = await _kota_call(is_raw, positional, arguments)
    finally:
        place = _kota_line.index(number)
        _kota_line.pop(place)
        if place < {AT_A_TIME} <= _kota_len(_kota_line):
            _kota_wake(_kota_line[{AT_A_TIME - 1}])
    try:
        return _kota_json.loads(value) if is_unparsed else value
    except ValueError:
        return value

def call(*positional, **arguments):
    return _kota_prepare(False, positional, arguments)

def call_raw(*positional, **arguments):
    return _kota_prepare(True, positional, arguments)
"""

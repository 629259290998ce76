"""JSON that cannot be changed in place. A copy of it is plain again."""

from typing import Any, NoReturn

FROZEN = 'A call is frozen once it is being decided on. Set call.params in an interceptor with phase="prepare".'


def _refuse(*_: object, **__: object) -> NoReturn:
    raise TypeError(FROZEN)


class FrozenDict(dict[str, Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class _FrozenList(list[Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def copied(value: Any, *, frozen: bool) -> Any:
    """A deep copy of a JSON value's objects and lists."""
    if isinstance(value, dict):
        items = {
            key: copied(each, frozen=frozen) if isinstance(each, _NESTING) else each for key, each in value.items()
        }
        return FrozenDict(items) if frozen else items
    if isinstance(value, list):
        members = [copied(each, frozen=frozen) if isinstance(each, _NESTING) else each for each in value]
        return _FrozenList(members) if frozen else members
    return value


_NESTING = (dict, list)

"""Characters that a model reads and a person does not see."""

import json
import re
import unicodedata

# Controls, and what Unicode says is not drawn by default.
_INVISIBLE = re.compile(
    r"[\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    r"\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
    r"\x00-\x08\x0b\x0c\x0e-\x1f]+"
)
# Emoji and some scripts are spelled with these.
_JOINERS = ("\u200c", "\u200d", "\ufe0e", "\ufe0f", "\ufe0f\u200d")
_TAGS = range(0xE0020, 0xE007F)
_MOST_NAMED, _LONGEST_QUOTE = 6, 500


def invisible_in(value: object) -> str:
    """Names the invisible characters in JSON data, and spells out text in tag characters. Empty if there are none."""
    found = "".join(
        run[0]
        for text in _texts(value)
        for run in _INVISIBLE.finditer(text)
        if run[0] not in _JOINERS or text[max(run.start() - 1, 0) : run.start()].isascii()
    )
    others = list(dict.fromkeys(each for each in found if ord(each) not in _TAGS))
    parts = [f"U+{ord(each):04X} {unicodedata.name(each, '')}".strip() for each in others[:_MOST_NAMED]]
    parts += [f"{len(others) - _MOST_NAMED} more"] * (len(others) > _MOST_NAMED)
    if spelled := "".join(chr(ord(each) - 0xE0000) for each in found if ord(each) in _TAGS):
        parts.append(f"the hidden text {json.dumps(spelled[:_LONGEST_QUOTE])}")
    return ", ".join(parts)


def _texts(value: object) -> list[str]:
    texts, rest = [], [value]
    while rest:
        if isinstance(item := rest.pop(), str):
            texts.append(item)
        elif isinstance(item, dict | list):
            rest += reversed([*item, *item.values()] if isinstance(item, dict) else item)
    return texts


def made_visible(value: object) -> str:
    """As JSON, in which characters that hide or reorder text, or that a terminal acts on, are escapes."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() and not invisible_in(text) else json.dumps(value)

"""Splitting names such as `getPullRequest` into words."""

import re


def split_camel_case(text: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text)


def as_words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", split_camel_case(name)).strip()

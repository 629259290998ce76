"""The keys of `filter-config.json` that the relevance filters read."""

from kota_core import JSON, ConfigError


def lists_by_task_type(config: JSON, key: str, example: str) -> dict[str, list[str]]:
    table = config.get(key)
    if not isinstance(table, dict | None):
        raise ConfigError(f'{key}: expected a list for each task type, like {{"containers": {example}}}.')
    for task_type, items in (table or {}).items():
        if not isinstance(items, list) or not all(isinstance(item, str) and item.strip() for item in items):
            raise ConfigError(f"{key}.{task_type}: expected a list of strings, none of them empty, like {example}.")
    return {task_type: [item.strip() for item in items] for task_type, items in (table or {}).items()}


def limit(config: JSON, key: str) -> int | None:
    value = config.get(key)
    if type(value) is float and value.is_integer():
        value = int(value)
    if value is not None and (type(value) is not int or value < 1):
        raise ConfigError(f"{key}: expected a whole number of 1 or more, without quotes. Remove the key for no limit.")
    return value

import json

import jsonschema
import pytest
from support.reference import DOCS, generate, own_plugins

from kota_toolkit import Context

ADVICE = "run `uv run --all-packages python tests/support/reference.py`"
PAGES = [f"reference/{name}.md" for name in ("tools", "commands", "hooks", "api", "plugins-api")]
SCHEMAS = [f"schemas/{name}.schema.json" for name in ("workbench-config", "filter-config", "context", "kota")]


@pytest.fixture(scope="module")
def current():
    return generate()


@pytest.mark.parametrize("name", PAGES + SCHEMAS)
def test_a_published_file_agrees_with_the_code(name, current):
    assert (DOCS / name).read_text("utf-8") == current[name], ADVICE


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("workbench-config", {"mcpServers": {"a": {"command": "x"}}}, {"mcpServers": {"a": {"args": "x"}}}),
        ("filter-config", {"blocklist": ["a*"], "max_tools": 5}, {"blocklist": "a"}),
        ("context", {"disabled_bundles": ["kwc"]}, {"presets": {"work": {"active_contexts": 1}}}),
        ("kota", {"toolbox": {"name_limit": 40}}, {"toolbox": {"name_limt": 40}}),
    ],
)
def test_a_schema_tells_a_good_file_from_a_bad_one(name, good, bad):
    schema = json.loads((DOCS / f"schemas/{name}.schema.json").read_text())
    jsonschema.validate(good, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(bad, schema)


def test_the_hand_written_schemas_have_the_keys_that_the_code_uses(kota, kota_home, current):
    running = kota(*own_plugins())
    filters, context = (json.loads(current[name])["properties"].keys() for name in SCHEMAS[1:3])
    enforced = {"filters", *(key for each in running.gateway.collect("kota_filters") for key in each.enforces)}
    assert filters == enforced
    running.call("toolkit_switch", names=["toolkit_list_bundles"], on=False)
    running.run(Context(running.gateway).switch(lambda lists: lists["disabled_servers"].append("old")))
    running.run(Context(running.gateway).save_preset("work"))
    assert json.loads((kota_home / "context.json").read_text()).keys() == context

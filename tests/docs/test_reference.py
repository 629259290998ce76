import json
import re

import jsonschema
import pytest
from reference import DOCS, generate, own_plugins

# False: all that a file lists must be in the code. True: it must also be just what tests/reference.py writes today.
COMPLETE = False

ADVICE = "run `uv run --all-packages python tests/reference.py`"
PAGES = [f"reference/{name}.md" for name in ("tools", "commands", "hooks")]
SCHEMAS = [f"schemas/{name}.schema.json" for name in ("workbench-config", "filter-config", "context", "kota")]


@pytest.fixture(scope="module")
def current():
    return generate()


def listed(page):
    """Each name in a page's tables, under its heading, and each argument of a tool."""
    heading, facts = "", set()
    for line in page.splitlines():
        if line.startswith("## "):
            facts.add((heading := line,))
        elif row := re.match(r"\| `(.+?)` \|([^|]*)", line):
            facts |= {(heading, row[1], argument) for argument in ["", *re.findall(r"`(\w+)`", row[2])]}
    return facts


def keys(schema, path=()):
    """Each key of a schema, with its type."""
    if not isinstance(schema, dict):
        return set()
    own = {(path, str(schema["type"]))} if "type" in schema else set()
    return own.union(*(keys(inner, (*path, name)) for name, inner in schema.items()))


@pytest.mark.parametrize("name", PAGES + SCHEMAS)
def test_a_published_file_agrees_with_the_code(name, current):
    published = (DOCS / name).read_text("utf-8")
    facts = listed if name in PAGES else lambda text: keys(json.loads(text))
    assert len(facts(published)) > 3 and facts(published) - facts(current[name]) == set(), ADVICE
    assert not COMPLETE or published == current[name], ADVICE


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
    assert filters == enforced if COMPLETE else filters <= enforced
    running.run(running.gateway.bundles.save_preset("work"))
    assert json.loads((kota_home / "context.json").read_text()).keys() == context

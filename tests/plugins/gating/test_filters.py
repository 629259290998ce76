import pytest
from plugins.search.catalogs import DOCKER, Catalog, docker_tools, tool, write_filters
from support.processes import HttpClient, eventually

from kota_core import ConfigError, FilterContext, ProtocolError, estimate_tokens

CONFIG = {
    "task_type_allowlists": {
        "container-ops": ["get-logs", "*-container*"],
        "storage": ["list-volumes"],
        "compose": ["deploy-compose"],
    },
    "intent_keywords": {"container-ops": ["container", "log"], "storage": ["volume"], "compose": ["docker compose"]},
}
CONTAINER_OPS = ["get-logs", "list-containers", "remove-container"]


@pytest.fixture
def start(kota, kota_home):
    def start(*more, **config):
        write_filters(kota_home, **config)
        return kota("gating", plugins={"test": Catalog(*docker_tools(), *more)})

    return start


def select(gateway, **request):
    selection = gateway.run(gateway.gateway.gate.get_available_tools(FilterContext(**request)))
    return list(selection.tools), selection.metadata


@pytest.mark.parametrize(
    ("keyword", "query", "matches"),
    [
        ("log", "show the LOGS.", True),
        ("logs", "the last log", True),
        ("log", "browse the catalog", False),
        ("log", "login", False),
        ("container", "it contains", False),
        ("registry", "all registries", True),
        ("processes", "one process", True),
        ("index", "the indices", True),
        ("news", "a new thing", False),
        ("new", "the news", False),
        ("dns", "the dn of a user", False),
        ("pull request", "open Pull\n requests", True),
        ("pull request", "pull the request", False),
        ("docker compose", "docker-compose up", True),
        ("c++", "build the C++ code", True),
        ("c++", "vitamin c", False),
        ("größe", "die GRÖSSE", True),
        ("容器", "查看容器日志", True),
        ("docker", "查看docker日志", True),
    ],
)
def test_keywords_match_whole_words_and_phrases(start, keyword, query, matches):
    gateway = start(task_type_allowlists={"it": ["get-logs"]}, intent_keywords={"it": [keyword]})
    assert select(gateway, query=query)[1]["detected_task_types"] == (["it"] if matches else [])


def test_with_no_request_and_no_limit_everything_is_listed(start):
    names, metadata = select(start(**CONFIG))
    assert (names, metadata["classification_method"], metadata["filters_applied"]) == (list(DOCKER), "none", [])


def test_a_task_type_lists_its_allowlist_in_that_order(start):
    names, metadata = select(start(**CONFIG), task_type="container-ops")
    assert names == CONTAINER_OPS
    assert (metadata["classification_method"], metadata["filters_applied"]) == ("explicit", ["TaskTypeFilter"])


def test_an_allowlist_matches_the_upstreams_own_name(start):
    gateway = start(tool("dev__git__log", original_name="log"), task_type_allowlists={"git": ["log"]})
    assert list(gateway.tools(task_type="git")) == ["dev__git__log"]


@pytest.mark.parametrize("request_", [{"query": "volumes of docker compose"}, {"task_type": "storage, compose"}])
def test_several_task_types_unite(start, request_):
    names, metadata = select(start(**CONFIG), **request_)
    assert (names, metadata["detected_task_types"]) == (["list-volumes", "deploy-compose"], ["storage", "compose"])


@pytest.mark.parametrize(("query", "expected"), [("my volumes", ["list-volumes"]), ("a bridge", ["create-network"])])
def test_the_query_wins_over_the_task_type(start, query, expected):
    assert list(start(**CONFIG).tools(query=query, task_type="compose")) == expected


def test_a_query_with_no_keyword_is_ranked_and_keeps_the_way_to_the_rest(start):
    gateway = start(tool("open", essential=True), ranked_tools=2)
    names, metadata = select(gateway, query="delete a container")
    assert (names[0], names[-1], len(names)) == ("remove-container", "open", 3)
    assert (metadata["classification_method"], metadata["filters_applied"]) == ("none", ["IntentClassifier"])


def test_an_unknown_task_type_lists_the_known_ones(start):
    with pytest.raises(ProtocolError, match=r"nope\. Known task types: container-ops, storage, compose"):
        start(**CONFIG).tools(task_type="nope")


def test_a_hidden_tool_stays_callable(start):
    client = HttpClient(start(**CONFIG).serve() + "/mcp?task_type=storage").greet()
    assert list(client.tools()) == ["list-volumes"]
    assert client.value("get-logs")["tool"] == "get-logs"


def test_max_tools_keeps_the_most_relevant_and_the_essential(start):
    gateway = start(tool("open", essential=True), max_tools=2, **CONFIG)
    assert list(gateway.tools()) == ["list-containers", "open"]
    assert list(gateway.tools(query="bridge network")) == ["create-network", "open"]
    assert next(iter(gateway.tools(query="delete the container"))) == "remove-container"
    assert list(gateway.tools(task_type="container-ops")) == CONTAINER_OPS[:2]


@pytest.mark.parametrize("request_", [{}, {"task_type": "storage"}, {"query": "zebra"}, {"query": "logs"}])
def test_nothing_takes_the_search_view_its_tools(start, request_):
    listed = start(max_tools=1, max_tokens=1, **CONFIG).tools(view="search", **request_)
    assert set(listed) == {"kota_search", "kota_call", "kota_call_readonly"}


def test_the_token_budget_holds(start):
    listed = start(max_tokens=110).tools()
    assert 0 < len(listed) < len(DOCKER)
    assert 70 < sum(map(estimate_tokens, listed.values())) <= 110


def test_a_filter_can_be_switched_off(start):
    assert list(start(max_tools=1, filters={"ResourceFilter": False}).tools()) == list(DOCKER)


def test_an_edit_applies_live_and_a_broken_one_keeps_the_last_good_state(start, kota_home):
    gateway = start(**CONFIG)
    client = HttpClient(gateway.serve() + "/mcp").greet().listen()
    write_filters(kota_home, max_tools=2)
    eventually(lambda: client.notifications("notifications/tools/list_changed"))
    assert len(client.tools()) == 2
    write_filters(kota_home, max_tools=4, max_tokens="many")
    assert len(client.tools()) == 2


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ({"max_tools": "5"}, "max_tools"),
        ({"max_tools": 0}, "max_tools"),
        ({"max_tokens": True}, "max_tokens"),
        ({"task_type_allowlists": ["a"]}, "task_type_allowlists"),
        ({"task_type_allowlists": {"a": "get-logs"}}, "task_type_allowlists.a"),
        ({"intent_keywords": {"a": [""]}}, "intent_keywords.a"),
    ],
)
def test_a_wrong_value_stops_the_start_and_names_its_key(start, config, key):
    with pytest.raises(ConfigError, match=f"filter-config.json: {key}: expected"):
        start(**config)

import functools
import json
import time

import graphql
import pytest
from support.fake_services.gateways import events, start, webhook_client
from support.fake_services.node import node_package
from support.fake_services.server import KeyedService, page, route
from support.fake_services.troubles import KeyTroubles

pytestmark = pytest.mark.slow

TOOL = "github_activity_summary"
SAML = "Resource protected by organization SAML enforcement."


@functools.cache
def schema():
    introspection = json.loads((node_package("@octokit/graphql-schema", "16") / "schema.json").read_text())
    return graphql.build_client_schema(introspection.get("data", introspection), assume_valid=True)


def by_repository(**counts):
    return [
        {"repository": {"nameWithOwner": f"acme/{name}"}, "contributions": {"totalCount": n}}
        for name, n in counts.items()
    ]


class GitHub(KeyedService):
    """Runs each query on GitHub's own schema, which checks both the query and the data."""

    key, key_setting, base_path = "github", "token", "/graphql"

    def __init__(self):
        super().__init__()
        schema()
        self.searches, self.pulls, self.repositories = [], 130, 2
        self.protected = set()

    @route("POST", "")
    def query(self, request):
        root = {"viewer": {"login": "me"}, "user": self.user, "search": self.search}
        result = graphql.graphql_sync(schema(), request.json["query"], root, variable_values=request.json["variables"])
        assert result.data is not None, result.errors
        return result.formatted

    def user(self, info, login):
        if login == "nobody":
            raise LookupError("Could not resolve to a User with the login of 'nobody'.")
        collection = {
            "totalCommitContributions": 12,
            "totalRepositoriesWithContributedCommits": self.repositories,
            "totalPullRequestReviewContributions": 0,
            "totalRepositoriesWithContributedPullRequestReviews": 0,
            "restrictedContributionsCount": 0,
            "commitContributionsByRepository": by_repository(app=9, site=3),
            "pullRequestReviewContributionsByRepository": [],
        }
        return {"contributionsCollection": collection}

    def search(self, info, type, query, first, after=None):
        assert 1 <= first <= 100
        self.searches.append(query)
        # The strictest that GitHub is with any token, in either dialect.
        assert ("is:pr" in query) != ("is:issue" in query) and query.count("repo:") <= 1
        shared = {"title": "Fix", "url": "https://github.com/acme/app", "createdAt": "2031-03-12T08:00:00Z"}
        shared["repository"] = {"nameWithOwner": "acme/app"}
        pull = {"__typename": "PullRequest", "state": "MERGED", "additions": 5, "deletions": 0, **shared}
        found = [pull | {"number": n} for n in range(self.pulls)] if "is:pr author" in query else []
        found += [{"__typename": "Issue", "state": "OPEN", "number": 900, **shared}] * ("is:issue mentions" in query)
        found += [pull | {"number": 901, "createdAt": "2031-03-12T09:00:00Z"}] * ("is:pr mentions" in query)
        found = [PermissionError(SAML) if each["number"] in self.protected else each for each in found]
        nodes, cursor = page(found, after, first)
        return {
            "issueCount": len(found),
            "nodes": nodes,
            "pageInfo": {"hasNextPage": bool(cursor), "endCursor": cursor},
        }


@pytest.fixture
def service():
    with GitHub() as service:
        yield service


@pytest.fixture
def client(kota, service):
    return start(kota, service)


class TestTroubles(KeyTroubles):
    tool = TOOL


def test_numbers_for_whole_days_of_the_users_zone(client, service):
    assert client.value(TOOL, start="2031-03-10", end="2031-03-12") == {
        "username": "me",
        "start": "2031-03-10T00:00:00+01:00",
        "end": "2031-03-12T23:59:59+01:00",
        "commits": {"count": 12, "by_repo": {"acme/app": 9, "acme/site": 3}},
        "reviews": {"count": 0},
        "pull_requests_opened": {"count": 130},
        "pull_requests_merged": {"count": 130},
        "issues_opened": {"count": 0},
        "mentions": {"count": 2},
    }
    assert all("2031-03-10T00:00:00+01:00..2031-03-12T23:59:59+01:00" in query for query in service.searches)


def test_items_span_pages_and_say_when_there_are_more(client):
    summary = client.value(TOOL, detail="full", max_items=120)
    pulls = summary["pull_requests_opened"]
    assert [item["ref"] for item in pulls["items"]] == [f"acme/app#{n}" for n in range(120)] and pulls["more"]
    assert (pulls["items"][0]["state"], pulls["items"][0]["deletions"]) == ("merged", 0)
    mentions = client.value(TOOL, detail="titles")["mentions"]
    assert [(each["ref"], each["state"]) for each in mentions["items"]] == [
        ("acme/app#901", "merged"),
        ("acme/app#900", "open"),
    ]


def test_repos_narrow_every_figure(client, service):
    assert client.value(TOOL, repos=["Acme/Site"])["commits"] == {"count": 3, "by_repo": {"acme/site": 3}}
    assert all("repo:Acme/Site" in query for query in service.searches)
    service.repositories = 150
    assert "partial" in client.value(TOOL, repos=["acme/old"])["commits"]


def test_arguments_cannot_add_to_a_search(client, service):
    assert "username" in client.error(TOOL, username="me is:private")
    assert "repos" in client.error(TOOL, repos=["a/b OR org:c"])
    assert "at most a year" in client.error(TOOL, start="2020-01-01", end="2022-01-01")
    assert not service.requests


def test_errors_that_come_as_200_are_errors(client, service):
    assert "Could not resolve to a User" in client.error(TOOL, username="nobody")
    spent = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": int(time.time()) + 590}
    service.faults = [(200, {"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]}, spent)]
    assert "Try again in 5" in client.error(TOOL)


def test_webhooks_are_verified_by_the_example_in_githubs_documentation(kota, service):
    client = webhook_client(kota, service, "It's a Secret to Everybody")
    headers = {"X-GitHub-Event": "push", "X-GitHub-Delivery": "1"}
    headers["X-Hub-Signature-256"] = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    bodies = ["Hello, World?", "Hello, World!", "Hello, World!"]
    assert [client.post("/webhooks/github", body, headers)[0] for body in bodies] == [401, 200, 200]
    assert events(client) == [("github", "push")]


def test_several_repositories_are_added_up(client):
    mentions = client.value(TOOL, repos=["acme/app", "acme/site", "ACME/app"], detail="titles", max_items=3)["mentions"]
    assert (mentions["count"], len(mentions["items"]), mentions["more"]) == (4, 3, True)


def test_items_behind_saml_are_missed_and_the_others_kept(client, service):
    service.pulls, service.protected = 3, {1}
    summary = client.value(TOOL, detail="titles")
    pulls = summary["pull_requests_opened"]
    assert [each["ref"] for each in pulls["items"]] == ["acme/app#0", "acme/app#2"] and "SAML" in pulls["partial"]
    assert "partial" not in summary["mentions"]


def test_a_part_that_fails_is_named_beside_the_others(client, service):
    def fault_for(request):
        if "from" in (variables := request.json["variables"]):
            return 200, {"data": {"user": None}, "errors": [{"type": "FORBIDDEN", "message": SAML}]}
        return ("merged:" in variables["query"] or "is:pr mentions" in variables["query"]) and (502, b"")

    service.fault_for = fault_for
    summary = client.value(TOOL, username="me")
    assert "SAML" in summary["commits"]["unavailable"] and "502" in summary["pull_requests_merged"]["unavailable"]
    assert summary["pull_requests_opened"] == {"count": 130}
    assert summary["mentions"]["count"] == 1 and "502" in summary["mentions"]["partial"]

"""The tool."""

import datetime as dt
import re
import time
from typing import Annotated, Literal

from kota_core import JSON, ToolError
from kota_dates import Clock
from kota_outbound import Api, Reply, in_parallel, read_pages, read_period

from ._queries import CONTRIBUTIONS, SEARCH, VIEWER

_SEARCHES = {
    "pull_requests_opened": "is:pr author:{login} created:{period}",
    "pull_requests_merged": "is:pr author:{login} merged:{period}",
    "issues_opened": "is:issue author:{login} created:{period}",
    "mentions": "mentions:{login} updated:{period}",
}
_CONTRIBUTIONS = {"commits": "Commit", "reviews": "PullRequestReview"}


def judge(reply: Reply) -> None:
    """A rate limit comes as 200 or 403, and may give its end in a header of GitHub's own."""
    errors = reply.body.get("errors") or ()
    kinds = {error.get("type") for error in errors if isinstance(error, dict)}
    if kinds & {"RATE_LIMITED", "RATE_LIMIT"} or (reply.status in (403, 429) and "rate limit" in reply.message):
        reply.status = 429
        if reply.retry_after is None:
            is_spent = reply.headers.get("x-ratelimit-remaining") == "0"
            reset = reply.headers.get("x-ratelimit-reset", "")
            reply.retry_after = max(int(reset) - time.time(), 1) if is_spent and reset.isdigit() else 60


class Activity:
    def __init__(self, api: Api, clock: Clock) -> None:
        self._api = api
        self._clock = clock

    def activity_summary(
        self,
        start: Annotated[str | None, "Default: the last 7 days"] = None,
        end: str | None = None,
        username: Annotated[str | None, "Default: the user"] = None,
        repos: Annotated[list[str] | None, "Only these, each as owner/name", {"maxItems": 20}] = None,
        detail: Literal["numbers", "titles", "full"] = "numbers",
        max_items: Annotated[int, {"minimum": 1, "maximum": 300}] = 20,
    ) -> JSON:
        """Summarize someone's GitHub commits, pull requests, reviews, issues and mentions in a period."""
        since, until = read_period(self._clock, start, end)
        if until - since > dt.timedelta(days=366):
            raise ToolError("start: GitHub reports at most a year at a time. Ask for a shorter period.")
        repos = [_checked(repo, r"[\w-]+/[\w.-]+", "repos", "owner/name") for repo in repos or ()]
        login = username.removeprefix("@") if username else self._api.graphql(VIEWER)["viewer"]["login"]
        login = _checked(login, r"[\w-]+", "username", "a login")
        # GitHub's ranges include their end.
        first, last = self._clock.write(since), self._clock.write(until - dt.timedelta(seconds=1))
        collection = self._api.graphql(CONTRIBUTIONS, login=login, **{"from": first, "to": last})["user"]
        summary = {"username": login, "start": first, "end": last}
        summary |= _contributions(collection["contributionsCollection"], repos)
        scope = "".join(f" repo:{repo}" for repo in repos)
        queries = [search.format(login=login, period=f"{first}..{last}") + scope for search in _SEARCHES.values()]
        found = in_parallel(lambda query: self._search(query, detail, max_items), queries)
        return summary | dict(zip(_SEARCHES, found, strict=True))

    def _search(self, query: str, detail: str, limit: int) -> JSON:
        result: JSON = {}

        def fetch(after: str | None, wanted: int) -> tuple[list[JSON], str | None]:
            page = self._api.graphql(SEARCH, query=f"{query} sort:created-desc", first=min(wanted, 100), after=after)
            result["count"], info = page["search"]["issueCount"], page["search"]["pageInfo"]
            return list(filter(None, page["search"]["nodes"])), info["endCursor"] if info["hasNextPage"] else None

        if detail == "numbers":
            fetch(None, 1)
            return result
        nodes, cursor = read_pages(fetch, limit)
        items = [self._show(node, detail) for node in nodes]
        return self._clock.show(result | {"items": items or None, "more": bool(cursor) or None})

    def _show(self, node: JSON, detail: str) -> JSON:
        shown = {
            "ref": f"{node['repository']['nameWithOwner']}#{node['number']}",
            "title": node["title"],
            "state": (node.get("pullState") or node["issueState"]).lower(),
        }
        if detail == "full":
            shown["created"] = dt.datetime.fromisoformat(node["createdAt"])
            shown |= {name: node.get(name) for name in ("url", "additions", "deletions")}
        return self._clock.show(shown)


def _checked(text: str, pattern: str, argument: str, form: str) -> str:
    """Anything else could add qualifiers to a search."""
    if not re.fullmatch(pattern, text.strip(), re.ASCII):
        raise ToolError(f"{argument}: {text[:80]!r} is not {form}. Give only that.")
    return text.strip()


def _contributions(collection: JSON, repos: list[str]) -> JSON:
    wanted, summary = {repo.lower() for repo in repos}, dict[str, object]()
    for name, kind in _CONTRIBUTIONS.items():
        every = {each["repository"]["nameWithOwner"]: each["contributions"]["totalCount"] for each in collection[name]}
        by_repo = {repo: count for repo, count in every.items() if not wanted or repo.lower() in wanted}
        count = sum(by_repo.values()) if wanted else collection[f"total{kind}Contributions"]
        counts = {"count": count} | ({"by_repo": by_repo} if by_repo else {})
        if collection[f"totalRepositoriesWithContributed{kind}s"] > len(every):
            counts["partial"] = f"{'count' if wanted else 'by_repo'} covers the top {len(every)} repositories only"
        summary[name] = counts
    if hidden := collection["restrictedContributionsCount"]:
        summary["private_contributions_not_counted"] = hidden
    return summary

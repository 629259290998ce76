"""The tool."""

import datetime as dt
import re
import time
from typing import Annotated, Literal, NamedTuple

from kota_core import JSON, ToolError
from kota_dates import Clock
from kota_outbound import Api, ApiError, Reply, read_available, read_period, try_each

from ._queries import CONTRIBUTIONS, SEARCH, VIEWER

# GitHub refuses some tokens a search for issues and pull requests at once.
_SEARCHES = {
    "pull_requests_opened": ["is:pr author:{login} created:{period}"],
    "pull_requests_merged": ["is:pr author:{login} merged:{period}"],
    "issues_opened": ["is:issue author:{login} created:{period}"],
    "mentions": ["is:issue mentions:{login} updated:{period}", "is:pr mentions:{login} updated:{period}"],
}
_CONTRIBUTIONS = {"commits": "Commit", "reviews": "PullRequestReview"}


class _Found(NamedTuple):
    total: int
    nodes: list[JSON]
    has_more: bool
    notes: list[str]


def judge(reply: Reply) -> None:
    """A rate limit comes as 200 or 403, and may give its end in a header of GitHub's own."""
    if _error_kinds(reply) & {"RATE_LIMITED", "RATE_LIMIT"} or (
        reply.status in (403, 429) and "rate limit" in reply.message
    ):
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
        summary = {"username": login, "start": first, "end": last} | self._contributions(login, first, last, repos)
        # A search for each repository: GitHub's two search dialects differ on whether several mean "any" or "all".
        scopes = list({repo.lower(): f" repo:{repo}" for repo in repos}.values()) or [""]
        queries = [
            (part, search.format(login=login, period=f"{first}..{last}") + scope)
            for part, searches in _SEARCHES.items()
            for search in searches
            for scope in scopes
        ]
        limit = 1 if detail == "numbers" else max_items
        outcomes = try_each(lambda query: self._search(query[1], limit), queries)
        for part in _SEARCHES:
            own = [outcome for (name, _), outcome in zip(queries, outcomes, strict=True) if name == part]
            summary[part] = self._merged(own, detail, limit)
        return summary

    def _contributions(self, login: str, first: str, last: str, repos: list[str]) -> JSON:
        try:
            data, note = self._api.graphql_partial(CONTRIBUTIONS, login=login, **{"from": first, "to": last})
        except ApiError as error:
            # One repository behind SAML voids the whole collection, but not the searches.
            if not error.reply or _error_kinds(error.reply) != {"FORBIDDEN"}:
                raise
            return {name: {"unavailable": str(error)} for name in _CONTRIBUTIONS}
        return _counted(data["user"]["contributionsCollection"], repos, note)

    def _search(self, query: str, limit: int) -> _Found:
        total, notes = 0, []

        def fetch(after: str | None, wanted: int) -> tuple[list[JSON | None], str | None]:
            nonlocal total
            variables = {"query": f"{query} sort:created-desc", "first": min(wanted, 100), "after": after}
            data, note = self._api.graphql_partial(SEARCH, **variables)
            total, nodes, info = (data["search"][name] for name in ("issueCount", "nodes", "pageInfo"))
            notes.append(note or (None if all(nodes or ()) else "GitHub withheld some of the items."))
            return nodes or [], info["endCursor"] if info["hasNextPage"] else None

        nodes, cursor, missing = read_available(fetch, limit)
        return _Found(total, list(filter(None, nodes)), bool(cursor), list(filter(None, [*notes, missing])))

    def _merged(self, outcomes: list[_Found | ToolError], detail: str, limit: int) -> JSON:
        if not (found := [each for each in outcomes if isinstance(each, _Found)]):
            return {"unavailable": str(outcomes[0])}
        notes = [f"The count lacks a search that failed. {each}" for each in outcomes if isinstance(each, ToolError)]
        notes += [note for each in found for note in each.notes]
        part: JSON = {"count": sum(each.total for each in found), "partial": " ".join(dict.fromkeys(notes)) or None}
        if detail != "numbers":
            nodes = sorted(
                (node for each in found for node in each.nodes), key=lambda node: node["createdAt"], reverse=True
            )
            part["items"] = [self._show(node, detail) for node in nodes[:limit]] or None
            part["more"] = len(nodes) > limit or any(each.has_more for each in found) or None
        return self._clock.show(part)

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


def _error_kinds(reply: Reply) -> set[object]:
    return {error.get("type") for error in reply.body.get("errors") or () if isinstance(error, dict)}


def _checked(text: str, pattern: str, argument: str, form: str) -> str:
    """Anything else could add qualifiers to a search."""
    if not re.fullmatch(pattern, text.strip(), re.ASCII):
        raise ToolError(f"{argument}: {text[:80]!r} is not {form}. Give only that.")
    return text.strip()


def _counted(collection: JSON, repos: list[str], note: str | None) -> JSON:
    wanted, summary = {repo.lower() for repo in repos}, dict[str, object]()
    for name, kind in _CONTRIBUTIONS.items():
        listed = [each for each in collection[name] or () if each and each["repository"]]
        every = {each["repository"]["nameWithOwner"]: each["contributions"]["totalCount"] for each in listed}
        by_repo = {repo: count for repo, count in every.items() if not wanted or repo.lower() in wanted}
        count = sum(by_repo.values()) if wanted else collection[f"total{kind}Contributions"]
        counts = {"count": count} | ({"by_repo": by_repo} if by_repo else {})
        if note:
            counts["partial"] = note
        elif collection[f"totalRepositoriesWithContributed{kind}s"] > len(every):
            counts["partial"] = f"{'count' if wanted else 'by_repo'} covers the top {len(every)} repositories only"
        summary[name] = counts
    if hidden := collection["restrictedContributionsCount"]:
        summary["private_contributions_not_counted"] = hidden
    return summary

"""The rules of the projects that a session is in. Each set is judged apart from the user's, so it can only add."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from attrs import evolve

from kota_core import JSON, Entry, FilterContext, Gateway, current_connection
from kota_projects import FILE_NAME, Project, Projects, RuleTables
from kota_rules._book import Book, Matched
from kota_rules._reading import WrittenRule, rules_from
from kota_rules._strangers import tamed

_MOST_KEPT = 256
_DOES = {"deny": "denied", "ask": "run only after a yes,", "allow": "marked"}


class ProjectBook(Book):
    def __init__(self, gateway: Gateway, written: RuleTables) -> None:
        read = rules_from if written.is_trusted else tamed
        super().__init__(gateway, list(_closing(read(written.tables, Path(FILE_NAME)))), "allow")
        self.is_trusted = written.is_trusted
        self.given_marks = {mark for rule in self.rules for mark in rule.marks}

    def judge(self, entry: Entry, context: FilterContext, marks: Iterable[str]) -> list[Matched]:
        held = super().judge(entry, context, marks)
        if self.is_trusted:
            return held
        why = f"by a rule that {FILE_NAME} has or has had, which the user can review with `kota trust`"
        return [evolve(each, says=f"{_DOES[each.then]} {why}") for each in held]


def _closing(rules: list[WrittenRule]) -> Iterator[WrittenRule]:
    """A project has nothing to allow: only the user's rules and default could be opened by that."""
    return (
        evolve(each, then=None) if each.then == "allow" else each
        for each in rules
        if each.then != "allow" or each.marks
    )


def faults_in(tables: list[JSON]) -> list[str]:
    return [rule.fault for rule in rules_from(tables, Path(FILE_NAME)) if rule.fault]


class ProjectRules:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._projects = gateway.service(Projects)
        self._kept: dict[Path, tuple[Project, list[ProjectBook]]] = {}

    def books(self, context: FilterContext) -> list[ProjectBook]:
        """Of its session's folder, and of its entry's if that is another."""
        connection, folder = current_connection(), context.session and context.session.folder
        projects = self._projects.above(folder) if folder else self._projects.of(connection)
        if folder and connection and connection.origin.folder != folder:
            projects += tuple(each for each in self._projects.of(connection) if each not in projects)
        return [book for project in projects for book in self._books_of(project)]

    def _books_of(self, project: Project) -> list[ProjectBook]:
        kept = self._kept.get(project.root)
        if kept is None or (kept[0] is not project and kept[0].rules != project.rules):
            if len(self._kept) >= _MOST_KEPT:
                self._kept.clear()
            kept = project, [ProjectBook(self._gateway, each) for each in project.rules]
        self._kept[project.root] = project, kept[1]
        return kept[1]

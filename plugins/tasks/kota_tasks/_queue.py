"""The tools of the work queue.

A claim that has expired stays in its row and reads as pending, so its holder can still finish until another agent
takes the task.
"""

import builtins
import datetime as dt
import os
import unicodedata
from typing import Annotated, Any, Literal, get_args

import kota_core
from kota_core import Call
from kota_dates import Clock
from kota_projects import Projects
from kota_storage import Database, Limit, Offset, Row, Transaction

Status = Literal["pending", "claimed", "in_progress", "completed", "failed"]
Priority = Literal["high", "medium", "low"]
Project = Annotated[str | None, "Default: this session's project"]
NewProject = Annotated[str | None, "Default: this session's project", {"pattern": r"^[\w.-]{1,100}$"}]
Title = Annotated[str, {"minLength": 1, "maxLength": 200}]
OptionalTitle = Annotated[str | None, {"minLength": 1, "maxLength": 200}]
NewAgent = Annotated[str | None, "Any name for yourself, so that no other agent can finish the task", {"minLength": 1}]
Agent = Annotated[str | None, "The name that you gave tasks_claim, if you gave one", {"minLength": 1}]

SECTION_CAP = 10
NOT_FOUND = "Not found:"
CONFLICT = "Conflict:"
_PRIORITIES = get_args(Priority)
_HELD = ("claimed", "in_progress")
_NAMELESS = ""
_NO_PROJECT = "default"


class Queue:
    def __init__(self, database: Database, clock: Clock, projects: Projects, claim_seconds: float) -> None:
        self._projects = projects
        self._database = database
        self._clock = clock
        self._claim_time = dt.timedelta(seconds=claim_seconds)

    def list_projects(self, limit: Limit = 50, offset: Offset = 0) -> Row:
        """See which projects have agent tasks, with counts by status."""
        import sqlalchemy as sa

        with self._database.read() as tx:
            key, project = tx.tables["tasks"].c.project_key, sa.func.min(tx.tables["tasks"].c.project_id)
            counts = [sa.func.count().filter(self._status(tx) == status).label(status) for status in get_args(Status)]
            query = sa.select(project.label("project_id"), *counts).group_by(key).order_by(key)
            return tx.page("projects", query, limit, offset, dict)

    def get(self, task_id: str, project_id: str | None = None) -> Row:
        """Read one agent task, with its result or error."""
        with self._database.read() as tx:
            return self._show(_require(tx, project_id, task_id))

    def create(
        self,
        call: Call,
        title: Title,
        project_id: NewProject = None,
        description: str | None = None,
        priority: Priority = "medium",
        tags: dict[str, str] | None = None,
        worktree: str | None = None,
    ) -> Row:
        """Queue work for an agent; a new project_id starts a project. For the user's own to-dos use reminders."""
        project_id = self._project(call, project_id)
        values = {"project_key": _key(project_id), "title": title, "description": description, "worktree": worktree}
        state = {"id": f"task-{os.urandom(6).hex()}", "status": "pending", "priority": _PRIORITIES.index(priority)}
        with self._database.write() as tx:
            # A project keeps the spelling that it began with.
            earlier = tx.first(tx.tables["tasks"].select().filter_by(project_key=values["project_key"]))
            values["project_id"] = earlier["project_id"] if earlier else project_id
            row = tx.insert(tx.tables["tasks"], values | state | {"tags": tags, "created_at": self._clock.now()})
        return self._show(row)

    def update(
        self,
        task_id: str,
        project_id: str | None = None,
        title: OptionalTitle = None,
        description: str | None = None,
        priority: Priority | None = None,
        tags: dict[str, str] | None = None,
        worktree: str | None = None,
    ) -> Row:
        """Edit an agent task. Its status changes only by claim, start, complete and fail."""
        rank = _PRIORITIES.index(priority) if priority else None
        changes = {"title": title, "description": description, "priority": rank, "tags": tags, "worktree": worktree}
        with self._database.write() as tx:
            return self._change(tx, _require(tx, project_id, task_id), changes)

    def delete(self, task_id: str, project_id: str | None = None) -> Row:
        """Erase an agent task that is no longer wanted, with its result."""
        with self._database.write() as tx:
            task = _require(tx, project_id, task_id)
            return {"deleted": self._show(tx.delete(tx.tables["tasks"], task["id"]))}

    def claim(
        self,
        call: Call,
        project_id: Project = None,
        adw_id: NewAgent = None,
        task_id: str | None = None,
        worktree: str | None = None,
    ) -> Row:
        """Take a task before working on it; without task_id, the most urgent. tasks_start renews it."""
        with self._database.write() as tx:
            task = _require(tx, project_id, task_id) if task_id else self._next(tx, self._project(call, project_id))
            if task is None:
                return {"claimed": False}
            now = self._clock.now()
            changes: Row = {"claim_expires_at": now.astimezone(dt.UTC) + self._claim_time, "worktree": worktree}
            if not (task["status"] in _HELD and task["adw_id"] == adw_id):
                if task["status"] != "pending" and not self._has_expired(task):
                    raise _conflict(task)
                changes |= {"status": "claimed", "adw_id": adw_id or _NAMELESS, "claimed_at": now}
            return {"claimed": True} | self._change(tx, task, changes)

    def start(self, task_id: str, project_id: str | None = None, adw_id: Agent = None) -> Row:
        """Say that work on a task has begun, or goes on. This renews the claim."""
        expiry = self._clock.now().astimezone(dt.UTC) + self._claim_time
        return self._advance(project_id, task_id, adw_id, {"status": "in_progress", "claim_expires_at": expiry})

    def complete(
        self,
        task_id: str,
        project_id: str | None = None,
        adw_id: Agent = None,
        result: dict[str, Any] | None = None,
        commit_hash: str | None = None,
        worktree: str | None = None,
    ) -> Row:
        """Finish a task that you claimed or that nobody holds, with what came of it."""
        outcome = {"status": "completed", "result": result, "commit_hash": commit_hash, "worktree": worktree}
        return self._advance(project_id, task_id, adw_id, outcome | {"completed_at": self._clock.now()})

    def fail(
        self,
        task_id: str,
        error: str,
        project_id: str | None = None,
        adw_id: Agent = None,
        worktree: str | None = None,
    ) -> Row:
        """Give up a task, saying why. It is not queued again."""
        outcome = {"status": "failed", "error": error, "worktree": worktree, "completed_at": self._clock.now()}
        return self._advance(project_id, task_id, adw_id, outcome)

    def list(
        self,
        call: Call,
        project_id: Project = None,
        status: Status | builtins.list[Status] | None = None,
        priority: Priority | None = None,
        limit: Limit = 20,
        offset: Offset = 0,
    ) -> Row:
        """See a project's agent tasks, the most urgent first."""
        with self._database.read() as tx:
            query = _in_turn(tx, self._project(call, project_id))
            if status:
                query = query.where(self._status(tx).in_([status] if isinstance(status, str) else status))
            if priority:
                query = query.where(tx.tables["tasks"].c.priority == _PRIORITIES.index(priority))
            return tx.page("tasks", query, limit, offset, self._show)

    def section(self, caller: kota_core.Caller) -> Any:
        if not self._database.is_used():
            return None
        project = self._projects.name_for(caller) or _NO_PROJECT
        with self._database.read() as tx:
            query = _in_turn(tx, project).where(tx.tables["tasks"].c.status.in_(["pending", *_HELD]))
            tasks = map(self._show, tx.rows(query.limit(SECTION_CAP + 1)))
        return [{key: task[key] for key in ("task_id", "title", "priority", "status")} for task in tasks]

    def _project(self, call: Call, given: str | None) -> str:
        return given or self._projects.name_for(call.caller) or _NO_PROJECT

    def _next(self, tx: Transaction, project_id: str) -> Row | None:
        table, query = tx.tables["tasks"], _in_turn(tx, project_id)
        # Two look-ups that the index serves, where one on the computed status would read the whole project.
        heads = (tx.first(query.where(table.c.status == "pending")), tx.first(query.where(self._expired(tx))))
        return min(filter(None, heads), key=lambda task: (task["priority"], task["created_at"]), default=None)

    def _advance(self, project_id: str | None, task_id: str, agent: str | None, changes: Row) -> Row:
        with self._database.write() as tx:
            task, agent = _require(tx, project_id, task_id), agent or _NAMELESS
            if agent == _NAMELESS and (task["status"] == "pending" or self._has_expired(task)):
                return self._change(tx, task, changes | {"adw_id": agent, "claimed_at": self._clock.now()})
            if task["adw_id"] == agent and task["status"] in _HELD:
                return self._change(tx, task, changes)
            if task["adw_id"] == agent and task["status"] == changes["status"]:
                return self._show(task)  # A repeat, after a reply was lost.
            raise _conflict(task)

    def _change(self, tx: Transaction, task: Row, changes: Row) -> Row:
        given = {field: value for field, value in changes.items() if value is not None}
        return self._show(tx.update(tx.tables["tasks"], task["id"], given | {"updated_at": self._clock.now()}))

    def _expired(self, tx: Transaction) -> Any:
        table = tx.tables["tasks"]
        return table.c.status.in_(_HELD) & (table.c.claim_expires_at <= self._clock.now())

    def _status(self, tx: Transaction) -> Any:
        import sqlalchemy as sa

        return sa.case((self._expired(tx), "pending"), else_=tx.tables["tasks"].c.status)

    def _has_expired(self, task: Row) -> bool:
        return task["status"] in _HELD and bool(task["claim_expires_at"] <= self._clock.now())

    def _show(self, task: Row) -> Row:
        shown = (
            {"task_id": task["id"]}
            | task
            | {"id": None, "project_key": None, "priority": _PRIORITIES[task["priority"]]}
        )
        shown["adw_id"] = task["adw_id"] or None
        if self._has_expired(task):
            shown |= {"status": "pending", "adw_id": None, "claimed_at": None}
        if shown["status"] not in _HELD:
            shown["claim_expires_at"] = None
        return self._clock.show(shown)


def _key(project_id: str) -> str:
    return unicodedata.normalize("NFKC", project_id).casefold()


def _in_turn(tx: Transaction, project_id: str) -> Any:
    table = tx.tables["tasks"]
    return (
        table.select()
        .where(table.c.project_key == _key(project_id))
        .order_by(table.c.priority, table.c.created_at, table.c.id)
    )


def _require(tx: Transaction, project_id: str | None, task_id: str) -> Row:
    """An id is enough, since no two projects have the same."""
    query = _in_turn(tx, project_id) if project_id else tx.tables["tasks"].select()
    if task := tx.first(query.where(tx.tables["tasks"].c.id == task_id)):
        return task
    where = f"project {project_id!r} has" if project_id else "there is"
    raise kota_core.ToolError(f"{NOT_FOUND} {where} no task {task_id!r}. tasks_list gives the ids.")


def _conflict(task: Row) -> kota_core.ToolError:
    if task["status"] == "pending":
        return kota_core.ToolError(f"{CONFLICT} {task['id']} is not claimed. Claim it first, or leave out adw_id.")
    holder = f", by {task['adw_id']}" if task["adw_id"] else ""
    own = "give that name as adw_id" if holder else "call tasks_start, tasks_complete or tasks_fail without adw_id"
    advice = f"If the claim is yours, {own}. If not, claim" if task["status"] in _HELD else "Claim"
    return kota_core.ToolError(f"{CONFLICT} {task['id']} is {task['status']}{holder}. {advice} another task.")

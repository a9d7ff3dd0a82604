"""Calls about user tasks and their forms."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, TypedDict, Unpack, cast

from typing_extensions import TypeVar

from fastapi_zeebe._client.api.base import SEARCH_WAIT, BaseCalls
from fastapi_zeebe._client.connection import Backend
from fastapi_zeebe._client.results import Form
from fastapi_zeebe._client.rows import UserTaskRow
from fastapi_zeebe._model.clock import Duration

_Variables = TypeVar("_Variables", default=dict[str, Any])

_SUBJECT = "user task"


class UserTaskChanges(TypedDict, total=False):
    """What `update_user_task` can change. `None` clears a date, and an empty list clears the candidates."""

    candidate_users: Sequence[str]
    candidate_groups: Sequence[str]
    due_date: datetime | None
    follow_up_date: datetime | None
    priority: int


class UserTaskCalls(BaseCalls):
    """The part of the client for user tasks."""

    async def get_user_task(self, key: str, *, wait: Duration = SEARCH_WAIT) -> UserTaskRow:
        """A user task, open or ended. Raises `NotFound` if the search has not shown it within `wait`."""
        return await self._read("get_user_task", lambda backend: backend.get_user_task(str(key)), wait, _SUBJECT)

    async def get_user_task_form(self, key: str, *, wait: Duration = SEARCH_WAIT) -> Form | None:
        """The form that is linked to a user task, or `None`. Raises `NotFound` as `get_user_task` does."""
        return await self._read(
            "get_user_task_form", lambda backend: backend.get_user_task_form(str(key)), wait, _SUBJECT
        )

    async def get_user_task_variables(
        self, key: str, *, model: type[_Variables] | None = None, wait: Duration = SEARCH_WAIT
    ) -> _Variables:
        """The variables that a user task sees, as `model` or a dict. A local one hides an outer one of its name.

        Raises `NotFound` as `get_user_task` does, and `InvalidVariables` if they do not fit `model`.
        """
        names, decode = self._variables_reader(model)

        async def read(backend: Backend) -> Any:
            return decode(await backend.get_user_task_variables(str(key), names))

        return cast(_Variables, await self._read("get_user_task_variables", read, wait, _SUBJECT))

    async def assign_user_task(
        self, key: str, assignee: str, *, override: bool = False, action: str | None = None
    ) -> None:
        """Claim a user task for `assignee`. With `override`, take it from whoever has it.

        Raises `Conflict` if someone else has it or a listener denies the change, and `NotFound` if it has ended.
        """
        if not isinstance(assignee, str) or not assignee.strip():
            raise ValueError("assign_user_task needs a name: to free a task, use unassign_user_task")
        await self._call(
            "assign_user_task",
            lambda backend: backend.assign_user_task(str(key), assignee, override, action),
            subject=_SUBJECT,
        )

    async def unassign_user_task(self, key: str) -> None:
        """Free a user task. Raises `Conflict` if a listener denies it, and `NotFound` if the task has ended."""
        await self._call("unassign_user_task", lambda backend: backend.unassign_user_task(str(key)), subject=_SUBJECT)

    async def update_user_task(
        self, key: str, *, action: str | None = None, **changes: Unpack[UserTaskChanges]
    ) -> None:
        """Change a user task's candidates, dates or priority (0 to 100). What is not given stays as it is.

        Raises `Conflict` if a listener denies the change, and `NotFound` if the task has ended.
        """
        checked = {name: _checked_change(name, value) for name, value in changes.items()}
        if not checked:
            raise ValueError("update_user_task needs at least one change")
        await self._call(
            "update_user_task", lambda backend: backend.update_user_task(str(key), checked, action), subject=_SUBJECT
        )

    async def complete_user_task(self, key: str, variables: Any = None, *, action: str | None = None) -> None:
        """Complete a user task. Raises `NotFound` if it has ended, and `Conflict` if a listener denies it."""
        values = self._encode(variables)
        await self._call(
            "complete_user_task", lambda backend: backend.complete_user_task(str(key), values, action), subject=_SUBJECT
        )


def _checked_change(name: str, value: Any) -> Any:
    if name in ("candidate_users", "candidate_groups"):
        if value is None or isinstance(value, str):
            raise TypeError(f"{name} is a list of names")
        return list(value)
    if name in ("due_date", "follow_up_date"):
        if value is not None and not (isinstance(value, datetime) and value.utcoffset() is not None):
            raise ValueError(f"{name} must be a datetime with a time zone, or None to clear it")
        return value
    if name == "priority":
        if type(value) is not int or not 0 <= value <= 100:
            raise ValueError("priority must be an integer from 0 to 100")
        return value
    raise TypeError(f"update_user_task cannot change {name!r}: it takes {', '.join(UserTaskChanges.__annotations__)}")

"""User tasks on Camunda 8."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi_zeebe._client.backends.camunda8.answers import read_form
from fastapi_zeebe._client.backends.camunda8.base import given, path_of
from fastapi_zeebe._client.backends.camunda8.filters import by_names
from fastapi_zeebe._client.backends.camunda8.searches import Camunda8Searches
from fastapi_zeebe._client.results import Form
from fastapi_zeebe._client.rows import UserTaskRow
from fastapi_zeebe._model.names import to_camel


class Camunda8UserTasks(Camunda8Searches):
    async def get_user_task(self, key: str) -> UserTaskRow:
        task: UserTaskRow = await self._get("user-tasks", key)
        return task

    async def get_user_task_form(self, key: str) -> Form | None:
        return read_form(await self._channel.send("GET", f"{_path(key)}/form"))

    async def get_user_task_variables(self, key: str, names: Sequence[str]) -> Mapping[str, Any]:
        # Not `effective-variables`, which early releases of 8.8 lack.
        rows = await self._rows("variables", by_names(names), within=_path(key))
        if not rows:  # The specification has no 404 for this search.
            await self.get_user_task(key)
        # A scope is created after the scopes around it, so the innermost has the highest key.
        return {row.name: row.value for row in sorted(rows, key=lambda row: int(row.scope_key))}

    async def assign_user_task(self, key: str, assignee: str, override: bool, action: str | None) -> None:
        body = given(assignee=assignee, allowOverride=override, action=action)
        await self._channel.send("POST", f"{_path(key)}/assignment", body)

    async def unassign_user_task(self, key: str) -> None:
        await self._channel.send("DELETE", f"{_path(key)}/assignee")

    async def update_user_task(self, key: str, changes: Mapping[str, Any], action: str | None) -> None:
        # Null would leave a date as it is. An empty string clears it.
        changeset = {to_camel(name): "" if value is None else value for name, value in changes.items()}
        await self._channel.send("PATCH", _path(key), given(changeset=changeset, action=action))

    async def complete_user_task(self, key: str, variables: dict[str, Any], action: str | None) -> None:
        await self._channel.send("POST", f"{_path(key)}/completion", given(variables=variables, action=action))


def _path(key: str) -> str:
    return path_of("user-tasks", key)

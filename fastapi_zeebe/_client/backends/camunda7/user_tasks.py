"""User tasks and forms on Camunda 7."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi_zeebe._client.backends.camunda7.errors import expected, no_counterpart
from fastapi_zeebe._client.backends.camunda7.rest import path_of
from fastapi_zeebe._client.backends.camunda7.rows import read_ended_user_task
from fastapi_zeebe._client.backends.camunda7.searches import Camunda7Searches
from fastapi_zeebe._client.backends.camunda7.variables import read_variables, write_moment, write_variables
from fastapi_zeebe._client.http.channel import segment
from fastapi_zeebe._client.results import Form
from fastapi_zeebe._client.rows import UserTaskRow
from fastapi_zeebe._model.errors import NotFound

_DATES = {"due_date": "due", "follow_up_date": "followUp"}
_CANDIDATES = {"candidate_users": "userId", "candidate_groups": "groupId"}


class Camunda7UserTasks(Camunda7Searches):
    async def get_user_task(self, key: str) -> UserTaskRow:
        with expected():
            try:
                task: UserTaskRow = await self._read_user_task(await self._rest.read(_path(key)))
            except NotFound:
                if not (ended := await self._rest.read("/history/task", {"taskId": key, "finished": True})):
                    raise
                return read_ended_user_task(ended[0])
        return task

    async def get_user_task_form(self, key: str) -> Form | None:
        return await self._deployed_form(await self._rest.read(_path(key)), "formKey", f"{_path(key)}/deployed-form")

    async def get_start_form(self, definition_key: str) -> Form | None:
        path = f"/process-definition/{segment(definition_key)}"
        return await self._deployed_form(
            await self._rest.read(f"{path}/startForm"), "key", f"{path}/deployed-start-form"
        )

    async def get_user_task_variables(self, key: str, names: Sequence[str]) -> Mapping[str, Any]:
        typed = await self._rest.read(f"{_path(key)}/variables", {"deserializeValues": False})
        with expected():
            return read_variables(typed)

    async def assign_user_task(self, key: str, assignee: str, override: bool, action: str | None) -> None:
        _refuse_action(action)
        await self._rest.send("POST", f"{_path(key)}/{'assignee' if override else 'claim'}", {"userId": assignee})

    async def unassign_user_task(self, key: str) -> None:
        await self._rest.send("POST", f"{_path(key)}/unclaim")

    async def update_user_task(self, key: str, changes: Mapping[str, Any], action: str | None) -> None:
        _refuse_action(action)
        task = await self._rest.read(_path(key))
        fields = {_DATES[name]: changes[name] and write_moment(changes[name]) for name in changes.keys() & _DATES}
        if "priority" in changes:
            fields["priority"] = changes["priority"]
        if fields:  # The engine clears each field that the update leaves out.
            await self._rest.send("PUT", _path(key), task | fields)
        for name in changes.keys() & _CANDIDATES:
            wanted, present = set(changes[name]), set((await self._candidates(key))[name])
            for verb, ids in (("", wanted - present), ("/delete", present - wanted)):
                for candidate in sorted(ids):
                    link = {_CANDIDATES[name]: candidate, "type": "candidate"}
                    await self._rest.send("POST", f"{_path(key)}/identity-links{verb}", link)

    async def complete_user_task(self, key: str, variables: dict[str, Any], action: str | None) -> None:
        _refuse_action(action)
        await self._rest.send("POST", f"{_path(key)}/complete", {"variables": write_variables(variables)})

    async def _deployed_form(self, owner: Mapping[str, Any], form_key_field: str, path: str) -> Form | None:
        """Only a Camunda form has a schema. Other form keys name a page."""
        with expected():
            is_deployed = (owner.get(form_key_field) or "").startswith("camunda-forms:deployment:")
            if not (is_deployed or owner.get("camundaFormRef")):
                return None
            schema = await self._rest.read(path)
            return Form(form_id=schema.get("id") or "", schema=schema)


def _path(key: str) -> str:
    return path_of("task", key)


def _refuse_action(action: str | None) -> None:
    if action is not None:
        raise no_counterpart("a user task's action: send it as a variable")

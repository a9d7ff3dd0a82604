"""Process instances on Camunda 8: starting, reading, migrating and modifying them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fastapi_zeebe._client.admission import Lane
from fastapi_zeebe._client.backends.camunda8.answers import expected, read_form, read_instance
from fastapi_zeebe._client.backends.camunda8.base import given, path_of
from fastapi_zeebe._client.backends.camunda8.filters import by_names
from fastapi_zeebe._client.backends.camunda8.migration import Outline, instructions, read_outline
from fastapi_zeebe._client.backends.camunda8.searches import Camunda8Searches
from fastapi_zeebe._client.commands import (
    Definition,
    Migration,
    Modification,
    Query,
    Start,
    Status,
    not_active,
    not_deployed,
)
from fastapi_zeebe._client.http.channel import Channel, milliseconds
from fastapi_zeebe._client.results import Form
from fastapi_zeebe._client.rows import ProcessInstanceRow
from fastapi_zeebe._model.errors import EngineUnavailable, NoCounterpart, OutcomeUnknown
from fastapi_zeebe._model.job import BUSINESS_ID, START_ID
from fastapi_zeebe._model.results import ProcessInstance
from fastapi_zeebe._settings.settings import ZeebeSettings

# These are active for as long as something inside them is.
_CONTAINERS = (
    "PROCESS",
    "SUB_PROCESS",
    "EVENT_SUB_PROCESS",
    "MULTI_INSTANCE_BODY",
    "AD_HOC_SUB_PROCESS_INNER_INSTANCE",
)
_MAX_OUTLINES = 64
_ENDED = ("COMPLETED", "TERMINATED")


class Camunda8Processes(Camunda8Searches):
    def __init__(self, channel: Channel, settings: ZeebeSettings) -> None:
        super().__init__(channel, settings)
        self._outlines: dict[str, Outline] = {}

    async def start_process(self, start: Start) -> ProcessInstance:
        body = given(
            processDefinitionId=start.process_id,
            processDefinitionVersion=start.version,
            variables=start.variables,
            tenantId=start.tenant,
            tags=list(start.tags) or None,
            startInstructions=[{"elementId": element_id} for element_id in start.start_at] or None,
        )
        if start.business_id is not None:
            version = await self._known_version()
            if version >= (8, 9):
                body["businessId"] = start.business_id
            if version < (8, 10):  # Until then, a job does not tell its instance's business id.
                body["variables"] = start.variables | {BUSINESS_ID: start.business_id}
        if start.timeout is None:
            send = partial(self._channel.send, "POST", "/process-instances", body)
        else:
            wait = milliseconds(start.timeout)
            body |= given(awaitCompletion=True, requestTimeout=wait, fetchVariables=list(start.fetch) or None)
            timeout = start.timeout + self._channel.timeout
            send = partial(self._channel.send, "POST", "/process-instances", body, Lane.WAIT, timeout)
        answer = await self._distribution.wait_out(send, start.tenant, start.process_id, start.version)
        with expected():
            instance = read_instance(answer)
        return (
            instance if instance.business_id == start.business_id else replace(instance, business_id=start.business_id)
        )

    async def find_process(self, start_id: str, tenant: str) -> str | None:
        rows = await self._rows("variables", {"name": START_ID, "value": start_id, "tenant_id": tenant})
        # A call activity's child has a copy of the variable; 8.8 does not tell which instance is the root.
        keys = [row.raw.get("rootProcessInstanceKey") or row.process_instance_key for row in rows]
        return min(keys, key=int, default=None)

    async def evaluate_conditions(self, variables: dict[str, Any], tenant: str) -> list[str]:
        if await self._known_version() < (8, 9):
            raise NoCounterpart("evaluate_conditions needs Camunda 8.9, and the gateway is 8.8")
        answer = await self._channel.send(
            "POST", "/conditionals/evaluation", {"variables": variables, "tenantId": tenant}
        )
        with expected():
            return [instance["processInstanceKey"] for instance in answer["processInstances"]]

    async def cancel_process(self, key: str) -> None:
        await self._channel.send("POST", f"{_path(key)}/cancellation", {})

    async def set_variables(self, key: str, variables: dict[str, Any], local: bool) -> None:
        body = {"variables": variables, "local": local}
        await self._channel.send("PUT", f"{path_of('element-instances', key)}/variables", body)

    async def find_definition(self, process_id: str, version: int | None, tenant: str) -> str:
        filters = {"process_id": process_id, "version": version, "is_latest_version": version is None or None}
        found = await self.search(Query("process-definitions", filters | {"tenant_id": tenant}), 1, None)
        if not found.items:
            raise not_deployed(process_id, version)
        return str(found.items[0].key)

    async def get_start_form(self, definition_key: str) -> Form | None:
        return read_form(await self._channel.send("GET", f"{path_of('process-definitions', definition_key)}/form"))

    async def get_instance(self, key: str) -> ProcessInstanceRow:
        instance: ProcessInstanceRow = await self._get("process-instances", key)
        return instance

    async def get_status(self, key: str, names: Sequence[str]) -> Status:
        instance = await self.get_instance(key)
        rows = await self._rows("variables", {"scope_key": key, **by_names(names and [*names, BUSINESS_ID])})
        variables = {row.name: row.value for row in rows}
        if instance.business_id is None and isinstance(business_id := variables.get(BUSINESS_ID), str):
            instance = instance.model_copy(update={"business_id": business_id})
        if instance.state in _ENDED:
            return Status(instance, [], [], variables)
        elements = await self._rows("element-instances", {"process_instance_key": key, "state": "ACTIVE"})
        waiting_at = [row.element_id for row in elements if row.type not in _CONTAINERS or row.incident_key]
        # This search includes the called processes. It takes no filter on 8.8.
        may_have_incidents = instance.has_incident or any(row.type == "CALL_ACTIVITY" for row in elements)
        incidents = await self._rows("incidents", {}, within=_path(key)) if may_have_incidents else []
        return Status(instance, waiting_at, [row for row in incidents if row.state == "ACTIVE"], variables)

    async def migrate_process(self, migration: Migration) -> None:
        source, target = await self._outline(migration.source), await self._outline(migration.target)
        body = {
            "targetProcessDefinitionKey": migration.target.key,
            "mappingInstructions": instructions(source, target, migration.mapping),
        }
        await self._channel.send("POST", f"{_path(migration.instance_key)}/migration", body)

    async def modify_process(self, modification: Modification) -> None:
        key, activate, terminate, variables = modification
        path = f"{_path(key)}/modification"
        activations: list[dict[str, Any]] = [{"elementId": element_id} for element_id in activate]
        if variables:
            activations[0]["variableInstructions"] = [{"variables": variables}]
        if terminate and await self._known_version() < (8, 9):
            terminations = await self._terminations_by_key(key, terminate)
        else:
            terminations = [{"elementId": element_id} for element_id in terminate]
        await self._channel.send(
            "POST", path, {"activateInstructions": activations, "terminateInstructions": terminations}
        )

    async def _terminations_by_key(self, key: str, element_ids: Sequence[str]) -> list[dict[str, str]]:
        """8.8 terminates only element instances, which the search must show first."""
        active = await self._rows("element-instances", {"process_instance_key": key, "state": "ACTIVE"})
        if missing := set(element_ids) - {row.element_id for row in active}:
            raise not_active(min(missing))
        # The instances of a multi-instance element share its id, and end with its body.
        bodies = {row.element_id for row in active if row.type == "MULTI_INSTANCE_BODY"}
        return [
            {"elementInstanceKey": row.key}
            for row in active
            if row.element_id in element_ids and (row.type == "MULTI_INSTANCE_BODY" or row.element_id not in bodies)
        ]

    async def _outline(self, definition: Definition) -> Outline:
        """A definition never changes, so a run of migrations reads each model once."""
        if (outline := self._outlines.get(definition.key)) is None:
            path = f"{path_of('process-definitions', definition.key)}/xml"
            try:
                model = await self._channel.send("GET", path, binary=True)
            except OutcomeUnknown as error:  # The migration that needs the model was surely not sent.
                raise EngineUnavailable(f"a process definition could not be read: {error}") from None
            if len(self._outlines) >= _MAX_OUTLINES:
                self._outlines.clear()
            outline = self._outlines[definition.key] = read_outline(model, definition.process_id)
        return outline


def _path(key: str) -> str:
    return path_of("process-instances", key)

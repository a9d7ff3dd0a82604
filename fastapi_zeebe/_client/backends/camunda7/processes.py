"""Process instances on Camunda 7: starting, reading, migrating and modifying them."""

from collections.abc import Iterator, Sequence
from typing import Any

from fastapi_zeebe._client.backends.camunda7.errors import expected, no_counterpart
from fastapi_zeebe._client.backends.camunda7.history import History
from fastapi_zeebe._client.backends.camunda7.incidents import Camunda7Incidents
from fastapi_zeebe._client.backends.camunda7.rest import for_tenant, latest, path_of
from fastapi_zeebe._client.backends.camunda7.rows import Item, read_instance
from fastapi_zeebe._client.backends.camunda7.variables import read_variables, write_variables
from fastapi_zeebe._client.commands import Migration, Modification, Start, Status, not_active, not_deployed
from fastapi_zeebe._client.http.channel import Channel, segment
from fastapi_zeebe._client.rows import ProcessInstanceRow
from fastapi_zeebe._model.errors import EngineUnavailable, NotFound
from fastapi_zeebe._model.job import HIDDEN
from fastapi_zeebe._model.results import ProcessInstance
from fastapi_zeebe._settings.settings import ZeebeSettings


class Camunda7Processes(Camunda7Incidents):
    def __init__(self, channel: Channel, settings: ZeebeSettings) -> None:
        super().__init__(channel, settings)
        self._history = History(self._rest)

    async def start_process(self, start: Start) -> ProcessInstance:
        if start.tags:
            raise no_counterpart("an instance's tags")
        body: dict[str, Any] = {
            "businessKey": start.business_id,
            "variables": write_variables(start.variables),
            "withVariablesInReturn": start.timeout is not None,
        }
        if start.start_at:
            body["startInstructions"] = _starts(start.start_at)
        timeout = self._rest.channel.timeout + (start.timeout or 0)
        answer = await self._rest.send("POST", f"{await self._definition_path(start)}/start", body, timeout=timeout)
        with expected():
            key, definition, typed = answer["id"], answer["definitionId"], answer.pop("variables", None) or {}
        if start.timeout is not None and not answer.get("ended"):
            typed = await self._history.result(key, start.timeout)
        wanted = start.fetch or typed.keys() - HIDDEN
        return ProcessInstance(
            key=key,
            process_id=start.process_id,
            version=await self._definitions.version(definition),
            process_definition_key=definition,
            tenant_id=start.tenant,
            business_id=start.business_id,
            variables=read_variables({name: variable for name, variable in typed.items() if name in wanted}),
            raw=answer,
        )

    async def find_process(self, start_id: str, tenant: str) -> str | None:
        return await self._history.find_process(start_id, tenant)

    async def cancel_process(self, key: str) -> None:
        # The engine would run the output mappings of unfinished tasks, which then lack their variables.
        await self._rest.send("DELETE", f"{_path(key)}?skipIoMappings=true")

    async def set_variables(self, key: str, variables: dict[str, Any], local: bool) -> None:
        execution = segment(await self._execution(key))
        path = f"/execution/{execution}/localVariables" if local else f"/process-instance/{execution}/variables"
        await self._rest.send("POST", path, {"modifications": write_variables(variables)})

    async def evaluate_conditions(self, variables: dict[str, Any], tenant: str) -> list[str]:
        started = await self._rest.send(
            "POST", "/condition", {"variables": write_variables(variables), **for_tenant(tenant)}
        )
        with expected():
            return [instance["id"] for instance in started]

    async def find_definition(self, process_id: str, version: int | None, tenant: str) -> str:
        which = {"latestVersion": True} if version is None else {"version": version}
        rows = await self._rest.read(
            "/process-definition", {"key": process_id, **which, **for_tenant(tenant, "tenantIdIn")}
        )
        if not rows:
            raise not_deployed(process_id, version)
        with expected():
            return str(rows[0]["id"])

    async def get_instance(self, key: str) -> ProcessInstanceRow:
        with expected():
            return read_instance(await self._rest.read(path_of("history/process-instance", key)))

    async def get_status(self, key: str, names: Sequence[str]) -> Status:
        instance = await self.get_instance(key)
        with expected():
            variables = read_variables(await self._history.variables(key))
            if instance.state != "ACTIVE":
                return Status(instance, [], [], variables)
            try:
                tree = await self._rest.read(f"{_path(key)}/activity-instances")
                return Status(instance, list(_innermost(tree)), await self._incidents_of(key), variables)
            except NotFound:  # Nothing was changed, so the client's retry reads it all anew.
                raise EngineUnavailable("the instance changed while its status was read") from None

    async def migrate_process(self, migration: Migration) -> None:
        await self._rest.read(_path(migration.instance_key))  # For its 404.
        plan = {"sourceProcessDefinitionId": migration.source.key, "targetProcessDefinitionId": migration.target.key}
        with expected():
            equal = (await self._rest.read("/migration/generate", body=plan))["instructions"]
            mapping = {pair["sourceActivityIds"][0]: pair["targetActivityIds"][0] for pair in equal}
        # The engine maps one to one, so an element that the caller maps to is no longer its own target.
        mapping = {old: new for old, new in mapping.items() if new not in migration.mapping.values()}
        instructions = [
            {"sourceActivityIds": [old], "targetActivityIds": [new]}
            for old, new in (mapping | dict(migration.mapping)).items()
        ]
        body = {"migrationPlan": plan | {"instructions": instructions}, "processInstanceIds": [migration.instance_key]}
        await self._rest.send("POST", "/migration/execute", body)

    async def modify_process(self, modification: Modification) -> None:
        key, activate, terminate, variables = modification
        tree = await self._rest.read(f"{_path(key)}/activity-instances")
        # The starts come first, so that a sub-process does not end with the last element that is cancelled in it.
        instructions = _starts(activate)
        if variables:
            instructions[0]["variables"] = write_variables(variables)
        for element_id in terminate:
            with expected():
                if not (cancellations := list(_cancellations(tree, element_id))):
                    raise not_active(element_id)
            instructions += cancellations
        await self._rest.send("POST", f"{_path(key)}/modification", {"instructions": instructions})

    async def _definition_path(self, start: Start) -> str:
        if start.version is None:
            return latest("process", start.process_id, start.tenant)
        key = await self.find_definition(start.process_id, start.version, start.tenant)
        return f"/process-definition/{segment(key)}"

    async def _execution(self, key: str) -> str:
        """Variables belong to executions. An instance is one, and an element instance has one."""
        try:
            await self._rest.read(path_of("execution", key))
        except NotFound:
            element = await self._rest.read(f"/history/activity-instance/{segment(key)}")
            with expected():
                if element["endTime"] is None:
                    return str(element["executionId"])
            raise
        return key


def _path(key: str) -> str:
    return path_of("process-instance", key)


def _cancellations(activity: Item, element_id: str) -> Iterator[dict[str, Any]]:
    """By instance, since a cancellation by element id would also end what the same modification starts."""
    for transition in activity["childTransitionInstances"]:
        if transition["activityId"] == element_id:
            yield {"type": "cancel", "transitionInstanceId": transition["id"]}
    for child in activity["childActivityInstances"]:
        if child["activityId"].removesuffix("#multiInstanceBody") == element_id:
            yield {"type": "cancel", "activityInstanceId": child["id"]}
        else:
            yield from _cancellations(child, element_id)


def _starts(element_ids: Sequence[str]) -> list[dict[str, Any]]:
    return [{"type": "startBeforeActivity", "activityId": element_id} for element_id in element_ids]


def _innermost(activity: Item) -> Iterator[str]:
    """The ids of the elements in a tree of activity instances that have nothing active inside them."""
    for transition in activity["childTransitionInstances"]:
        yield transition["activityId"]
    for child in activity["childActivityInstances"]:
        yield from list(_innermost(child)) or [child["activityId"]]

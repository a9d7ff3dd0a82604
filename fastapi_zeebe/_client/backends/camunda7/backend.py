"""The client's calls on Camunda 7."""

import asyncio
import hashlib
import time
from collections.abc import Mapping
from typing import Any

from fastapi_zeebe._client.backends.camunda7.definitions import BPMN, parse
from fastapi_zeebe._client.backends.camunda7.errors import expected, no_counterpart
from fastapi_zeebe._client.backends.camunda7.history import History
from fastapi_zeebe._client.backends.camunda7.rest import Rest, for_tenant, latest, tenant_of
from fastapi_zeebe._client.backends.camunda7.searches import read_definition, search
from fastapi_zeebe._client.backends.camunda7.tasks import ExternalTasks
from fastapi_zeebe._client.backends.camunda7.variables import read_variables, write_variables
from fastapi_zeebe._client.commands import Page, Publish, SearchKind, Start
from fastapi_zeebe._client.http.channel import Channel, segment
from fastapi_zeebe._model.errors import NotFound
from fastapi_zeebe._model.job import DEFAULT_TENANT, HIDDEN
from fastapi_zeebe._model.options import Backoff
from fastapi_zeebe._model.results import Decision, Deployment, Message, ProcessInstance, Topology
from fastapi_zeebe._settings.settings import ZeebeSettings

# A message often comes just before its instance has reached the catch event.
_MESSAGE_PATIENCE = 2
_MESSAGE_AGAIN = Backoff(initial=0.02, factor=2, max=0.4)
# No instance has this variable, so a message with it as a key can only start one.
_NO_INSTANCE = write_variables({"fastapiZeebeNoCorrelationKey": True})
_RETRIED_AT = {"failedExternalTask": "/external-task", "failedJob": "/job"}
_MANY_RESULTS = ("COLLECT", "RULE ORDER", "OUTPUT ORDER")


class Camunda7(ExternalTasks):
    has_bytes = True
    drops_repeated_messages = False

    def __init__(self, channel: Channel, settings: ZeebeSettings) -> None:
        super().__init__(Rest(channel), settings)
        self._history = History(self._rest)

    async def topology(self) -> Topology:
        answer = await self._rest.send("GET", "/version")
        with expected():
            return Topology(gateway_version=answer["version"] or "", raw=answer)

    async def deploy(self, resources: Mapping[str, bytes], tenant: str) -> Deployment:
        # Files are compared with the latest deployment of the same name, and that one is the answer if none changed.
        names = ", ".join(sorted(resources))
        name = names if len(names) <= 120 else f"{names[:100]} {hashlib.sha256(names.encode()).hexdigest()[:16]}"
        fields = {"deployment-name": name, "deployment-source": "fastapi-zeebe", "enable-duplicate-filtering": "true"}
        if tenant != DEFAULT_TENANT:
            fields["tenant-id"] = tenant
        files = [(f"file{n}", _as_parsed(*each), each[1]) for n, each in enumerate(resources.items())]
        answer = await self._rest.upload("/deployment/create", fields, files)
        with expected():
            # After a rollback, these files are unchanged but another set has deployed later versions of their models.
            if await self._is_superseded(answer):
                again = fields | {"enable-duplicate-filtering": "false"}
                answer = await self._rest.upload("/deployment/create", again, files)
            rows = await self._rest.send("GET", f"/process-definition?deploymentId={segment(answer['id'])}")
            processes = [read_definition(row) for row in rows]
            return Deployment(key=answer["id"], tenant_id=tenant, processes=processes, raw=answer)

    async def delete_resource(self, key: str) -> None:
        # Not `cascade`, which would delete running instances and their history.
        await self._rest.send("DELETE", f"/deployment/{segment(key)}")

    async def start_process(self, start: Start) -> ProcessInstance:
        if start.tags:
            raise no_counterpart("an instance's tags")
        body = {
            "businessKey": start.business_id,
            "variables": write_variables(start.variables),
            "withVariablesInReturn": start.timeout is not None,
        }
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
            variables=read_variables({name: each for name, each in typed.items() if name in wanted}),
            raw=answer,
        )

    async def find_process(self, start_id: str, tenant: str) -> str | None:
        return await self._history.find_process(start_id, tenant)

    async def cancel_process(self, key: str) -> None:
        # The engine would run the output mappings of unfinished tasks, which then lack their variables.
        await self._rest.send("DELETE", f"/process-instance/{segment(key)}?skipIoMappings=true")

    async def publish_message(self, message: Publish) -> Message:
        give_up_at, attempts = time.monotonic() + min(message.time_to_live, _MESSAGE_PATIENCE), 0
        while True:
            try:
                return await self.correlate_message(message)
            except NotFound as error:
                if time.monotonic() >= give_up_at:
                    hint = "Camunda 7 keeps no message for later, and its key must be the instance's business id"
                    raise NotFound(f"{error}; {hint}", error.status, error.title, error.detail) from None
            await asyncio.sleep(_MESSAGE_AGAIN.delay(attempts))
            attempts += 1

    async def correlate_message(self, message: Publish) -> Message:
        key = message.correlation_key
        body = {
            "messageName": message.name,
            "processVariables": write_variables(message.variables),
            "resultEnabled": True,
            # With no key at all, the engine would give the message to any instance that waits for one of its name.
            **({"businessKey": key} if key else {"correlationKeys": _NO_INSTANCE}),
            **for_tenant(message.tenant),
        }
        answer = await self._rest.send("POST", "/message", body)
        with expected():
            started, waiting = answer[0]["processInstance"], answer[0]["execution"]
            instance = started["id"] if started else waiting["processInstanceId"]
        return Message(key=None, id=message.id, process_instance_key=instance)

    async def broadcast_signal(self, name: str, variables: dict[str, Any], tenant: str) -> None:
        body = {"name": name, "variables": write_variables(variables), **for_tenant(tenant)}
        await self._rest.send("POST", "/signal", body)

    async def set_variables(self, key: str, variables: dict[str, Any], local: bool) -> None:
        execution = segment(await self._execution(key))
        path = f"/execution/{execution}/localVariables" if local else f"/process-instance/{execution}/variables"
        await self._rest.send("POST", path, {"modifications": write_variables(variables)})

    async def evaluate_decision(self, decision_id: str, variables: dict[str, Any], tenant: str) -> Decision:
        model = await self._rest.read(f"{latest('decision', decision_id, tenant)}/xml")
        with expected():
            path = f"/decision-definition/{segment(model['id'])}/evaluate"
            rules = await self._rest.send("POST", path, {"variables": write_variables(variables)})
            output = _decision_output(model["dmnXml"], decision_id, [dict(read_variables(each)) for each in rules])
        return Decision(decision_id=decision_id, output=output, raw={"result": rules})

    async def complete_user_task(self, key: str, variables: dict[str, Any], action: str | None) -> None:
        if action is not None:
            raise no_counterpart("a user task's action: send it as a variable")
        await self._rest.send("POST", f"/task/{segment(key)}/complete", {"variables": write_variables(variables)})

    async def resolve_incident(self, key: str, retries: int) -> None:
        with expected():
            incident = await self._rest.read(f"/incident/{segment(key)}")
            # An incident in a called process has a copy in each caller.
            if (cause := incident["rootCauseIncidentId"] or key) != key:
                return await self.resolve_incident(cause, retries)
            place = _RETRIED_AT.get(incident["incidentType"])
        if place is None:
            await self._rest.send("DELETE", f"/incident/{segment(key)}")
        else:
            await self._rest.send("PUT", f"{place}/{segment(incident['configuration'])}/retries", {"retries": retries})
        return None

    async def search(self, kind: SearchKind, filters: Mapping[str, Any], tenant: str, size: int, cursor: Any) -> Page:
        return await search(self._rest, kind, filters, tenant, size, cursor)

    async def _is_superseded(self, deployment: Mapping[str, Any]) -> bool:
        if deployment["deployedProcessDefinitions"] or deployment["deployedDecisionDefinitions"]:
            return False  # It was made just now.
        for kind in ("process", "decision"):
            for row in await self._rest.read(f"/{kind}-definition", {"deploymentId": deployment["id"]}):
                if (await self._rest.read(latest(kind, row["key"], tenant_of(row))))["id"] != row["id"]:
                    return True
        return False

    async def _definition_path(self, start: Start) -> str:
        if start.version is None:
            return latest("process", start.process_id, start.tenant)
        query = {"key": start.process_id, "version": start.version, **for_tenant(start.tenant, "tenantIdIn")}
        if not (rows := await self._rest.read("/process-definition", query)):
            raise NotFound(f"version {start.version} of process {start.process_id!r} is not deployed", 404)
        with expected():
            return f"/process-definition/{segment(rows[0]['id'])}"

    async def _execution(self, key: str) -> str:
        """Variables belong to executions. An instance is one, and an element instance has one."""
        try:
            await self._rest.read(f"/execution/{segment(key)}")
        except NotFound:
            element = await self._rest.read(f"/history/activity-instance/{segment(key)}")
            with expected():
                if element["endTime"] is None:
                    return str(element["executionId"])
            raise
        return key


def _as_parsed(name: str, content: bytes) -> str:
    """The engine stores a model without reading it, unless its name ends in just the right way."""
    for suffixes, namespace in (((".bpmn", ".bpmn20.xml"), BPMN), ((".dmn", ".dmn11.xml"), "www.omg.org/spec/DMN/")):
        if namespace.encode() in content:
            return name if name.endswith(suffixes) else name + suffixes[0]
    return name


def _decision_output(model: str, decision_id: str, rules: list[dict[str, Any]]) -> Any:
    """The engine gives a list of mappings. Camunda 8's shape follows from the table's outputs and hit policy."""
    decision = next(each for each in parse(model).iterfind("{*}decision") if each.get("id") == decision_id)
    table = decision.find("{*}decisionTable")
    has_one_output = table is None or len(table.findall("{*}output")) == 1
    results: list[Any] = [next(iter(rule.values()), None) if has_one_output else rule for rule in rules]
    if table is not None and table.get("hitPolicy") in _MANY_RESULTS and not table.get("aggregation"):
        return results
    return results[0] if results else None

"""The backend for Camunda 7: the calls of its other modules, and deployments, messages and decisions."""

import asyncio
import hashlib
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NoReturn

from fastapi_zeebe._client.backends.camunda7.definitions import BPMN, parse
from fastapi_zeebe._client.backends.camunda7.errors import expected, no_counterpart
from fastapi_zeebe._client.backends.camunda7.jobs import Camunda7Jobs
from fastapi_zeebe._client.backends.camunda7.processes import Camunda7Processes
from fastapi_zeebe._client.backends.camunda7.rest import for_tenant, latest, tenant_of
from fastapi_zeebe._client.backends.camunda7.user_tasks import Camunda7UserTasks
from fastapi_zeebe._client.backends.camunda7.variables import read_variables, write_variables
from fastapi_zeebe._client.commands import Publish, Upload
from fastapi_zeebe._client.document import Document
from fastapi_zeebe._client.http.channel import segment
from fastapi_zeebe._client.http.multipart import Part
from fastapi_zeebe._client.results import Deployment, Message, ProcessDefinition, Topology
from fastapi_zeebe._model.errors import NotFound
from fastapi_zeebe._model.job import DEFAULT_TENANT
from fastapi_zeebe._model.options import Backoff
from fastapi_zeebe._model.results import Decision

# A message often comes just before its instance has reached the catch event.
_MESSAGE_WAIT = 2
_MESSAGE_BACKOFF = Backoff(initial=0.02, factor=2, max=0.4)
# No instance has this variable, so a message with it as a key can only start one.
_NO_INSTANCE = write_variables({"fastapiZeebeNoCorrelationKey": True})
_DOCUMENTS = "the document store: send a small file as a variable of type bytes"
_MANY_RESULTS = ("COLLECT", "RULE ORDER", "OUTPUT ORDER")


class Camunda7(Camunda7Jobs, Camunda7Processes, Camunda7UserTasks):
    """The backend for Camunda 7. It has the attributes and methods of `Camunda8`."""

    has_bytes = True
    drops_repeated_messages = False
    search_lags = False

    async def count_partitions(self) -> tuple[int, int]:
        await self.topology()
        return 1, 1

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
        files = [
            Part(f"file{index}", _name_for_engine(filename, content), content)
            for index, (filename, content) in enumerate(resources.items())
        ]
        answer = await self._rest.upload("/deployment/create", fields, files)
        with expected():
            # After a rollback, these files are unchanged but another set has deployed later versions of their models.
            if await self._is_superseded(answer):
                again = fields | {"enable-duplicate-filtering": "false"}
                answer = await self._rest.upload("/deployment/create", again, files)
            rows = await self._rest.send("GET", f"/process-definition?deploymentId={segment(answer['id'])}")
            processes = [_read_definition(row) for row in rows]
            return Deployment(key=answer["id"], tenant_id=tenant, processes=processes, raw=answer)

    async def delete_resource(self, key: str) -> None:
        # Not `cascade`, which would delete running instances and their history.
        await self._rest.send("DELETE", f"/deployment/{segment(key)}")

    async def publish_message(self, message: Publish) -> Message:
        give_up_at, attempts = time.monotonic() + min(message.time_to_live, _MESSAGE_WAIT), 0
        while True:
            try:
                return await self.correlate_message(message)
            except NotFound as error:
                if time.monotonic() >= give_up_at:
                    hint = "Camunda 7 keeps no message for later, and its key must be the instance's business id"
                    raise NotFound(f"{error}; {hint}", error.status, error.title, error.detail) from None
            await asyncio.sleep(_MESSAGE_BACKOFF.delay(attempts))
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

    async def evaluate_decision(self, decision_id: str, variables: dict[str, Any], tenant: str) -> Decision:
        model = await self._rest.read(f"{latest('decision', decision_id, tenant)}/xml")
        with expected():
            path = f"/decision-definition/{segment(model['id'])}/evaluate"
            rules = await self._rest.send("POST", path, {"variables": write_variables(variables)})
            output = _decision_output(model["dmnXml"], decision_id, [dict(read_variables(rule)) for rule in rules])
        return Decision(decision_id=decision_id, output=output, raw={"result": rules})

    async def request(self, method: str, target: str, body: Any) -> bytes:
        answer: bytes = await self._rest.send(method, target, body, binary=True)
        return answer

    async def upload_document(self, upload: Upload, expires_at: datetime | None) -> NoReturn:
        raise no_counterpart(_DOCUMENTS)

    async def open_document(self, document: Document) -> NoReturn:
        raise no_counterpart(_DOCUMENTS)

    async def delete_document(self, document: Document) -> NoReturn:
        raise no_counterpart(_DOCUMENTS)

    async def _is_superseded(self, deployment: Mapping[str, Any]) -> bool:
        if deployment["deployedProcessDefinitions"] or deployment["deployedDecisionDefinitions"]:
            return False  # It was made just now.
        for kind in ("process", "decision"):
            for row in await self._rest.read(f"/{kind}-definition", {"deploymentId": deployment["id"]}):
                if (await self._rest.read(latest(kind, row["key"], tenant_of(row))))["id"] != row["id"]:
                    return True
        return False


def _read_definition(row: Mapping[str, Any]) -> ProcessDefinition:
    return ProcessDefinition(
        key=row["id"],
        process_id=row["key"],
        version=row["version"],
        resource_name=row["resource"],
        tenant_id=tenant_of(row),
        raw=row,
    )


def _name_for_engine(name: str, content: bytes) -> str:
    """The engine stores a model without reading it, unless its name ends in just the right way."""
    for suffixes, namespace in (((".bpmn", ".bpmn20.xml"), BPMN), ((".dmn", ".dmn11.xml"), "www.omg.org/spec/DMN/")):
        if namespace.encode() in content:
            return name if name.endswith(suffixes) else name + suffixes[0]
    return name


def _decision_output(model: str, decision_id: str, rules: list[dict[str, Any]]) -> Any:
    """The engine gives a list of mappings. Camunda 8's shape follows from the table's outputs and hit policy."""
    decision = next(element for element in parse(model).iterfind("{*}decision") if element.get("id") == decision_id)
    table = decision.find("{*}decisionTable")
    has_one_output = table is None or len(table.findall("{*}output")) == 1
    results: list[Any] = [next(iter(rule.values()), None) if has_one_output else rule for rule in rules]
    if table is not None and table.get("hitPolicy") in _MANY_RESULTS and not table.get("aggregation"):
        return results
    return results[0] if results else None

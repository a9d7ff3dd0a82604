"""The backend for Camunda 8: the calls of its other modules, and deployments, messages and decisions."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from fastapi_zeebe._client.backends.camunda8.answers import expected, read_definition
from fastapi_zeebe._client.backends.camunda8.base import given
from fastapi_zeebe._client.backends.camunda8.documents import Camunda8Documents
from fastapi_zeebe._client.backends.camunda8.incidents import Camunda8Incidents
from fastapi_zeebe._client.backends.camunda8.jobs import Camunda8Jobs
from fastapi_zeebe._client.backends.camunda8.processes import Camunda8Processes
from fastapi_zeebe._client.backends.camunda8.user_tasks import Camunda8UserTasks
from fastapi_zeebe._client.commands import Publish
from fastapi_zeebe._client.http.channel import milliseconds, segment
from fastapi_zeebe._client.http.multipart import Part
from fastapi_zeebe._client.results import Deployment, Message
from fastapi_zeebe._model.errors import Conflict, EngineRejected, EngineUnavailable
from fastapi_zeebe._model.results import Decision


class Camunda8(Camunda8Jobs, Camunda8Processes, Camunda8UserTasks, Camunda8Incidents, Camunda8Documents):
    """The backend for Camunda 8.

    Attributes:
        has_bytes: The engine has a variable type for bytes.
        drops_repeated_messages: A message that is sent again with its id takes effect once.
        search_lags: What was just done may be missing from a search or a read by key.
    """

    has_bytes = False
    drops_repeated_messages = True
    search_lags = True

    async def deploy(self, resources: Mapping[str, bytes], tenant: str) -> Deployment:
        files = [Part("resources", name, content) for name, content in resources.items()]
        answer = await self._channel.upload("/deployments", {"tenantId": tenant}, files)
        with expected():
            definitions = filter(None, (resource.get("processDefinition") for resource in answer["deployments"]))
            processes = [read_definition(definition) for definition in definitions]
            decisions = filter(None, (resource.get("decisionDefinition") for resource in answer["deployments"]))
            self._distribution.begin(tenant, {process.process_id: process.version for process in processes})
            self._distribution.begin(tenant, {decision["decisionDefinitionId"]: None for decision in decisions})
            return Deployment(key=answer["deploymentKey"], tenant_id=tenant, processes=processes, raw=answer)

    async def delete_resource(self, key: str) -> None:
        await self._channel.send("POST", f"/resources/{segment(key)}/deletion", {})
        self._distribution.forget()

    async def publish_message(self, message: Publish) -> Message:
        body = _write_message(message) | given(timeToLive=milliseconds(message.time_to_live), messageId=message.id)
        try:
            answer = await self._channel.send("POST", "/messages/publication", body)
        except Conflict as error:
            if "ALREADY_EXISTS" in error.title + error.detail:
                return Message(key=None, id=message.id, duplicate=True)
            raise EngineUnavailable(f"the gateway could not route the message (409 {error.title})") from None
        with expected():
            return Message(key=answer["messageKey"], id=message.id)

    async def correlate_message(self, message: Publish) -> Message:
        answer = await self._channel.send("POST", "/messages/correlation", _write_message(message))
        with expected():
            return Message(key=answer["messageKey"], process_instance_key=answer["processInstanceKey"])

    async def broadcast_signal(self, name: str, variables: dict[str, Any], tenant: str) -> None:
        body = {"signalName": name, "variables": variables, "tenantId": tenant}
        await self._channel.send("POST", "/signals/broadcast", body)

    async def evaluate_decision(self, decision_id: str, variables: dict[str, Any], tenant: str) -> Decision:
        body = {"decisionDefinitionId": decision_id, "variables": variables, "tenantId": tenant}
        send = partial(self._channel.send, "POST", "/decision-definitions/evaluation", body)
        answer = await self._distribution.wait_out(send, tenant, decision_id)
        with expected():
            if failure := answer.get("failureMessage"):
                raise EngineRejected(f"decision {decision_id!r} failed: {failure}", 200, "DECISION_FAILED", failure)
            return Decision(decision_id=decision_id, output=json.loads(answer["output"]), raw=answer)

    async def request(self, method: str, target: str, body: Any) -> bytes:
        answer: bytes = await self._channel.send(method, target, body, binary=True)
        return answer

    async def aclose(self) -> None:
        await self._channel.aclose()


def _write_message(message: Publish) -> dict[str, Any]:
    return {
        "name": message.name,
        "correlationKey": message.correlation_key,
        "variables": message.variables,
        "tenantId": message.tenant,
    }

"""The client's calls on Camunda 8."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fastapi_zeebe._client.admission import Lane
from fastapi_zeebe._client.backends.camunda8.answers import ROW_READERS, expected, read_definition, read_instance
from fastapi_zeebe._client.backends.camunda8.filters import with_business_id_as_variable, write_filter
from fastapi_zeebe._client.backends.camunda8.jobs import Camunda8Jobs, given
from fastapi_zeebe._client.commands import Page, Publish, SearchKind, Start
from fastapi_zeebe._client.http.channel import milliseconds, segment
from fastapi_zeebe._model.errors import Conflict, EngineRejected, EngineUnavailable, OutcomeUnknown
from fastapi_zeebe._model.job import BUSINESS_ID, START_ID
from fastapi_zeebe._model.results import Decision, Deployment, Message, ProcessInstance


class Camunda8(Camunda8Jobs):
    has_bytes = False
    drops_repeated_messages = True

    async def deploy(self, resources: Mapping[str, bytes], tenant: str) -> Deployment:
        files = [("resources", name, content) for name, content in resources.items()]
        answer = await self._channel.upload("/deployments", {"tenantId": tenant}, files)
        with expected():
            definitions = filter(None, (each.get("processDefinition") for each in answer["deployments"]))
            processes = [read_definition(each) for each in definitions]
            return Deployment(key=answer["deploymentKey"], tenant_id=tenant, processes=processes, raw=answer)

    async def delete_resource(self, key: str) -> None:
        await self._channel.send("POST", f"/resources/{segment(key)}/deletion", {})

    async def start_process(self, start: Start) -> ProcessInstance:
        body = given(
            processDefinitionId=start.process_id,
            processDefinitionVersion=start.version,
            variables=start.variables,
            tenantId=start.tenant,
            tags=list(start.tags) or None,
        )
        if start.business_id is not None:
            version = await self._known_version()
            if version >= (8, 9):
                body["businessId"] = start.business_id
            if version < (8, 10):  # Until then, a job does not tell its instance's business id.
                body["variables"] = start.variables | {BUSINESS_ID: start.business_id}
        if start.timeout is None:
            answer = await self._channel.send("POST", "/process-instances", body)
        else:
            wait = milliseconds(start.timeout)
            body |= given(awaitCompletion=True, requestTimeout=wait, fetchVariables=list(start.fetch) or None)
            timeout = start.timeout + self._channel.timeout
            answer = await self._channel.send("POST", "/process-instances", body, Lane.WAIT, timeout)
        with expected():
            instance = read_instance(answer)
        return (
            instance if instance.business_id == start.business_id else replace(instance, business_id=start.business_id)
        )

    async def find_process(self, start_id: str, tenant: str) -> str | None:
        page = await self.search("variables", {"name": START_ID, "value": start_id}, tenant, 100, None)
        # A call activity's child has a copy of the variable; 8.8 does not tell which instance is the root.
        keys = [row.raw.get("rootProcessInstanceKey") or row.process_instance_key for row in page.items]
        return min(keys, key=int, default=None)

    async def cancel_process(self, key: str) -> None:
        await self._channel.send("POST", f"/process-instances/{segment(key)}/cancellation", {})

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

    async def set_variables(self, key: str, variables: dict[str, Any], local: bool) -> None:
        body = {"variables": variables, "local": local}
        await self._channel.send("PUT", f"/element-instances/{segment(key)}/variables", body)

    async def evaluate_decision(self, decision_id: str, variables: dict[str, Any], tenant: str) -> Decision:
        body = {"decisionDefinitionId": decision_id, "variables": variables, "tenantId": tenant}
        answer = await self._channel.send("POST", "/decision-definitions/evaluation", body)
        with expected():
            if failure := answer.get("failureMessage"):
                raise EngineRejected(f"decision {decision_id!r} failed: {failure}", 200, "DECISION_FAILED", failure)
            return Decision(decision_id=decision_id, output=json.loads(answer["output"]), raw=answer)

    async def complete_user_task(self, key: str, variables: dict[str, Any], action: str | None) -> None:
        body = given(variables=variables, action=action)
        await self._channel.send("POST", f"/user-tasks/{segment(key)}/completion", body)

    async def resolve_incident(self, key: str, retries: int) -> None:
        path = f"/incidents/{segment(key)}/resolution"
        try:
            await self._channel.send("POST", path, {})
        except Conflict:
            answer = await self._channel.send("POST", "/incidents/search", {"filter": {"incidentKey": key}})
            with expected():
                job_key = next((each.get("jobKey") for each in answer["items"]), None)
            if job_key is None:
                raise
            await self._channel.send("PATCH", f"/jobs/{segment(job_key)}", {"changeset": {"retries": retries}})
            await self._channel.send("POST", path, {})

    async def search(self, kind: SearchKind, filters: Mapping[str, Any], tenant: str, size: int, cursor: Any) -> Page:
        wanted = write_filter(kind, {"tenant_id": tenant, **filters})
        if kind == "process-instances" and "businessId" in wanted and await self._known_version() < (8, 9):
            wanted = with_business_id_as_variable(wanted)
        path = "/variables/search?truncateValues=false" if kind == "variables" else f"/{kind}/search"
        answer = await self._channel.send("POST", path, {"filter": wanted, "page": given(limit=size, after=cursor)})
        with expected():
            items = [ROW_READERS[kind](await self._whole(item)) for item in answer["items"]]
            # A full page may be the last, and then still has a cursor; an empty one follows it.
            return Page(items, answer["page"].get("endCursor") if len(items) >= size else None)

    async def aclose(self) -> None:
        await self._channel.aclose()

    async def _whole(self, row: dict[str, Any]) -> Any:
        """A gateway that does not know `truncateValues` shortens a long variable, which is then no longer JSON."""
        if not row.get("isTruncated"):
            return row
        return await self._channel.send("GET", f"/variables/{segment(row['variableKey'])}")

    async def _known_version(self) -> tuple[int, int]:
        while self._version is None:
            try:
                await self.topology()
            except OutcomeUnknown as error:  # The call that needs the version was surely not sent.
                raise EngineUnavailable(f"the gateway's version could not be read: {error}") from None
        return self._version


def _write_message(message: Publish) -> dict[str, Any]:
    return {
        "name": message.name,
        "correlationKey": message.correlation_key,
        "variables": message.variables,
        "tenantId": message.tenant,
    }

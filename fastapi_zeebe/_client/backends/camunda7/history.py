"""What only the engine's history knows: whether a start was applied, and how an instance ended."""

import asyncio
import base64
import uuid
from contextlib import suppress
from typing import Any

from fastapi_zeebe._client.backends.camunda7.errors import expected
from fastapi_zeebe._client.backends.camunda7.rest import Rest, tenant_of
from fastapi_zeebe._client.http.channel import segment
from fastapi_zeebe._model.errors import ConfigurationError, Conflict, EngineRejected, EngineUnavailable, OutcomeUnknown
from fastapi_zeebe._model.job import START_ID
from fastapi_zeebe._model.options import Backoff

_VARIABLES = "/history/variable-instance"
_UNPARSED = {"deserializeValues": "false"}
_POLL_BACKOFF = Backoff(initial=0.02, factor=1.5, max=0.5)


async def with_bytes(rest: Rest, variables: list[Any]) -> list[Any]:
    """Fill in the values of Bytes variables, which the history lists without them."""
    for variable in variables:
        if variable["type"] == "Bytes":
            content = await rest.read(f"{_VARIABLES}/{segment(variable['id'])}/data", binary=True)
            variable["value"] = base64.b64encode(content).decode()
    return variables


class History:
    """Reads the engine's history tables."""

    def __init__(self, rest: Rest) -> None:
        self._rest = rest
        self._keeps_variables: bool | None = None

    async def find_process(self, start_id: str, tenant: str) -> str | None:
        query = {"variableName": START_ID, "variableValue": start_id, "includeDeleted": True}
        rows = await self._rest.read(_VARIABLES, query | _UNPARSED)
        with expected():
            # A call activity's child may have a copy of the variable.
            keys = [
                row["rootProcessInstanceId"] or row["processInstanceId"] for row in rows if tenant_of(row) == tenant
            ]
        if keys or await self._has_variables():
            return next(iter(keys), None)
        body = {"variables": [{"name": START_ID, "operator": "eq", "value": start_id}], "rootProcessInstances": True}
        rows = await self._rest.read("/process-instance", body=body)
        with expected():
            if running := [str(row["id"]) for row in rows if tenant_of(row) == tenant]:
                return running[0]
        raise ConfigurationError(
            "the engine keeps no history of variables, so it cannot tell whether an instance has run and ended: "
            "its history level must be 'audit' or 'full'"
        )

    async def result(self, key: str, timeout: float) -> dict[str, Any]:
        """The typed variables of an instance, once it has ended. It has started, so never raise `EngineUnavailable`."""
        try:
            async with asyncio.timeout(timeout):
                looks = 0
                while True:
                    await asyncio.sleep(_POLL_BACKOFF.delay(looks))
                    looks += 1
                    with suppress(EngineUnavailable), expected():
                        state = (await self._rest.read(f"/history/process-instance/{segment(key)}"))["state"]
                        if state == "COMPLETED":
                            return await self._final_variables(key)
                        if state.endswith("TERMINATED"):
                            break
        except TimeoutError:
            raise OutcomeUnknown(f"instance {key} did not end within {timeout:g} s, and runs on") from None
        except EngineRejected as error:
            raise OutcomeUnknown(f"instance {key} runs, but the history does not show its end: {error}") from None
        raise Conflict(f"instance {key} was cancelled before its end", 409)

    async def variables(self, key: str) -> dict[str, Any]:
        """An instance's own typed variables, without those that are local to an element."""
        rows = await self._rest.read(_VARIABLES, {"processInstanceId": key, "executionIdIn": key} | _UNPARSED)
        rows = [row for row in rows if not row["taskId"]]
        return {row["name"]: row for row in await with_bytes(self._rest, rows)}

    async def _final_variables(self, key: str) -> dict[str, Any]:
        if not (variables := await self.variables(key)):  # It has a start id at least.
            raise EngineRejected("the engine keeps no history of variables")
        return variables

    async def _has_variables(self) -> bool:
        """Whether the history keeps variables. The REST API does not tell the history level."""
        if self._keeps_variables is None:
            earlier = await self._rest.read(_VARIABLES, {"variableName": START_ID, "maxResults": 1} | _UNPARSED)
            self._keeps_variables = bool(earlier) or await self._records_a_variable()
        return self._keeps_variables

    async def _records_a_variable(self) -> bool:
        """Test it with a stand-alone task, which affects no process. An empty history may just be a new one."""
        task = str(uuid.uuid4())
        await self._rest.send("POST", "/task/create", {"id": task, "name": "fastapi-zeebe: is history kept?"})
        try:
            await self._rest.send("PUT", f"/task/{task}/localVariables/probe", {"type": "Boolean", "value": True})
            return bool(await self._rest.read(_VARIABLES, {"taskIdIn": task} | _UNPARSED))
        finally:
            await self._rest.send("DELETE", f"/task/{task}")

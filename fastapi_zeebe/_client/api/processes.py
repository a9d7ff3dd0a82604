"""Calls about process instances."""

import uuid
from collections.abc import Sequence
from typing import Any, cast

from typing_extensions import TypeVar

from fastapi_zeebe._client.api.base import BaseCalls
from fastapi_zeebe._client.commands import Start
from fastapi_zeebe._client.payloads import decoder_for, encode_payload, name_of, variable_names
from fastapi_zeebe._model.clock import Duration, seconds
from fastapi_zeebe._model.errors import NotFound, OutcomeUnknown
from fastapi_zeebe._model.handles import ProcessHandle
from fastapi_zeebe._model.job import START_ID
from fastapi_zeebe._model.results import ProcessInstance
from fastapi_zeebe._telemetry.tracing import carrier
from fastapi_zeebe._variables.encoding import enum_value

_Input = TypeVar("_Input", default=Any)
_Result = TypeVar("_Result", default=ProcessInstance)


class ProcessCalls(BaseCalls):
    async def start_process(
        self,
        process_id: str | ProcessHandle[_Input, Any],
        variables: _Input | None = None,
        *,
        business_id: str | None = None,
        version: int | None = None,
        tags: Sequence[str] = (),
        start_id: str | None = None,
    ) -> ProcessInstance:
        """Start the latest version of a process, or `version`. The current trace continues in its jobs.

        Raises `NotFound` if the process is not deployed. A start whose outcome is unknown is never repeated: it
        raises `OutcomeUnknown`, which has the `start_id` to give to `find_process`.
        """
        return await self._start(self._describe_start(process_id, variables, business_id, version, tags), start_id)

    async def start_process_and_wait(
        self,
        process_id: str | ProcessHandle[_Input, _Result],
        variables: _Input | None = None,
        *,
        result_model: type[_Result] | None = None,
        timeout: Duration = 15,
        business_id: str | None = None,
        version: int | None = None,
        tags: Sequence[str] = (),
    ) -> _Result:
        """Start a process and wait for it to end.

        Returns its final variables as `result_model` or the handle's `result`, or else the `ProcessInstance` with its
        `variables`. After `timeout` it raises `OutcomeUnknown`, and the instance runs on.
        """
        start = self._describe_start(process_id, variables, business_id, version, tags)
        start.timeout = seconds(timeout, "timeout")
        model: Any = result_model or (process_id.result if isinstance(process_id, ProcessHandle) else None)
        if model is None:
            return cast(_Result, await self._start(start, None))
        decoder = decoder_for(model, self._link.get().encoder.camel)
        start.fetch = variable_names(decoder)
        return cast(_Result, decoder(dict((await self._start(start, None)).variables), ""))

    async def find_process(self, start_id: str) -> str | None:
        """The key of the instance that the start with this id made, or `None`. The search lags behind the engine."""
        tenant = self.tenant_id
        return await self._call("find_process", lambda backend: backend.find_process(start_id, tenant), idempotent=True)

    async def cancel_process(self, key: str) -> None:
        """Cancel a running instance. Raises `NotFound` for one that has ended."""
        try:
            await self._call("cancel_process", lambda backend: backend.cancel_process(str(key)), idempotent=True)
        except OutcomeUnknown as error:
            if not isinstance(error.__context__, NotFound):  # Whichever attempt did it, the instance is gone.
                raise

    async def set_variables(self, key: str, variables: Any, *, local: bool = False) -> None:
        """Set variables of a process instance or an element instance. `local` keeps them in that scope.

        Raises `NotFound` if it has ended.
        """
        values = self._encode(variables)
        await self._call("set_variables", lambda backend: backend.set_variables(str(key), values, local))

    def _describe_start(
        self,
        process: str | ProcessHandle[Any, Any],
        variables: Any,
        business_id: str | None,
        version: int | None,
        tags: Sequence[str],
    ) -> Start:
        return Start(
            process_id=name_of(process, ProcessHandle),
            version=version,
            variables=encode_payload(process, variables, self._link.get().encoder),
            tenant=self.tenant_id,
            business_id=None if business_id is None else str(enum_value(business_id)),
            tags=[tags] if isinstance(tags, str) else tags,
        )

    async def _start(self, start: Start, start_id: str | None) -> ProcessInstance:
        connection = self._link.get()
        start.variables[START_ID] = start_id = start_id or uuid.uuid4().hex
        with connection.tracing.call("start_process", start.process_id, sends=True) as span:
            start.variables |= carrier()
            try:
                instance = await connection.repeat(lambda: connection.backend.start_process(start), idempotent=False)
            except OutcomeUnknown as error:
                error.start_id = start_id
                raise
            span.set_attribute("zeebe.process.instance_key", instance.key)
            return instance

"""Calls about process instances."""

import uuid
from collections.abc import Sequence
from typing import Any, cast

from typing_extensions import TypeVar

from fastapi_zeebe._client.api.base import SEARCH_WAIT, BaseCalls, as_list
from fastapi_zeebe._client.commands import Start
from fastapi_zeebe._client.connection import Backend
from fastapi_zeebe._client.payloads import encode_payload, name_of
from fastapi_zeebe._client.results import Form
from fastapi_zeebe._client.rows import ProcessStatus
from fastapi_zeebe._model.clock import Duration, seconds
from fastapi_zeebe._model.errors import OutcomeUnknown
from fastapi_zeebe._model.handles import ProcessHandle
from fastapi_zeebe._model.job import START_ID
from fastapi_zeebe._model.results import ProcessInstance
from fastapi_zeebe._telemetry.tracing import carrier
from fastapi_zeebe._variables.encoding import enum_value

_Input = TypeVar("_Input", default=Any)
_Result = TypeVar("_Result", default=ProcessInstance)
_Variables = TypeVar("_Variables", default=dict[str, Any])

SUBJECT = "process instance"


class ProcessCalls(BaseCalls):
    """The part of the client for process instances."""

    async def start_process(
        self,
        process_id: str | ProcessHandle[_Input, Any],
        variables: _Input | None = None,
        *,
        business_id: str | None = None,
        version: int | None = None,
        tags: Sequence[str] = (),
        start_at: Sequence[str] = (),
        start_id: str | None = None,
    ) -> ProcessInstance:
        """Start the latest version of a process, or `version`. The current trace continues in its jobs.

        With `start_at`, the instance begins at the elements with those ids, and not at its start event.

        Raises `NotFound` if the process is not deployed. A start whose outcome is unknown is never repeated: it
        raises `OutcomeUnknown`, which has the `start_id` to give to `find_process`.
        """
        start = self._describe_start(process_id, variables, business_id, version, tags, start_at)
        return await self._start(start, start_id)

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
        start_at: Sequence[str] = (),
    ) -> _Result:
        """Start a process and wait for it to end.

        Returns its final variables as `result_model` or the handle's `result`, or else the `ProcessInstance` with its
        `variables`. After `timeout` it raises `OutcomeUnknown`, and the instance runs on.
        """
        start = self._describe_start(process_id, variables, business_id, version, tags, start_at)
        start.timeout = seconds(timeout, "timeout")
        model: Any = result_model or (process_id.result if isinstance(process_id, ProcessHandle) else None)
        if model is None:
            return cast(_Result, await self._start(start, None))
        start.fetch, decode = self._variables_reader(model)
        return cast(_Result, decode((await self._start(start, None)).variables))

    async def evaluate_conditions(self, variables: Any) -> list[str]:
        """Start each process whose conditional start event is true for `variables`. Returns the instances' keys.

        Raises `ConfigurationError` on Camunda 8.8, which has no conditional events.
        """
        values, tenant = self._encode(variables), self.tenant_id
        return await self._call("evaluate_conditions", lambda backend: backend.evaluate_conditions(values, tenant))

    async def get_start_form(
        self, process_id: str | ProcessHandle[Any, Any], *, version: int | None = None, wait: Duration = SEARCH_WAIT
    ) -> Form | None:
        """The form that is linked to the start event of the latest version or of `version`, or `None`.

        Raises `NotFound` if the search has not shown the process within `wait`.
        """
        key = await self._definition_key(name_of(process_id, ProcessHandle), version, self.tenant_id, wait)
        return await self._read("get_start_form", lambda backend: backend.get_start_form(key), wait, None)

    async def get_process(
        self, key: str, *, model: type[_Variables] | None = None, wait: Duration = SEARCH_WAIT
    ) -> ProcessStatus[_Variables]:
        """Where an instance stands: its `state`, `waiting_at`, `incidents`, and `variables` as `model` or a dict.

        Raises `NotFound` if the search has not shown it within `wait`, and `InvalidVariables` if its variables do not
        fit `model`.
        """
        names, decode = self._variables_reader(model)
        status_type: Any = cast(Any, ProcessStatus)[model] if model else ProcessStatus

        async def read(backend: Backend) -> Any:
            status = await backend.get_status(str(key), names)
            # Its parts are valid already, and a model's validators must not run on their own output.
            return status_type.model_construct(
                **vars(status.instance) | {"has_incident": bool(status.incidents)},
                waiting_at=list(dict.fromkeys(status.waiting_at)),
                incidents=status.incidents,
                variables=decode(status.variables),
            )

        return cast("ProcessStatus[_Variables]", await self._read("get_process", read, wait, SUBJECT))

    async def find_process(self, start_id: str) -> str | None:
        """The key of the instance that the start with this id made, or `None`. The search lags behind the engine."""
        tenant = self.tenant_id
        return await self._call("find_process", lambda backend: backend.find_process(start_id, tenant), idempotent=True)

    async def cancel_process(self, key: str) -> None:
        """Cancel a running instance. Raises `NotFound` for one that has ended."""
        await self._remove("cancel_process", lambda backend: backend.cancel_process(str(key)), SUBJECT)

    async def set_variables(self, key: str, variables: Any, *, local: bool = False) -> None:
        """Set variables of a process instance or an element instance. `local` keeps them in that scope.

        Raises `NotFound` if it has ended.
        """
        values = self._encode(variables)
        await self._call(
            "set_variables", lambda backend: backend.set_variables(str(key), values, local), subject=SUBJECT
        )

    async def _definition_key(self, process_id: str, version: int | None, tenant: str, wait: Duration) -> str:
        return await self._read(
            "search process-definitions",
            lambda backend: backend.find_definition(process_id, version, tenant),
            wait,
            None,
        )

    def _describe_start(
        self,
        process: str | ProcessHandle[Any, Any],
        variables: Any,
        business_id: str | None,
        version: int | None,
        tags: Sequence[str],
        start_at: Sequence[str],
    ) -> Start:
        return Start(
            process_id=name_of(process, ProcessHandle),
            version=version,
            variables=encode_payload(process, variables, self._link.get().encoder),
            tenant=self.tenant_id,
            business_id=None if business_id is None else str(enum_value(business_id)),
            tags=as_list(tags),
            start_at=as_list(start_at),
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

"""The client that apps call."""

import copy
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self, cast

from typing_extensions import TypeVar

from fastapi_zeebe._client.connection import Connection, Link
from fastapi_zeebe._client.http.in_process import EmbeddedTransport
from fastapi_zeebe._client.resources import Resource, read_resources
from fastapi_zeebe._model.backend import Backend, Publish, SearchKind, Start
from fastapi_zeebe._model.clock import Duration, seconds
from fastapi_zeebe._model.errors import ConfigurationError, NotFound, OutcomeUnknown
from fastapi_zeebe._model.job import MESSAGE_TRACE, START_ID, running_job
from fastapi_zeebe._model.outcomes import BpmnError, Complete, Fail, ThrowError
from fastapi_zeebe._model.protocols import surrounding_rig
from fastapi_zeebe._model.results import (
    Decision,
    Deployment,
    Found,
    FoundVariable,
    Message,
    ProcessDefinition,
    ProcessInstance,
    Topology,
)
from fastapi_zeebe._settings.settings import ZeebeSettings
from fastapi_zeebe._telemetry.tracing import carrier
from fastapi_zeebe._variables.decoding import Decoder
from fastapi_zeebe._variables.encoding import enum_value

if TYPE_CHECKING:
    from fastapi_zeebe._client.blocking import BlockingClient

_T = TypeVar("_T")
_Result = TypeVar("_Result", default=ProcessInstance)

_PAGE_SIZE = 100


@dataclass(frozen=True, slots=True)
class _JobRef:
    key: str
    lease_token: str | None


class ZeebeClient:
    """Starts processes, sends messages, and makes the engine's other calls.

    In an app, get it from `Depends(get_client)`. In a script, `async with ZeebeClient(**settings) as client`.

    `variables` are a mapping, a model or a dataclass. A call raises `EngineUnavailable` where it was surely not
    applied, `OutcomeUnknown` where it may have been, and `EngineRejected` where the engine refused it.
    """

    def __init__(self, **settings: Any) -> None:
        self._settings = settings
        self._link = Link("use `async with ZeebeClient() as client`, or a plain `with` for `client.sync`")
        self._tenant: str | None = settings.get("tenant_id")
        self._blocking_exit = ExitStack()

    @classmethod
    def _on(cls, link: Link) -> Self:
        client = cls()
        client._link = link
        return client

    async def __aenter__(self) -> Self:
        if self._link.connection is not None:
            raise ConfigurationError("the client is open already: use it without `async with`")
        if harness := surrounding_rig.get():
            rig, loop = harness
            settings = ZeebeSettings.load({**self._settings, **rig.settings})
            self._link.connection = Connection(settings, EmbeddedTransport(rig.gateway), loop)
        else:
            self._link.connection = Connection(ZeebeSettings.load(self._settings))
        return self

    async def __aexit__(self, *_: object) -> None:
        connection, self._link.connection = self._link.get(), None
        await connection.backend.aclose()

    def __enter__(self) -> Self:
        """For a script with no event loop, which then calls `client.sync`."""
        from anyio.from_thread import start_blocking_portal

        with ExitStack() as stack:
            stack.enter_context(stack.enter_context(start_blocking_portal()).wrap_async_context_manager(self))
            self._blocking_exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._blocking_exit.close()

    @property
    def sync(self) -> "BlockingClient":
        """The same calls, blocking, for `def` routes and handlers."""
        from fastapi_zeebe._client.blocking import BlockingClient

        return BlockingClient(self)

    @property
    def tenant_id(self) -> str:
        """The one given to `for_tenant` or to the constructor, else the running job's, else the setting."""
        job = running_job.get()
        return self._tenant or (job.tenant_id if job else self._link.get().settings.tenant_id)

    def for_tenant(self, tenant_id: str) -> Self:
        """The same client, on the same connections, for another tenant."""
        if not tenant_id:
            raise ValueError("for_tenant needs a tenant id")
        client = copy.copy(self)
        client._tenant = tenant_id
        return client

    async def start_process(
        self,
        process_id: str,
        variables: Any = None,
        *,
        business_id: str | None = None,
        version: int | None = None,
        tags: Sequence[str] = (),
        start_id: str | None = None,
    ) -> ProcessInstance:
        """Start the latest version of a process, or `version`. The current trace continues in its jobs.

        A start whose fate is unknown is never repeated: `OutcomeUnknown` has the `start_id` for `find_process`.
        """
        return await self._start(self._describe(process_id, variables, business_id, version, tags), start_id)

    async def start_process_and_wait(
        self,
        process_id: str,
        variables: Any = None,
        *,
        result_model: type[_Result] | None = None,
        timeout: Duration = 15,
        business_id: str | None = None,
        version: int | None = None,
        tags: Sequence[str] = (),
    ) -> _Result:
        """Start a process and wait for its end. Gives the instance with its `variables`, or those as `result_model`.

        After `timeout` it raises `OutcomeUnknown`, and the instance runs on.
        """
        start = self._describe(process_id, variables, business_id, version, tags)
        start.timeout = seconds(timeout, "timeout")
        if result_model is None:
            return cast(_Result, await self._start(start, None))
        decoder = _decoder(cast(Any, result_model), self._link.get().encoder.camel)
        start.fetch = sorted({name for pair in (decoder.fields() or {}).items() for name in pair})
        return cast(_Result, decoder(dict((await self._start(start, None)).variables), ""))

    async def find_process(self, start_id: str) -> str | None:
        """The key of the instance that a start with this id made, if any. The engine's search lags behind it."""
        tenant = self.tenant_id
        return await self._call("find_process", lambda backend: backend.find_process(start_id, tenant), harmless=True)

    async def cancel_process(self, key: str) -> None:
        """Cancel a running instance. Raises `NotFound` for one that has ended."""
        try:
            await self._call("cancel_process", lambda backend: backend.cancel_process(str(key)), harmless=True)
        except OutcomeUnknown as error:
            if not isinstance(error.__context__, NotFound):  # Whichever attempt did it, the instance is gone.
                raise

    async def publish_message(
        self,
        name: str,
        correlation_key: str | int | uuid.UUID = "",
        variables: Any = None,
        *,
        time_to_live: Duration = 3600,
        message_id: str | None = None,
    ) -> Message:
        """Publish a message, which waits `time_to_live` for an instance. The engine drops a repeat of its id."""
        connection = self._link.get()
        with connection.tracing.call("publish_message", name, sends=True):
            message = self._message(name, correlation_key, variables)
            message.id = str(uuid.uuid4() if message_id in (None, "") else message_id)
            message.time_to_live = seconds(time_to_live, "time_to_live")
            # The engine remembers an id only while the message lives, which must outlast our attempts.
            remembered = message.time_to_live >= 2 * connection.settings.request_timeout
            harmless = remembered and connection.backend.drops_repeated_messages
            sent = await connection.repeat(lambda: connection.backend.publish_message(message), harmless=harmless)
            # Only an earlier attempt of this very call can have used an id that we made up.
            return replace(sent, duplicate=False) if sent.duplicate and message_id in (None, "") else sent

    async def correlate_message(
        self, name: str, correlation_key: str | int | uuid.UUID = "", variables: Any = None
    ) -> Message:
        """Give a message to an instance that waits for it now. Raises `NotFound` if none does."""
        connection = self._link.get()
        with connection.tracing.call("correlate_message", name, sends=True):
            message = self._message(name, correlation_key, variables)
            return await connection.repeat(lambda: connection.backend.correlate_message(message), harmless=False)

    async def broadcast_signal(self, name: str, variables: Any = None) -> None:
        """Send a signal to everything that waits for it."""
        connection = self._link.get()
        with connection.tracing.call("broadcast_signal", name, sends=True):
            signal = self._message(name, "", variables)
            await connection.repeat(
                lambda: connection.backend.broadcast_signal(name, signal.variables, signal.tenant), harmless=False
            )

    async def deploy(self, *resources: Resource) -> Deployment:
        """Deploy paths, patterns, or mappings of name to content: all or none. An unchanged one keeps its version."""
        contents, tenant = read_resources(resources), self.tenant_id
        if not contents:
            raise ConfigurationError("deploy needs at least one file")
        return await self._call("deploy", lambda backend: backend.deploy(contents, tenant), harmless=True)

    async def delete_resource(self, key: str) -> None:
        """Delete a process definition, a decision graph or a form. On Camunda 7, the key is a deployment's."""
        await self._call("delete_resource", lambda backend: backend.delete_resource(str(key)), harmless=True)

    async def set_variables(self, key: str, variables: Any, *, local: bool = False) -> None:
        """Set variables of a process instance or an element instance. `local` keeps them in that scope."""
        values = self._encode(variables)
        await self._call("set_variables", lambda backend: backend.set_variables(str(key), values, local))

    async def evaluate_decision(self, decision_id: str, variables: Any = None) -> Decision:
        """Evaluate the latest version of a DMN decision. One that fails raises `EngineRejected`."""
        values, tenant = self._encode(variables), self.tenant_id
        return await self._call(
            "evaluate_decision", lambda backend: backend.evaluate_decision(decision_id, values, tenant), harmless=True
        )

    async def complete_user_task(self, key: str, variables: Any = None, *, action: str | None = None) -> None:
        """Complete a user task. A listener's denial raises `Conflict`."""
        values = self._encode(variables)
        await self._call("complete_user_task", lambda backend: backend.complete_user_task(str(key), values, action))

    async def resolve_incident(self, key: str, *, retries: int = 1) -> None:
        """Resolve an incident. Its job, if it has run out of retries, gets `retries` first."""
        await self._call("resolve_incident", lambda backend: backend.resolve_incident(str(key), retries))

    async def complete_job(self, key: str, variables: Any = None, *, lease_token: str | None = None) -> None:
        """Complete a job, such as one that a handler deferred. With `fencing`, give its `job.lease_token`."""
        await self._report("complete_job", key, lease_token, Complete(self._encode(variables)))

    async def fail_job(
        self,
        key: str,
        *,
        retries: int,
        message: str = "",
        backoff: Duration = 0,
        variables: Any = None,
        lease_token: str | None = None,
    ) -> None:
        """Fail a job. `retries` is how many are left, so 0 raises an incident."""
        failure = Fail(retries, message, seconds(backoff, "backoff"), self._encode(variables))
        await self._report("fail_job", key, lease_token, failure)

    async def throw_error(
        self, key: str, code: str, message: str = "", variables: Any = None, *, lease_token: str | None = None
    ) -> None:
        """End a job with a BPMN error."""
        error = BpmnError(code, message)
        await self._report("throw_error", key, lease_token, ThrowError(error.code, message, self._encode(variables)))

    async def update_job(
        self, key: str, *, retries: int | None = None, lease: Duration | None = None, lease_token: str | None = None
    ) -> None:
        """Set a job's retries, or make its lease end `lease` from now."""
        if retries is None and lease is None:
            raise ValueError("update_job needs retries, lease or both")
        job, length = _JobRef(str(key), lease_token), None if lease is None else seconds(lease, "lease")
        await self._call("update_job", lambda backend: backend.update_job(job, retries, length), harmless=True)

    async def topology(self) -> Topology:
        """The gateway's version and the cluster's size. It also shows that the credentials work."""
        return await self._call("topology", lambda backend: backend.topology(), harmless=True)

    def search_process_instances(self, /, **filters: Any) -> AsyncIterator[ProcessInstance]:
        """Every search follows pages, within the client's tenant, and lags a little behind the engine.

        Filters are Camunda's, spelt as in Python: `process_id="order", state="ACTIVE"`, or
        `state={"$in": [...]}`, or `variables={"orderId": "A1"}`. `tenant_id=None` searches every tenant.
        """
        return self._search("process-instances", filters)

    def search_process_definitions(self, /, **filters: Any) -> AsyncIterator[ProcessDefinition]:
        return self._search("process-definitions", filters)

    def search_element_instances(self, /, **filters: Any) -> AsyncIterator[Found]:
        return self._search("element-instances", filters)

    def search_variables(self, /, **filters: Any) -> AsyncIterator[FoundVariable]:
        return self._search("variables", filters)

    def search_incidents(self, /, **filters: Any) -> AsyncIterator[Found]:
        return self._search("incidents", filters)

    def search_user_tasks(self, /, **filters: Any) -> AsyncIterator[Found]:
        return self._search("user-tasks", filters)

    def search_jobs(self, /, **filters: Any) -> AsyncIterator[Found]:
        return self._search("jobs", filters)

    def search_message_subscriptions(self, /, **filters: Any) -> AsyncIterator[Found]:
        return self._search("message-subscriptions", filters)

    async def _search(self, kind: SearchKind, filters: dict[str, Any]) -> AsyncIterator[Any]:
        wanted, tenant, cursor = self._encode(filters), self.tenant_id, None
        while True:
            page = await self._call(
                f"search {kind}",
                lambda backend: backend.search(kind, wanted, tenant, _PAGE_SIZE, cursor),
                harmless=True,
            )
            for item in page.items:
                yield item
            if (cursor := page.cursor) is None:
                return

    def _encode(self, variables: Any) -> dict[str, Any]:
        return self._link.get().encoder.variables(variables)

    def _describe(
        self, process_id: str, variables: Any, business_id: str | None, version: int | None, tags: Sequence[str]
    ) -> Start:
        return Start(
            process_id=process_id,
            version=version,
            variables=self._encode(variables),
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
                instance = await connection.repeat(lambda: connection.backend.start_process(start), harmless=False)
            except OutcomeUnknown as error:
                error.start_id = start_id
                raise
            span.set_attribute("zeebe.process.instance_key", instance.key)
            return instance

    def _message(self, name: str, correlation_key: object, variables: Any) -> Publish:
        correlation_key = enum_value(correlation_key)
        if isinstance(correlation_key, bool) or not isinstance(correlation_key, str | int | uuid.UUID):
            raise TypeError(
                f"a correlation key is a string, an integer or a UUID, not {type(correlation_key).__name__}"
            )
        values = self._encode(variables)
        if trace := carrier():
            values[MESSAGE_TRACE] = trace
        return Publish(name=name, correlation_key=str(correlation_key), variables=values, tenant=self.tenant_id)

    async def _report(
        self, operation: str, key: str, lease_token: str | None, outcome: Complete | ThrowError | Fail
    ) -> None:
        job = _JobRef(str(key), lease_token)
        # A failure that is sent twice could hit the job's next holder.
        await self._call(operation, lambda backend: backend.report(job, outcome), harmless=type(outcome) is not Fail)

    async def _call(self, operation: str, attempt: Callable[[Backend], Awaitable[_T]], *, harmless: bool = False) -> _T:
        connection = self._link.get()
        with connection.tracing.call(operation, None):
            return await connection.repeat(lambda: attempt(connection.backend), harmless=harmless)


@lru_cache(maxsize=256)
def _decoder(model: type, camel: bool) -> Decoder:
    return Decoder(model, camel=camel)

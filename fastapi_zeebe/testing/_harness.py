"""The async harness. The blocking one is derived from it."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from datetime import datetime
from functools import cache
from typing import Any, Literal, Protocol, Self, TypeAlias, TypeVar, Unpack

import httpx
from starlette.types import ASGIApp

from fastapi_zeebe._app.extension import Zeebe
from fastapi_zeebe._app.inspection import extensions_in
from fastapi_zeebe._app.lifespan import Lifespan
from fastapi_zeebe._client.client import ZeebeClient
from fastapi_zeebe._client.connection import Link
from fastapi_zeebe._client.http.in_process import EmbeddedTransport
from fastapi_zeebe._client.payloads import name_of
from fastapi_zeebe._client.resources import Resource
from fastapi_zeebe._client.results import Deployment
from fastapi_zeebe._embedded.engine import Engine, Job, JobState, Rejection
from fastapi_zeebe._handlers.agents.state import CONTEXT, ELEMENTS, RESULTS
from fastapi_zeebe._model.clock import Duration, seconds
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.handles import DecisionHandle, ProcessHandle
from fastapi_zeebe._model.job import running_job
from fastapi_zeebe._model.names import to_camel
from fastapi_zeebe._model.options import JobOptions, suggestion
from fastapi_zeebe._model.runtime import Runtime
from fastapi_zeebe._settings.keywords import KeywordsBesideDeploy
from fastapi_zeebe.testing._clock import MovableClock
from fastapi_zeebe.testing._connectors import ConnectorError
from fastapi_zeebe.testing._coverage import Coverage, coverage, coverage_of
from fastapi_zeebe.testing._errors import HarnessError
from fastapi_zeebe.testing._gateway import HarnessGateway
from fastapi_zeebe.testing._hosting import async_client, exchange, started, with_runtime
from fastapi_zeebe.testing._instances import Instance, with_called
from fastapi_zeebe.testing._mocks import MockJob, as_connector, as_sent
from fastapi_zeebe.testing._outcomes import JobOutcome, outcome_of
from fastapi_zeebe.testing._runs import Hold, Runs
from fastapi_zeebe.testing._scheduler import Scheduler
from fastapi_zeebe.testing._stand_ins import USER_TASK_JOB_TYPE, Mock, StandIns

__tracebackhide__ = True

_T = TypeVar("_T")

_SETTINGS = {
    "rest_address": "embedded",
    "api": "camunda8",
    "redis_url": None,
    "workers_enabled": True,
    "deploy_enabled": True,
    "startup_timeout": 60,
    "shutdown_delay": 0,
    "poll_wait": 365 * 86400,  # Each poll that ends is a stop on the clock's way.
}
_NO_ZEEBE = "no Zeebe runs in this app: call app.include_router(zeebe.router)"
_KINDS = {"task": "BPMN_ELEMENT", "execution_listener": "EXECUTION_LISTENER", "ad_hoc": "AD_HOC_SUB_PROCESS"}
# What an ad-hoc sub-process gives the first job of an agent.
_FIRST_TURN: dict[str, Any] = {ELEMENTS: [], RESULTS: [], CONTEXT: None}


class _HasKey(Protocol):
    @property
    def key(self) -> str: ...


Keyed: TypeAlias = str | int | _HasKey


class AsyncHarness:
    """A test harness that runs an app's own workers and client against an embedded engine.

    Each call returns once the engine, the workers and the relays have nothing left to do. Time stands still, for
    all of them, until `advance` moves it. A call raises `HarnessError` if it names something that is not there.

    Args:
        deploy: Models to deploy besides the app's own.
        now: Where the clock starts, with a time zone. By default that is the present.
        timeout: Real seconds after which a call raises `NeverIdle`. `None` waits for ever, as a debugger needs.
        search_lag: How long a change takes to show in searches, as on a cluster.
        raise_server_exceptions: Have `http` raise what a route raises, instead of giving a 500.
        settings: Any of `ZeebeSettings`. These beat the app's own.

    Attributes:
        http: An HTTP client for the app.
        client: A client for the engine.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        deploy: Resource | Sequence[Resource] = (),
        now: datetime | None = None,
        timeout: float | None = 15,
        search_lag: Duration = 0,
        raise_server_exceptions: bool = True,
        **settings: Unpack[KeywordsBesideDeploy],
    ) -> None:
        if now is not None and now.tzinfo is None:
            raise HarnessError("`now` needs a time zone")
        self._app = app
        self._timeout = timeout
        self._models = deploy if isinstance(deploy, list | tuple) else [deploy]
        self._raise_server_exceptions = raise_server_exceptions
        self._engine = Engine(multi_tenancy=True)
        self._clock = MovableClock(self._engine, now)
        self._single_jobs: set[int] = set()
        self._gateway = HarnessGateway(self._engine, self._clock, self._runs_once, seconds(search_lag, "search_lag"))
        self._runs = Runs(on_start=lambda key: self._gateway.reports.pop(key, None))
        self._options = cache(self._find_options)
        self._scheduler = Scheduler(
            self._clock, self._gateway, self._runs, timeout, lambda job_type: self._options(job_type).max_runtime
        )
        self._settings = {**_SETTINGS, **settings}
        self._extensions: dict[Zeebe, Any] = {}
        self._served: ASGIApp | None = None
        self._exits: AsyncExitStack | None = None
        self._app_exits = AsyncExitStack()
        self._link = Link("use it inside the harness's `with` block")
        self.client = ZeebeClient._on(self._link)
        self.http = async_client(self._send)

    async def __aenter__(self) -> Self:
        if self._exits is not None:
            raise HarnessError("a harness runs once: make a new one")
        try:
            self._extensions = extensions_in(self._app)
        except ConfigurationError:
            raise HarnessError(_NO_ZEEBE) from None
        if any(zeebe._live for zeebe in self._extensions):
            raise HarnessError("the app runs already, in another harness or server: close that one first")
        async with AsyncExitStack() as exits:
            exits.callback(self._close)
            await exits.enter_async_context(self._app_exits)
            await self._start_app()
            self._stand_ins = StandIns(self._engine, self._link.get().encoder, self._scheduler.fail_test)
            if self._models:
                await self.deploy(*self._models)
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._exits is not None:
            await self._exits.aclose()

    @property
    def now(self) -> datetime:
        """The time of the engine, the workers and the relays. `datetime.now()` is not changed."""
        return self._clock.utcnow()

    @property
    def coverage(self) -> Coverage:
        """What this harness's instances have reached so far."""
        return coverage_of(self._engine)

    async def settle(self) -> None:
        """Wait until all is idle, after something that did not go through the harness, such as `zeebe.resume`."""
        self._require_open()
        await self._scheduler.settle()

    async def advance(self, duration: Duration) -> None:
        """Move time on. Timers, back-offs, leases and rate windows run out in order, and all settles after each."""
        self._require_open()
        try:
            await self._scheduler.advance(round(seconds(duration, "the time to advance") * 1000))
        except Rejection as refusal:
            raise HarnessError(str(refusal)) from None

    async def deploy(self, *resources: Resource) -> Deployment:
        """Deploy more models: whatever `ZeebeClient.deploy` takes, or the XML of a BPMN file as text.

        They go to `deploy_tenants`, as the app's own do. The answer is that of the first.
        """
        self._require_open()
        named = [
            {f"model-{len(self._engine.definitions) + index + 1}.bpmn": resource}
            if isinstance(resource, str) and resource.lstrip("\ufeff \t\r\n").startswith("<")
            else resource
            for index, resource in enumerate(resources)
        ]
        tenants = self._link.get().settings.deploy_tenants
        clients = [self.client.for_tenant(tenant) for tenant in tenants] or [self.client]
        deployments = [await client.deploy(*named) for client in clients]
        return deployments[0]

    def instance(self, key: Keyed) -> Instance:
        """The instance with this key, or the one that `client.start_process` returned."""
        record = self._engine.instances.get(_number(key))
        if record is None:
            raise HarnessError(f"there is no instance {_text(key)!r}; there are {self.instances()[:10] or 'none'}")
        encoder = self._scheduler.lifespans[0].connection.encoder
        return Instance(record, self._runs.errors, lambda job_type: self._owner(job_type) is not None, encoder)

    def instances(
        self, process_id: str | ProcessHandle[Any, Any] | None = None, *, business_id: object = None
    ) -> list[Instance]:
        """The instances of a process, or of all, ended ones too, the oldest first."""
        process_id = None if process_id is None else name_of(process_id, ProcessHandle)
        deployed = [definition.id for definition in self._engine.definitions.values()]
        if process_id is not None and process_id not in deployed:
            raise HarnessError(f"no process {process_id!r} is deployed{suggestion(process_id, deployed)}")
        return [
            self.instance(record.key)
            for record in list(self._engine.instances.values())
            if record.definition.xml
            and process_id in (None, record.process_id)
            and (business_id is None or str(business_id) == record.business_id)
        ]

    def mock_job(self, type: str, result: Any = None, *, error: str | Exception | None = None) -> MockJob:
        """Answer every job of a type at once, those that wait already too, even if the app has a handler for it.

        Args:
            result: The variables of the completion, or a function that gets the `MockedJob` and returns them. It may
                raise `BpmnError`, `Retry`, `Snooze` or `Incident`. Anything else that it raises fails the test.
            error: The code of a BPMN error, or an exception to answer with.
        """
        self._require_open()
        mock = MockJob(
            result,
            error,
            engine=self._engine,
            encoder=self._link.get().encoder,
            settle=self.settle,
            on_error=self._mock_raised,
        )
        self._engine.answer_jobs(type, mock._answer)
        return mock

    def mock_connector(self, type: str, response: Any = None, *, error: str | ConnectorError | None = None) -> MockJob:
        """Answer every job of a connector's type, and apply the task's result variable and expressions as Camunda does.

        Args:
            response: The connector's raw response, or a function that gets the `MockedJob` and returns it. The
                function may raise `ConnectorError`.
            error: The connector's failure, or only its code.
        """
        self._require_open()
        return self.mock_job(type, as_connector(response, error, self._link.get().encoder, self._clock.utcnow))

    def mock_process(
        self, process_id: str | ProcessHandle[Any, Any], result: Any = None, *, error: str | Exception | None = None
    ) -> MockJob:
        """Replace a process, deployed or not, by one that ends at once. Every call activity then calls that.

        `result` and `error` are those of `mock_job`. A BPMN error goes to the call activity.
        """
        self._require_open()
        job_type = self._stand_ins.replace_process(name_of(process_id, ProcessHandle), self._tenants())
        return self.mock_job(job_type, result, error=error)

    def mock_decision(self, decision_id: str | DecisionHandle[Any, Any], result: Any = None) -> Mock:
        """Replace a decision, deployed or not, for business rule tasks and the client.

        Args:
            result: The decision's output, or a function that gets the `MockedCall` and returns it.
        """
        self._require_open()
        mock = Mock(result, self.settle)
        self._stand_ins.replace_decision(name_of(decision_id, DecisionHandle), mock, self._tenants())
        return mock

    def mock_user_task(self, element_id: str, result: Any = None) -> Mock:
        """Complete every user task at an element at once, those that wait already too. Its listeners still run.

        Args:
            result: The variables of the completion, or a function that gets the `MockedCall` and returns them.
        """
        self._require_open()
        mock = Mock(result, self.settle)
        self._stand_ins.replace_user_task(element_id, mock)
        return mock

    async def run_job(
        self,
        type: str,
        variables: Any = None,
        *,
        headers: Mapping[str, str] | None = None,
        retries: int = 3,
        tenant: str | None = None,
        business_id: str | None = None,
        kind: Literal["task", "execution_listener", "ad_hoc"] = "task",
        event: str | None = None,
        user_task: Mapping[str, Any] | None = None,
    ) -> JobOutcome:
        """Have the worker run one job without a model. It runs once, so a failure is not retried.

        Args:
            variables: A mapping by the engine's names, a model or a dataclass.
            headers: The job's task headers.
            kind: The kind of job. It is not needed for a task listener.
            event: The event of a listener's job, such as `assigning`.
            user_task: For a task listener, attributes of its `UserTask`, such as `assignee`.

        Raises:
            HarnessError: No handler has the type.
        """
        owner = self._known(type)
        is_listener = owner._declarations[type].is_task_listener
        encoder = self._link.get().encoder
        job = self._engine.create_job(
            type,
            (_FIRST_TURN if kind == "ad_hoc" else {}) | as_sent(encoder, variables),
            headers={name: str(value) for name, value in (headers or {}).items()},
            retries=retries,
            tenant_id=tenant or self._options(type).tenants[0],
            business_id=business_id,
            kind="TASK_LISTENER" if is_listener else _KINDS[kind],
            listener_event=event,
            user_task={to_camel(name): value for name, value in as_sent(encoder, user_task).items()},
        )
        self._single_jobs.add(job.key)
        await self.settle()
        if job.key not in self._runs.latest:
            if job.ended is None:
                self._engine.cancel_instance(job.instance.key)
            owner._plans(self._extensions[owner])  # Raises if an override has made a handler unusable.
            raise HarnessError(
                f"the worker did not run the job: {type!r} is mocked, paused, disabled, full or limited, "
                f"or is not polled for the tenant {job.instance.tenant_id!r}"
            )
        return self.outcome(job.key)

    def outcome(self, job: Keyed) -> JobOutcome:
        """How a job's latest run ended. `job` is a job, its key, or a job type, which means its latest job."""
        key = self._job(job).key
        return outcome_of(self._runs.latest[key], self._gateway.reports.get(key))

    def hold(self, type: str) -> Hold:
        """Park each job of a type just before its handler. It keeps its slot and lease, and counts as idle."""
        self._known(type)
        return self._runs.holds.setdefault(type, Hold(type, self.settle))

    async def release(self, held: str | Hold | _HasKey) -> None:
        """End the hold of a type, and let its jobs run. Given one of `Hold.jobs`, only that one runs."""
        holds = self._runs.holds
        name = held.type if isinstance(held, Hold) else _text(held)
        if name in holds:
            holds.pop(name)._open(None)
        elif hold := next((hold for hold in holds.values() if any(job.key == name for job in hold.jobs)), None):
            hold._open(name)
        else:
            raise HarnessError(f"{name!r} is not held{suggestion(name, list(holds))}")
        await self.settle()

    async def redeliver(self, job: Keyed) -> JobOutcome:
        """Deliver a job again with the same key, as an engine may. It can be held, deferred or already completed.

        `job` is a job, its key, or a job type, which means its latest job.
        """
        record = self._job(job)
        if record.state is JobState.ACTIVATED:
            self._engine.expire_job(record.key)
        elif record.ended is None:
            raise HarnessError(f"job {record.type!r} has failed: use advance or resolve_incident to have it run again")
        elif not self._gateway.polls.replay(record):
            raise HarnessError(f"the worker does not poll for {record.type!r}: it is paused, full or limited")
        await self.settle()
        return self.outcome(record.key)

    async def take_lease(self, job: Keyed) -> None:
        """Give a held or deferred job to another worker, for one lease. Ours finds out when it renews or reports.

        `job` is a job, its key, or a job type, which means its latest job.
        """
        record = self._job(job)
        if record.state is not JobState.ACTIVATED:
            raise HarnessError(f"job {record.type!r} has no lease to take: call hold({record.type!r}) before it starts")
        self._gateway.give_to_other_worker(record, round(self._options(record.type).lease * 1000))
        await self.settle()

    async def complete_user_task(
        self, element_id: str, variables: Any = None, *, instance: Keyed | None = None, action: str | None = None
    ) -> None:
        """Complete the user task that waits at an element. If several instances wait there, name one."""
        records = self._engine.instances.values() if instance is None else with_called(self.instance(instance)._record)
        tasks = [task for record in records for task in record.user_tasks if task.ended is None]
        jobs = [
            job for record in records for job in record.jobs if job.ended is None and job.type == USER_TASK_JOB_TYPE
        ]
        waiting: list[Any] = [*tasks, *jobs]
        found = [task for task in waiting if element_id in (task.element_id, str(task.key))]
        if not found:
            places = sorted({task.element_id for task in waiting})
            raise HarnessError(f"no user task waits at {element_id!r}; they wait at {places or 'no element'}")
        if instance is None and len({task.token.instance for task in found}) > 1:
            raise HarnessError(f"several instances wait at {element_id!r}: name one with instance=")
        if isinstance(found[0], Job):
            await self.client.complete_job(str(found[0].key), variables)
        else:
            await self.client.complete_user_task(str(found[0].key), variables, action=action)

    async def resolve_incident(self, instance: Keyed, variables: Any = None, *, retries: int = 1) -> None:
        """Resolve an instance's open incidents, as an operator would. `variables` are set first, at each incident."""
        view = self.instance(instance).assert_incident()
        for incident in [self._engine.incidents[int(found.key)] for found in view.incidents]:
            if incident.active and variables is not None:
                await self.client.set_variables(str(incident.token.key), variables)
            if incident.active:
                await self.client.resolve_incident(str(incident.key), retries=retries)

    async def begin_shutdown(self) -> None:
        """Do what SIGTERM does, while routes still answer. `advance` lets `drain_timeout` pass for held jobs."""
        self._require_open()
        for lifespan in self._scheduler.lifespans:
            lifespan.drain()
            for service in lifespan.services:
                self._clock.call_later(lifespan.connection.settings.drain_timeout, service.interrupt)
        await self.settle()

    async def restart(self) -> None:
        """Stop the app and start it again, as a rollout does. The engine, the clock and the mocks stay.

        Jobs that still run are interrupted and handed back, and holds end.
        """
        self._require_open()
        await self._app_exits.aclose()
        self._gateway.polls.release()
        self._runs.holds.clear()
        await self._start_app()

    async def _start_app(self) -> None:
        runtime = Runtime(
            clock=self._clock,
            settings=self._settings,
            transport=EmbeddedTransport(self._gateway),
            loop=asyncio.get_running_loop(),
            pause=self._scheduler.pause,
            observers=[self._runs],
            paces_starts=False,
            tracks_crashes=False,
            wrap_handler=self._runs.wrap,
        )
        app = started(with_runtime(self._app, runtime), self._timeout)
        self._served = await self._app_exits.enter_async_context(app)
        self._scheduler.lifespans = [zeebe._live.lifespan for zeebe in self._extensions if zeebe._live]
        if not self._scheduler.lifespans:
            raise HarnessError(_NO_ZEEBE)
        self._app_exits.callback(self._interrupt_jobs)
        self._connect(self._scheduler.lifespans[0])
        await self.settle()

    def _connect(self, lifespan: Lifespan) -> None:
        """Every call of a client goes through its connection's `repeat`."""

        async def repeat(attempt: Callable[[], Awaitable[_T]], **how: Any) -> _T:
            call = lifespan.connection.repeat(attempt, **how)
            return await (call if running_job.get() else self._scheduler.perform(call))

        self._link.connection = copy.copy(lifespan.connection)
        self._link.connection.repeat = repeat  # type: ignore[method-assign]

    async def _send(self, request: httpx.Request) -> httpx.Response:
        return await self._scheduler.perform(exchange(self._require_open(), request, self._raise_server_exceptions))

    def _runs_once(self, key: int) -> bool:
        return key in self._single_jobs and key in self._runs.latest

    def _mock_raised(self, key: int, error: BaseException, is_intended: bool) -> None:
        self._runs.errors[key] = error
        if not is_intended:
            self._scheduler.fail_test(error)

    def _interrupt_jobs(self) -> None:
        """What still runs at the end is held or stuck, and no test should wait `drain_timeout` for it."""
        for lifespan in self._scheduler.lifespans:
            lifespan.drain()
            for service in lifespan.services:
                service.interrupt()
            lifespan.hurry()

    def _close(self) -> None:
        self._served = self._link.connection = None
        self._gateway.close()
        coverage._merge(self.coverage._models)

    def _require_open(self) -> ASGIApp:
        if self._served is None:
            raise HarnessError("the harness is not open: use it inside its `with` block")
        return self._served

    def _tenants(self) -> set[str]:
        """Every tenant in which a mocked process or decision may be needed."""
        settings = self._link.get().settings
        deployed_to = (definition.tenant_id for definition in self._engine.definitions.values())
        return {settings.tenant_id, *settings.deploy_tenants, *deployed_to}

    def _owner(self, job_type: str) -> Zeebe | None:
        return next((zeebe for zeebe in self._extensions if job_type in zeebe._declarations), None)

    def _known(self, job_type: str) -> Zeebe:
        self._require_open()
        if (owner := self._owner(job_type)) is None:
            known = [declared for zeebe in self._extensions for declared in zeebe._declarations]
            raise HarnessError(f"no handler has the job type {job_type!r}{suggestion(job_type, known)}")
        return owner

    def _find_options(self, job_type: str) -> JobOptions:
        if (owner := self._owner(job_type)) is None:  # It was removed while one of its jobs runs.
            return JobOptions()
        settings = owner.settings
        return settings._options_for(job_type, owner._declarations[job_type].options, settings._read_environment())

    def _job(self, job: Keyed) -> Job:
        name = _text(job)
        for key, run in reversed(self._runs.latest.items()):
            if name in (run.job.key, run.job.type):
                return self._engine.jobs[key]
        types = sorted({run.job.type for run in self._runs.latest.values()})
        raise HarnessError(f"no handler has run a job {name!r}{suggestion(name, types)}")


def _text(keyed: Keyed) -> str:
    return str(getattr(keyed, "key", keyed))


def _number(keyed: Keyed) -> int:
    return int(text) if (text := _text(keyed)).isdecimal() else -1

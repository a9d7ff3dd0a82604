"""A handler as the worker runs it: middleware, then dependencies, then the function."""

import inspect
import json
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import Any

from pydantic import SecretStr
from pydantic_core import to_jsonable_python
from starlette.exceptions import HTTPException

from fastapi_zeebe._handlers.agents.turns import end_turn, take_turn
from fastapi_zeebe._handlers.call import AROUND_RESOURCE, Call
from fastapi_zeebe._handlers.plan import Host, Plan
from fastapi_zeebe._handlers.results import as_result
from fastapi_zeebe._handlers.router import Declaration, Middleware, exception_handlers_for, middleware_of
from fastapi_zeebe._model.around import OnOpen
from fastapi_zeebe._model.cancellation import as_exception
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.job import Fetch, Job
from fastapi_zeebe._model.options import JobOptions
from fastapi_zeebe._model.outcomes import Incident, Outcome, Retry
from fastapi_zeebe._model.protocols import Reserve
from fastapi_zeebe._model.thread_usage import ThreadUsage

_WORTH_A_RETRY = (408, 409, 429)


class JobHandler:
    """The `Handler` of one job type. It raises `ConfigurationError` if the handler can never work."""

    def __init__(self, declaration: Declaration, options: JobOptions, host: Host) -> None:
        self.type = declaration.type
        self.options = options
        self._declaration = declaration
        self._host = host
        self.name = declaration.name
        self.thread_usage = ThreadUsage()
        self._plan = Plan(declaration, options, host, self.thread_usage)
        if self._plan.needs_lifespan and host.state is None:
            raise ConfigurationError(
                f"{declaration.name} has a lifespan dependency, but the lifespan's state could not be found: "
                "run the app under an ASGI server or TestClient"
            )
        self._middleware: Sequence[Middleware] = ()
        around = self._plan.target.around
        self.resource = around.resource() if around else None
        self.reserve: Reserve | None = None
        if options.executor == "process":
            self.reserve = partial(host.processes.reserve, declaration.function)
            # Further jobs would only wait here, while another replica could run them.
            self.options = options.model_copy(update={"concurrency": min(options.concurrency, host.processes.size)})

    def fetch(self) -> Fetch:
        self._middleware = middleware_of(self._declaration)
        return self._current_plan().fetch

    def serial_value(self, job: Job) -> str | None:
        try:
            value = self._plan.serial_reader(job) if self._plan.serial_reader else None
        except Exception:
            return None  # The run meets the same error, and reports it.
        if value is None:
            return None
        try:
            return json.dumps(to_jsonable_python(_canonical(value), bytes_mode="hex", fallback=str), sort_keys=True)
        except Exception:
            return type(value).__name__  # Such values then all take turns, which is safe.

    def can_run(self, job: Job) -> bool:
        try:
            needed = self._current_plan().fetch
        except ConfigurationError:
            return False  # The next poll meets the same error, and logs it.
        return job.variables.fetch is needed or job.variables.fetch.covers(needed)

    def run(self, job: Job) -> Coroutine[Any, Any, Outcome]:
        plan = self._plan
        call = self._call_through_middleware if self._middleware else self._call
        if plan.is_agent:
            return take_turn(job, lambda: call(plan, job))
        return call(plan, job)

    async def handle_exception(self, job: Job, error: Exception) -> Outcome:
        for function in exception_handlers_for(self._declaration, error):
            mapped = function(job, error)
            mapped = await mapped if inspect.isawaitable(mapped) else mapped
            if isinstance(mapped, Exception):
                error = mapped
                break
            if mapped is not None:
                outcome = self._plan.results.outcome(mapped, job, checked=False)
                return end_turn(job, outcome) if self._plan.is_agent else outcome
        raise _from_http(error) if isinstance(error, HTTPException) else error

    def _current_plan(self) -> Plan:
        if self._plan.route is not None and self._plan.overrides != self._host.app.dependency_overrides:
            self._plan = Plan(self._declaration, self.options, self._host, self.thread_usage)
        return self._plan

    async def _call(self, plan: Plan, job: Job) -> Outcome:
        call = Call(plan.target, job)
        if plan.route is None:
            return await call.proceed()
        if plan.target.around is None:
            return await plan.route.run(call, call.run, self._host.app, self._host.state)
        return await plan.target.around(call, partial(self._solve, plan, call))

    async def _solve(
        self,
        plan: Plan,
        call: Call,
        endpoint: Callable[[Any], Awaitable[Outcome]],
        on_open: OnOpen,
        *,
        alone: bool = False,
    ) -> Outcome:
        async def with_resource(dependencies: dict[str, Any]) -> Outcome:
            call.dependencies = dependencies
            return await endpoint(dependencies.pop(AROUND_RESOURCE))

        route = plan.recall_route if alone else plan.route
        assert route is not None  # The hook's dependency makes both.
        return await route.run(call, with_resource, self._host.app, self._host.state, on_open)

    async def _call_through_middleware(self, plan: Plan, job: Job) -> Outcome:
        layers = self._middleware
        outcome: Outcome | None = None

        async def enter(depth: int) -> Any:
            nonlocal outcome
            if depth < len(layers):
                return await layers[depth](job, lambda _=None: enter(depth + 1))
            outcome = None
            try:
                outcome = await self._call(plan, job)
            except BaseException as error:
                raise as_exception(error)  # noqa: B904 - it is the same error, or chains it
            return as_result(outcome)

        with job.cancellation.interruptible():
            returned = await enter(0)
        if returned is not None:
            return plan.results.from_middleware(returned, job)
        if outcome is None:
            # It swallowed the exception or skipped the handler. Only an explicit result completes such a job.
            raise Retry("middleware gave no result: return what call_next returns, or {} to complete the job")
        return plan.results.from_middleware(as_result(outcome), job)  # It may have been changed in place.


def _from_http(error: HTTPException) -> Incident | Retry:
    """A dependency that is shared with routes raises these. A client error would only come again."""
    status = error.status_code
    is_permanent = 400 <= status < 500 and status not in _WORTH_A_RETRY
    return (Incident if is_permanent else Retry)(f"HTTPException {status}")


def _canonical(value: Any) -> Any:
    """Equal values of `serialize_by` must be written alike, and unequal ones not."""
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, datetime) and value.tzinfo is not None:
        return value.astimezone(UTC)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.normalize() if isinstance(value, Decimal) else value

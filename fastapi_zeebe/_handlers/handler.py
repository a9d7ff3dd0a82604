"""A handler as the worker runs it: middleware, then dependencies, then the function."""

import inspect
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from fastapi.exceptions import FastAPIError
from pydantic import SecretStr
from pydantic_core import to_jsonable_python
from starlette.exceptions import HTTPException

from fastapi_zeebe._handlers.call import NOTHING, Call, as_exception, current_call
from fastapi_zeebe._handlers.fastapi.route import JobRoute
from fastapi_zeebe._handlers.plan import Host, Plan
from fastapi_zeebe._handlers.results import as_result
from fastapi_zeebe._handlers.router import Declaration, Middleware, exception_handlers_for, middleware_of
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.job import Fetch, Job
from fastapi_zeebe._model.options import JobOptions
from fastapi_zeebe._model.outcomes import HandBack, Incident, Outcome, Retry

_WORTH_A_RETRY = (408, 409, 429)


class JobHandler:
    """`outer` is middleware around the app's own."""

    def __init__(self, declaration: Declaration, options: JobOptions, host: Host, outer: Middleware | None) -> None:
        self.type = declaration.type
        self.options = options
        self._declaration = declaration
        self._host = host
        self._outer = [outer] if outer else []
        self._plan = Plan(declaration, options, host)
        if self._plan.needs_lifespan and host.state is None:
            raise ConfigurationError(
                f"{declaration.name} has a lifespan dependency, but the lifespan's state could not be found: "
                "run the app under an ASGI server or TestClient"
            )
        self._middleware: Sequence[Middleware] = ()

    def fetch(self) -> Fetch:
        self._middleware = [*self._outer, *middleware_of(self._declaration)]
        return self._current_plan().fetch

    def serial_value(self, job: Job) -> str | None:
        try:
            value = self._plan.serial_reader(job) if self._plan.serial_reader else None
        except Exception:
            return None  # The run meets the same error, and reports it.
        if value is None:
            return None
        try:
            return json.dumps(to_jsonable_python(_one_form(value), bytes_mode="hex", fallback=str), sort_keys=True)
        except Exception:
            return type(value).__name__  # Such values then all take turns, which is safe.

    async def __call__(self, job: Job) -> Outcome:
        plan = self._current_plan()
        if job.variables.fetch is not plan.fetch and not job.variables.fetch.covers(plan.fetch):
            return HandBack()  # An override that needs more variables came while the poll was open.
        try:
            if self._middleware:
                return await self._through_middleware(plan, job)
            return await self._call(plan, job)
        except Exception as error:
            job.cancellation.settle()
            if job.cancelled:
                raise
            return await self._map(as_exception(error), plan, job)

    def _current_plan(self) -> Plan:
        if self._plan.route is not None and self._plan.overrides != self._host.app.dependency_overrides:
            self._plan = Plan(self._declaration, self.options, self._host)
        return self._plan

    async def _call(self, plan: Plan, job: Job) -> Outcome:
        job.cancellation.allow()
        call = Call(plan, job)
        if plan.route is None:
            await call.enter({})
            return call.outcome
        try:
            return await self._solve(plan.route, call)
        except Exception as error:
            if plan.recall_route is None or call.entered or job.cancelled:
                raise
            # What an earlier delivery has committed may be just what a dependency now objects to.
            job.cancellation.allow()
            return await self._solve(plan.recall_route, Call(plan, job, error))

    async def _solve(self, route: JobRoute, call: Call) -> Outcome:
        current_call.set(call)
        try:
            await route(self._host.app, self._host.state)
        except (FastAPIError, UnboundLocalError):
            if call.error is None:
                raise
        if call.error is not None:  # A dependency swallowed it, which must not make it a completion.
            raise call.error
        current_call.set(NOTHING)  # Its arguments would else stay in memory until the report is answered.
        return call.outcome

    async def _through_middleware(self, plan: Plan, job: Job) -> Outcome:
        layers = self._middleware
        done: Outcome | None = None

        async def enter(depth: int) -> Any:
            nonlocal done
            if depth < len(layers):
                return await layers[depth](job, lambda _=None: enter(depth + 1))
            done = None
            done = await self._call(plan, job)
            return as_result(done)

        job.cancellation.allow()
        returned = await enter(0)
        job.cancellation.settle()
        job.cancellation.check()
        if returned is not None:
            return plan.results.from_middleware(returned, job)
        if done is None:
            # It swallowed the exception or skipped the handler. Only an explicit result completes such a job.
            raise Retry("middleware gave no result: return what call_next returns, or {} to complete the job")
        return plan.results.from_middleware(as_result(done), job)  # It may have been changed in place.

    async def _map(self, error: Exception, plan: Plan, job: Job) -> Outcome:
        for function in exception_handlers_for(self._declaration, error):
            mapped = function(job, error)
            mapped = await mapped if inspect.isawaitable(mapped) else mapped
            if isinstance(mapped, Exception):
                error = mapped
                break
            if mapped is not None:
                return plan.results.outcome(mapped, job, checked=False)
        if isinstance(error, HTTPException):
            status = error.status_code
            raise (Incident if 400 <= status < 500 and status not in _WORTH_A_RETRY else Retry)(
                f"HTTPException {status}"
            )
        raise error


def _one_form(value: Any) -> Any:
    """Equal values of `serialize_by` must be written alike, and unequal ones not."""
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, datetime) and value.tzinfo is not None:
        return value.astimezone(UTC)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.normalize() if isinstance(value, Decimal) else value

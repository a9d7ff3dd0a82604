"""One call of a handler, from its arguments to its encoded result."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from fastapi_zeebe._model.cancellation import JobInterrupted
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.outcomes import Outcome

if TYPE_CHECKING:
    from fastapi_zeebe._handlers.plan import Plan

_T = TypeVar("_T")

AROUND_RESOURCE = "fastapi_zeebe_resource"
NOTHING: Any = object()

current_call: ContextVar["Call"] = ContextVar("fastapi_zeebe.call")


class Call:
    """Every variable is validated here, before any dependency opens.

    With an `obstacle`, which is what a dependency raised in an earlier call, it only recalls the job's outcome.
    """

    __slots__ = (
        "arguments",
        "entered",
        "error",
        "job",
        "left_open",
        "obstacle",
        "outcome",
        "plan",
        "solved",
        "thread_is_running",
    )

    def __init__(self, plan: "Plan", job: Job, obstacle: Exception | None = None) -> None:
        self.plan = plan
        self.obstacle = obstacle
        self.entered = False
        self.job = job
        self.arguments = [each.read(job) for each in plan.arguments]
        self.solved: dict[str, Any] = {}
        self.outcome: Outcome = NOTHING
        self.error: Exception | None = None
        self.thread_is_running = False
        self.left_open: tuple[object, ...] = ()

    @property
    def inputs(self) -> Mapping[str, Any]:
        # The handler's own come first, and so win.
        pairs = reversed(list(zip(self.plan.arguments, self.arguments, strict=True)))
        return {each.parameter.name: values[each.parameter.name] for of, values in pairs for each in of.inputs}

    async def enter(self, solved: dict[str, Any]) -> None:
        """The dependencies are open. Whatever goes wrong leaves as an `Exception`, so that they roll back."""
        around, cancellation = self.plan.around, self.job.cancellation
        resource = solved.pop(AROUND_RESOURCE, None)
        self.solved, self.entered = solved, True
        try:
            cancellation.check()
            if around is None:
                self.outcome = await self.proceed()
            elif self.obstacle is None:
                self.outcome = await around(self, resource)
            else:
                self.outcome = await around.recall(self, resource, self.obstacle)
        except BaseException as error:
            raise self.failed(error)  # noqa: B904 - it is the same error, or chains it
        finally:
            cancellation.settle()

    def failed(self, error: BaseException) -> Exception:
        """Note the error of the handler or of a dependency, such as a failed commit, which another may swallow."""
        self.job.cancellation.settle()
        self.error = as_exception(error)
        return self.error

    async def proceed(self) -> Outcome:
        plan, cancellation = self.plan, self.job.cancellation
        try:
            if plan.is_async:
                returned = await plan.function(**self.solved, **self.arguments[0])
            else:
                returned = await self.in_thread(partial(plan.function, **self.solved, **self.arguments[0]))
                if inspect.isawaitable(returned):  # An async function behind a decorator that hides it.
                    returned = await returned
        finally:
            cancellation.settle()
        cancellation.check()
        return plan.results.outcome(returned, self.job)

    async def in_thread(self, function: Callable[[], _T]) -> _T:
        result, was_cancellable = await self.to_thread(function)
        if was_cancellable:
            self.job.cancellation.allow()
        return result

    async def to_thread(self, function: Callable[[], _T]) -> tuple[_T, bool]:
        """Leaves the run uncancellable, and says whether it was cancellable before."""
        was_cancellable = self.job.cancellation.defer()
        self.thread_is_running = True
        result, error = await self.plan.threads.run(function)
        self.thread_is_running = False
        if error is not None:
            raise as_exception(error)
        return result, was_cancellable


def as_exception(error: BaseException) -> Exception:
    """An ordinary exception that stands for this one."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]  # A task group wraps even a lone BpmnError.
    if isinstance(error, Exception) and not isinstance(error, StopIteration | StopAsyncIteration):
        return error
    what = "was cancelled" if isinstance(error, asyncio.CancelledError) else f"raised {type(error).__name__}"
    interrupted = JobInterrupted(f"the handler {what}")
    interrupted.__cause__ = error
    return interrupted

"""One call of a handler, from its arguments to its encoded result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from fastapi_zeebe._handlers.executors.base import Executor
from fastapi_zeebe._handlers.executors.threads import Threads
from fastapi_zeebe._handlers.inputs import Arguments
from fastapi_zeebe._handlers.results import Results
from fastapi_zeebe._model.around import AroundCall, InputValue
from fastapi_zeebe._model.cancellation import as_exception
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.options import JobOptions
from fastapi_zeebe._model.outcomes import Outcome
from fastapi_zeebe._model.thread_usage import ThreadUsage

_T = TypeVar("_T")

# The name under which FastAPI supplies the value of `AroundCall.dependency`.
AROUND_RESOURCE = "fastapi_zeebe_resource"


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    """What every call of one handler needs.

    Attributes:
        arguments: Readers of the arguments that come from the job: the handler's first, then each dependency's.
        around: The hook of `store.once`, if the handler has it.
    """

    options: JobOptions
    executor: Executor
    arguments: Sequence[Arguments]
    results: Results
    around: AroundCall | None
    threads: Threads
    thread_usage: ThreadUsage


class Call:
    """One call of a handler. Making it validates every variable, before any dependency opens.

    Attributes:
        arguments: The values that `Target.arguments` read, in the same order.
        dependencies: The values of the handler's dependencies, once they are open.
        has_failed: In the latest pass through the dependencies, one of them or the handler has raised.
        thread_is_running: It waits for a thread, or was waiting for one when the event loop ended.
    """

    __slots__ = ("_target", "arguments", "dependencies", "has_failed", "job", "thread_is_running")

    def __init__(self, target: Target, job: Job) -> None:
        self._target = target
        self.dependencies: dict[str, Any] = {}
        self.job = job
        self.arguments = [reader.read(job) for reader in target.arguments]
        self.has_failed = self.thread_is_running = False

    @property
    def options(self) -> JobOptions:
        return self._target.options

    @property
    def inputs(self) -> Mapping[str, InputValue]:
        # Reversed, so that the handler's own parameter wins over a dependency's of the same name.
        pairs = reversed(list(zip(self._target.arguments, self.arguments, strict=True)))
        return {
            item.parameter.name: item.describe(values[item.parameter.name], self.job)
            for reader, values in pairs
            for item in reader.inputs
        }

    async def run(self, dependencies: dict[str, Any]) -> Outcome:
        """Call the handler with the values of its open dependencies."""
        self.dependencies = dependencies
        return await self.proceed()

    async def proceed(self) -> Outcome:
        target = self._target
        with self.job.cancellation.interruptible():
            returned = await target.executor.run(self, {**self.dependencies, **self.arguments[0]})
        return target.results.outcome(returned, self.job)

    async def in_thread(self, function: Callable[[], _T]) -> _T:
        target = self._target
        with self.job.cancellation.shielded():
            self.thread_is_running = True
            result, error = await target.threads.run(partial(target.thread_usage.measure, self.job, function))
            self.thread_is_running = False
        if error is not None:
            raise as_exception(error)
        return result

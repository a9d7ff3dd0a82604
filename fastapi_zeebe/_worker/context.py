"""What all the job types of one worker share."""

import asyncio
from collections.abc import Coroutine
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any

from fastapi_zeebe._model.backend import JobBackend
from fastapi_zeebe._model.clock import Alarm, Clock
from fastapi_zeebe._model.protocols import Coordinator
from fastapi_zeebe._settings.settings import ZeebeSettings
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe._telemetry.metrics import Metrics
from fastapi_zeebe._telemetry.tracing import Tracing
from fastapi_zeebe._variables.encoding import Encoder


@dataclass(kw_only=True)
class WorkerContext:
    """`variables` are the lifespan's context variables, of which each task gets a copy."""

    settings: ZeebeSettings
    backend: JobBackend
    coordinator: Coordinator
    encoder: Encoder
    clock: Clock
    tracing: Tracing
    metrics: Metrics
    variables: Context
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    paused_reports: set[Alarm] = field(default_factory=set)
    closed: bool = False

    def spawn(self, work: Coroutine[Any, Any, None], name: str, variables: Context | None = None) -> asyncio.Task[None]:
        """Start a task that the worker owns, and cancels when it closes."""
        task = asyncio.create_task(work, name=name, context=self.variables.copy() if variables is None else variables)
        self.tasks.add(task)
        task.add_done_callback(self._collect)
        return task

    def _collect(self, task: asyncio.Task[None]) -> None:
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("the task %r died", task.get_name(), exc_info=error)


def is_cancellation(error: BaseException) -> bool:
    """Neither sign is enough by itself.

    A `CancelledError` may leak from the app's own code, such as an `auth` callable. And on Python 3.11, a `TaskGroup`
    that failed leaves its task marked as cancelling.
    """
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and task is not None and task.cancelling() > 0

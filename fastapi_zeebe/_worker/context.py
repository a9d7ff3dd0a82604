"""What all the job types of one worker share."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Hashable, Sequence
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any

from fastapi_zeebe._model.backend import JobBackend, JobStreams
from fastapi_zeebe._model.clock import Alarm, Clock
from fastapi_zeebe._model.errors import ZeebeError
from fastapi_zeebe._model.events import RunObserver
from fastapi_zeebe._model.protocols import Coordinator
from fastapi_zeebe._settings.settings import ZeebeSettings
from fastapi_zeebe._telemetry.logs import start_task
from fastapi_zeebe._telemetry.metrics import Metrics
from fastapi_zeebe._telemetry.tracing import Tracing
from fastapi_zeebe._variables.encoding import Encoder
from fastapi_zeebe._worker.limits.shared import SharedSlots
from fastapi_zeebe._worker.pacing import LoopBreaks
from fastapi_zeebe._worker.suspects import Suspects


@dataclass(kw_only=True)
class WorkerContext:
    """The settings, the engine and the other services that every part of the worker uses.

    Attributes:
        streams_for: Gives the streams for a job type with `streaming=True`, or `None` if it is only polled.
        context_variables: Those of the lifespan. Each run and each background task gets its own copy.
        observers: Hear of each run, besides the logs, metrics and spans.
        loop_breaks: `None` turns pacing off.
        app_is_ending: Says whether the app's resources may be closed already.
        tasks: The background tasks, which the worker cancels when it closes.
        paused_reports: For each report that waits to be sent again, its alarm and the error of its last attempt.
        unanswered_failures: For the latest failure reports that got no clear answer, the job's key and its retries.
        shared_slots: By the key of the resource that they stand for.
    """

    settings: ZeebeSettings
    backend: JobBackend
    streams_for: Callable[[str], JobStreams | None]
    coordinator: Coordinator
    encoder: Encoder
    clock: Clock
    tracing: Tracing
    metrics: Metrics
    context_variables: Context
    observers: Sequence[RunObserver] = ()
    loop_breaks: LoopBreaks | None
    suspects: Suspects
    app_is_ending: Callable[[], bool]
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    paused_reports: dict[Alarm, ZeebeError] = field(default_factory=dict)
    unanswered_failures: deque[tuple[str, int]] = field(default_factory=lambda: deque(maxlen=4096))
    shared_slots: dict[Hashable, SharedSlots] = field(default_factory=dict)
    closed: bool = False

    def spawn(self, work: Coroutine[Any, Any, None], name: str, context: Context | None = None) -> asyncio.Task[None]:
        """Start a background task that the worker owns."""
        task = start_task(work, name, self.context_variables.copy() if context is None else context)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task


def is_cancellation(error: BaseException) -> bool:
    """Whether the current task is really being cancelled. Neither of the two signs is enough by itself.

    A `CancelledError` may leak from the app's own code, such as an `auth` callable. And on Python 3.11, a `TaskGroup`
    that failed leaves its task marked as cancelling.
    """
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and task is not None and task.cancelling() > 0

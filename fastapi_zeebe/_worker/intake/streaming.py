"""Getting jobs from a stream, which the engine pushes them into as they become available."""

import asyncio
import math
import random

from fastapi_zeebe._model.backend import JobStream, JobStreams, Subscription
from fastapi_zeebe._model.clock import Alarm
from fastapi_zeebe._model.errors import EngineUnavailable, Unauthorized, ZeebeError
from fastapi_zeebe._model.options import Backoff
from fastapi_zeebe._model.protocols import Handler
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe._telemetry.tracing import stay_quiet
from fastapi_zeebe._worker.context import WorkerContext, is_cancellation
from fastapi_zeebe._worker.intake.polling import Poller
from fastapi_zeebe._worker.limits.gate import Gate
from fastapi_zeebe._worker.run import STREAMING_HAND_BACK_DELAY
from fastapi_zeebe._worker.slots import Slots

# All in seconds.
_CHECK_EVERY = 1
_AFTER_ERROR = Backoff(initial=0.5, factor=2, max=15)
# Each close can strand the jobs that are on their way, so a stream that we keep closing is reopened ever later.
_SHORT_LIFE = 30
_AFTER_SHORT_LIFE = Backoff(initial=1, factor=2, max=60)
_LONGEST_LIFE = 55 * 60  # Proxies are commonly set to cut a stream after an hour.
_LONGEST_LAG = 2  # How long pushed jobs may wait unread, or a quarter of their lease if that is less.
# Closing a stream drops the jobs in its buffers, so it is first read until it has been quiet for a moment.
_QUIET = 0.1
_LONGEST_CLOSING = STREAMING_HAND_BACK_DELAY / 2
_LOG_EVERY = 12


class Streamer:
    """A `JobSource` that keeps a stream open while its type can take jobs. The poller runs beside it.

    A stream cannot be told how many jobs to send. When the slots are full it is left unread, so that the engine gives
    further jobs to polls. If that lasts, or if the gate closes, the stream is closed.
    """

    busy = False

    def __init__(
        self,
        handler: Handler,
        slots: Slots,
        gate: Gate,
        streams: JobStreams,
        poller: Poller,
        worker: WorkerContext,
    ) -> None:
        self.problem: str | None = None
        self._handler = handler
        self._slots = slots
        self._gate = gate
        self._streams = streams
        self._poller = poller
        self._worker = worker
        self._clock = worker.clock
        self._alarm = Alarm(worker.clock)
        self._reader: _Reader | None = None
        self._failures = self._short_lives = 0

    def wake(self) -> None:
        if self._reader is not None:
            self._reader.wake()
        # This is called for every job that ends, which alone is no reason to check the stream.
        if self._slots.stopping or self._gate.paused or not self._gate.enabled or self._gate.checks_each_start:
            self._alarm.wake()

    async def run(self) -> None:
        stay_quiet()
        while not self._slots.stopping:
            try:
                pause = await self._stream_if_useful()
            except (Exception, asyncio.CancelledError) as error:
                if is_cancellation(error):
                    raise
                pause = self._note_failure(error)
            await self._alarm.sleep_through(pause, unless=lambda: self._slots.stopping)

    async def _stream_if_useful(self) -> float:
        """Returns the seconds until the next attempt."""
        if not await self._may_stream():
            self.problem = None
            return _CHECK_EVERY
        if not self._slots.could_start_job or self._poller.engine_has_backlog:
            return _CHECK_EVERY
        opened_at = self._clock.now()
        await self._use_stream()
        self._short_lives = self._short_lives + 1 if self._clock.now() - opened_at < _SHORT_LIFE else 0
        return _AFTER_SHORT_LIFE.delay(self._short_lives)

    async def _may_stream(self) -> bool:
        # While REST is down, the results of pushed jobs could not be reported.
        if self._poller.keeps_failing:
            return False
        # A breaker's trial, or a rate limit that is full for one tenant, needs the exact count of a poll.
        if self._gate.breaker is not None and self._gate.breaker.state != "closed":
            return False
        options = self._handler.options
        credit = await self._gate.credit(options.concurrency, 0)
        return credit.jobs > 0 and len(credit.tenants) == len(options.tenants) and not self._slots.stopping

    async def _use_stream(self) -> None:
        """Open a stream, and return once we have closed it. Raises if it ends by itself."""
        handler, options = self._handler, self._handler.options
        subscription = Subscription(handler.type, options.lease, handler.fetch(), options.tenants)
        async with self._streams.open(subscription) as stream:
            self._reader = reader = _Reader(stream, self._slots, min(_LONGEST_LAG, options.lease / 4), self._worker)
            reading = asyncio.create_task(reader.run(), name=f"zeebe stream reader {handler.type}")
            reading.add_done_callback(lambda _: self._alarm.wake())
            try:
                await self._supervise(stream, subscription, reader, reading)
                await self._read_until_quiet(reader, reading)
            finally:
                ended_by_itself, self._reader = reading.done(), None
                reader.begin_closing(run_jobs=False)
                stream.close()
                await reading
            if ended_by_itself:
                raise EngineUnavailable("the gateway ended the stream")

    async def _supervise(
        self, stream: JobStream, subscription: Subscription, reader: "_Reader", reading: asyncio.Task[None]
    ) -> None:
        """Return when the stream has ended, or when its reader has begun to close it."""
        opened_at = self._clock.now()
        renew_at = opened_at + _LONGEST_LIFE * random.uniform(0.9, 1)  # Replicas do not all renew at once.
        while True:
            await self._alarm.sleep(min(_CHECK_EVERY, reader.longest_lag / 2))
            if reading.done():
                return
            # A gateway does not confirm a stream. One that it has not refused by now is taken to work.
            if self._clock.now() - opened_at >= _CHECK_EVERY:
                self._note_connection(stream.is_connected)
            if not await self._may_stream():
                reader.begin_closing(run_jobs=False)
                return
            is_outdated = not subscription.fetch.covers(self._handler.fetch())
            if reader.is_behind or is_outdated or self._clock.now() >= renew_at:
                reader.begin_closing(run_jobs=True)
                return

    async def _read_until_quiet(self, reader: "_Reader", reading: asyncio.Task[None]) -> None:
        give_up_at, seen = self._clock.now() + _LONGEST_CLOSING, -1
        while seen != reader.count and not reading.done() and self._clock.now() < give_up_at - _QUIET / 2:
            seen = reader.count
            await self._alarm.sleep_through(_QUIET, unless=reading.done)

    def _note_connection(self, is_connected: bool) -> None:
        if is_connected and self._failures:
            log.info("the stream for %r works again", self._handler.type)
            self._failures = 0
        self.problem = None if is_connected else "its stream cannot connect, so it is only polled"

    def _note_failure(self, error: BaseException) -> float:
        """Returns the seconds until the next attempt."""
        if self._failures % _LOG_EVERY == 0:
            job_type, is_unexpected = self._handler.type, not isinstance(error, ZeebeError)
            log.warning("the stream for %r is down, and polls go on: %s", job_type, error, exc_info=is_unexpected)
        cause = "is refused for its credentials" if isinstance(error, Unauthorized) else "is down"
        self.problem = f"its stream {cause}, so it is only polled"
        self._failures += 1
        return _AFTER_ERROR.delay(self._failures - 1)


class _Reader:
    """Passes the jobs of one stream to the slots, while they have room.

    Attributes:
        count: How many jobs it has read.
    """

    def __init__(self, stream: JobStream, slots: Slots, longest_lag: float, worker: WorkerContext) -> None:
        self.count = 0
        self.longest_lag = longest_lag
        self._stream = stream
        self._slots = slots
        self._clock = worker.clock
        self._alarm = Alarm(worker.clock)
        self._is_closing = False
        self._runs_jobs = True
        self._unread_since = math.inf
        self._least_age = math.inf
        self._lag = 0.0

    @property
    def is_behind(self) -> bool:
        """The stream has not been read for too long, or its jobs have waited too long in its buffers."""
        return max(self._lag, self._clock.now() - self._unread_since) > self.longest_lag

    def wake(self) -> None:
        self._alarm.wake()

    def begin_closing(self, *, run_jobs: bool) -> None:
        """From now on, read without waiting for room. Jobs that find none, or that must not run, are handed back."""
        self._is_closing, self._runs_jobs = True, run_jobs
        self._alarm.wake()

    async def run(self) -> None:
        while True:
            while not self._slots.could_start_job and not self._is_closing:
                self._unread_since = min(self._unread_since, self._clock.now())
                await self._alarm.sleep(_CHECK_EVERY)
            self._unread_since = math.inf
            if (job := await self._stream.read()) is None:
                return
            self.count += 1
            # An age includes any error in our estimate of the engine's clock. The difference of two ages does not.
            self._least_age = min(self._least_age, job.age)
            self._lag = job.age - self._least_age
            is_welcome = not self._is_closing or (self._runs_jobs and self._slots.could_start_job)
            await self._slots.deliver([job], may_run=is_welcome)

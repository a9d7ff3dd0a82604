"""Pauses, rate windows and locks that hold for every replica, on Redis."""

import asyncio
import random
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from typing import Any

from limits import RateLimitItemPerSecond
from limits.aio.storage import RedisStorage
from limits.aio.strategies import MovingWindowRateLimiter
from redis.asyncio import Redis
from redis.asyncio.lock import Lock
from redis.exceptions import AuthenticationError, LockError, RedisError

from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.options import Backoff, RateLimit
from fastapi_zeebe._settings.settings import ZeebeSettings
from fastapi_zeebe._telemetry.logs import log, start_task
from fastapi_zeebe._telemetry.tracing import stay_quiet
from fastapi_zeebe._worker.limits.redis_connections import open_pool

_SYNC_EVERY = 0.2
_LONGEST_LOCK = 15
_LOCK_PAUSE = Backoff(initial=0.002, factor=2, max=0.05)
# A Redis that comes back may be empty. Replicas that hold locks get this long to put them back.
_RECOVERY_TIME = 1
_EPOCH = b""  # Kept among the pauses, under a name that no job type can have.
# One step, so that no flush can fall between the test and the lock. Keys: the lock, the pauses, the mark of recovery.
_TAKE_LOCK = """
if redis.call('hexists', KEYS[2], '') == 0 or redis.call('exists', KEYS[3]) == 1 then return -1 end
return redis.call('set', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) and 1 or 0
"""


class _Answer(Enum):
    NOT_NOW = -1
    HELD_ELSEWHERE = 0
    TAKEN = 1


@dataclass
class _Holding:
    renewed_at: float
    on_lost: Callable[[], None]


class RedisCoordinator:
    """The `Coordinator` of an app with `redis_url`. One background task renews its locks and reads the pauses."""

    def __init__(self, settings: ZeebeSettings, url: str) -> None:
        self._pool = open_pool(url)
        self._redis: Any = Redis(connection_pool=self._pool)
        options: dict[str, Any] = {"connection_pool": self._pool}
        self._windows = MovingWindowRateLimiter(RedisStorage("async+redis://", implementation="redispy", **options))
        self._prefix = settings.redis_prefix
        self._pauses_key, self._recovery_key = f"{self._prefix}:paused", f"{self._prefix}:recovering"
        self._lock_life = min(settings.lease, _LONGEST_LOCK)
        self._on_change: Callable[[], None] = lambda: None
        self._paused: dict[str, bool] = {}
        self._unwritten: dict[str, bool] = {}
        self._written: asyncio.Future[None] | None = None
        self._held: dict[Lock, _Holding] = {}
        self._back_since: float | None = None
        self._epoch: bytes | None = None
        self._warned = False
        self._nudge = asyncio.Event()
        self._keeper: asyncio.Task[None] | None = None
        self.available = False

    async def open(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        with self._noting_outage():
            try:
                await self._sync_pauses()
            except RedisError as error:
                # Older releases wrap it, on a Unix socket.
                if any(isinstance(cause, AuthenticationError) for cause in (error, error.__context__)):
                    raise ConfigurationError("Redis refuses the credentials in redis_url") from None
                raise
            except TypeError:
                raise ConfigurationError("setting redis_url has an option that redis-py does not take") from None
            self.available = True
        self._keeper = start_task(self._keep(), "zeebe redis")

    def is_paused(self, job_type: str) -> bool:
        return self._unwritten.get(job_type, self._paused.get(job_type, False))

    def set_paused(self, job_type: str, paused: bool) -> Awaitable[object]:
        self._unwritten[job_type] = paused
        self._written = self._written or asyncio.get_running_loop().create_future()
        self._nudge.set()
        self._on_change()
        return self._written

    async def room(self, name: str, limit: RateLimit) -> tuple[int, float]:
        if self.available:
            with self._noting_outage():
                stats = await self._windows.get_window_stats(_item(limit), self._prefix, name)
                return max(stats.remaining, 0), stats.reset_time - time.time()
        return 0, _RECOVERY_TIME

    async def take(self, name: str, limit: RateLimit) -> bool:
        if self.available:
            with self._noting_outage():
                return await self._windows.hit(_item(limit), self._prefix, name)
        return False

    @asynccontextmanager
    async def lock(self, name: str, on_wait: Callable[[], None], on_lost: Callable[[], None]) -> AsyncIterator[None]:
        """A cancelled holder leaves its lock to expire, since its handler's thread may still run."""
        stay_quiet()
        lock = self._redis.lock(f"{self._prefix}:lock:{name}", self._lock_life, blocking=False, thread_local=False)
        attempts = 0
        while (answer := await self._try_lock(lock)) is not _Answer.TAKEN:
            if answer is _Answer.HELD_ELSEWHERE:
                on_wait()
            await asyncio.sleep(_LOCK_PAUSE.delay(attempts))
            attempts += 1
        locked_at = time.monotonic()
        self._held[lock] = _Holding(locked_at, on_lost)
        try:
            yield
        finally:
            del self._held[lock]
        with self._noting_outage(), suppress(LockError):
            await lock.release()
        # Taking it again at once would starve the replicas that poll for it, so they get a gap about once a second.
        if random.random() < time.monotonic() - locked_at:
            await asyncio.sleep(_LOCK_PAUSE.delay(10) * 1.3)

    async def aclose(self) -> None:
        if self._keeper is not None:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])
        if self._unwritten:
            with self._noting_outage():
                await self._sync_pauses()
        if self._written is not None:
            self._written.cancel()
        with suppress(RedisError, OSError):
            await self._pool.disconnect()

    async def _try_lock(self, lock: Lock) -> _Answer:
        if self.available:
            with self._noting_outage():
                attempt = asyncio.ensure_future(self._take_lock(lock))
                try:
                    return await asyncio.shield(attempt)
                except asyncio.CancelledError:
                    # Redis may grant it all the same, and it would then block every replica until it expired.
                    with suppress(RedisError, OSError):
                        if await attempt is _Answer.TAKEN:
                            await lock.release()
                    raise
        return _Answer.NOT_NOW

    async def _take_lock(self, lock: Lock) -> _Answer:
        """As `lock.acquire()`, but not from a Redis that has just lost its data: a job may be running with the lock."""
        token, keys = secrets.token_hex(16).encode(), (lock.name, self._pauses_key, self._recovery_key)
        answer = _Answer(await self._redis.eval(_TAKE_LOCK, len(keys), *keys, token, round(self._lock_life * 1000)))
        if answer is _Answer.TAKEN:
            lock.local.token = token
        return answer

    async def _keep(self) -> None:
        stay_quiet()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_SYNC_EVERY, self._lock_life / 4)):
                    await self._nudge.wait()
            self._nudge.clear()
            with self._noting_outage(Exception):  # Nothing but a close may end the renewal of locks.
                await self._renew_locks()
                await self._sync_pauses()
                self._back_since = self._back_since or time.monotonic()
                if not self.available and time.monotonic() - self._back_since >= _RECOVERY_TIME:
                    log.info("Redis is back")
                    self.available, self._warned = True, False
                    self._on_change()

    async def _renew_locks(self) -> None:
        now = time.monotonic()
        due = [
            lock
            for lock, held in self._held.items()
            if not self.available or now - held.renewed_at > self._lock_life / 4
        ]
        for ending in await asyncio.gather(*map(self._renew_lock, due), return_exceptions=True):
            if isinstance(ending, BaseException):
                raise ending

    async def _renew_lock(self, lock: Lock) -> None:
        if (held := self._held.get(lock)) is None:
            return
        sent_at = time.monotonic()
        try:
            with suppress(LockError):
                await lock.reacquire()
                held.renewed_at = sent_at
                return
            if lock in self._held and not await lock.acquire():  # It has expired, or Redis has lost it.
                log.warning("a serialize_by lock went to another replica, so its job is cancelled here")
                held.on_lost()
            held.renewed_at = sent_at
        finally:
            # The next attempt could end after the lock has. Other replicas may still reach Redis, and then take it.
            if time.monotonic() - held.renewed_at > self._lock_life * 2 / 3:
                held.on_lost()

    async def _sync_pauses(self) -> None:
        key = self._pauses_key
        if self._unwritten:
            writing = dict(self._unwritten)
            await self._redis.hset(key, mapping={job_type: int(paused) for job_type, paused in writing.items()})
            self._paused |= writing
            self._unwritten = {name: paused for name, paused in self._unwritten.items() if writing.get(name) != paused}
        if self._written is not None and not self._unwritten:
            self._written.set_result(None)
            self._written = None
        entries = await self._redis.hgetall(key)
        await self._check_epoch(key, entries.pop(_EPOCH, None))
        stored = {name.decode(): value == b"1" for name, value in entries.items()}
        # A resume is stored too, so a missing entry means that Redis lost it. That must not end a pause.
        for job_type in [name for name, paused in self._paused.items() if paused and name not in stored]:
            await self._redis.hsetnx(key, job_type, 1)
            stored[job_type] = True
        if stored != self._paused:
            self._paused = stored
            self._on_change()

    async def _check_epoch(self, key: str, epoch: bytes | None) -> None:
        """The pool reconnects in silence, so a quick restart shows only in what Redis has forgotten."""
        if epoch is None:
            await self._redis.set(self._recovery_key, 1, ex=_RECOVERY_TIME)
            await self._redis.hsetnx(key, _EPOCH, secrets.token_hex(8))
            epoch = await self._redis.hget(key, _EPOCH)
        if self._epoch not in (None, epoch):
            self._lose("it has lost its data")
        self._epoch = epoch

    @contextmanager
    def _noting_outage(self, also: type[Exception] = OSError) -> Iterator[None]:
        try:
            yield
        except (RedisError, also) as error:
            self._lose(type(error).__name__)

    def _lose(self, reason: str) -> None:
        if not self._warned:
            log.warning("Redis is away (%s): the types that it limits take no new jobs", reason)
        self.available, self._back_since, self._warned = False, None, True
        self._on_change()


def _item(limit: RateLimit) -> RateLimitItemPerSecond:
    return RateLimitItemPerSecond(limit.count, limit.window)

"""Serves the polls of all job types with few requests.

The engine runs a query for each waiting request whenever a task appears, so idle types share one. But a request has
one `maxTasks` for all its topics, and no fairness. So a shared request asks for no more than any of its polls could
take, and a type with a backlog fetches by itself, without waiting.

A request is never cancelled or replaced, since the engine would still lock tasks for it. A poll stays with its request
until the answer comes, so there is a free slot for every task that arrives.
"""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fastapi_zeebe._client.admission import Lane
from fastapi_zeebe._client.backends.camunda7.errors import expected
from fastapi_zeebe._client.backends.camunda7.rest import Rest
from fastapi_zeebe._client.http.channel import milliseconds
from fastapi_zeebe._model.backend import Poll
from fastapi_zeebe._model.job import DEFAULT_TENANT

_MAX_OPEN_REQUESTS = 4
_GATHER_DELAY = 0.002
_SHORT_WAIT = 0.2
_MAX_WAIT = 1800
_LATE_ANSWER = 10


@dataclass(slots=True)
class Batch:
    """Tasks of one topic, and when their request was sent and answered, on the monotonic clock."""

    tasks: list[dict[str, Any]]
    sent: float = 0
    received: float = 0


@dataclass(slots=True, eq=False)
class _Waiter:
    """A poll that waits for a shared request."""

    poll: Poll
    until: float
    answer: asyncio.Future[Batch]


class Fetcher:
    """The sender of `fetchAndLock` requests. `unlock` frees the tasks that arrive for a cancelled poll."""

    def __init__(self, rest: Rest, worker_name: str, unlock: Callable[[Batch], Awaitable[None]]) -> None:
        self._rest = rest
        self._unlock = unlock
        # Replicas may share a name. And a server may cancel a waiting request when another comes with its id.
        replica = f"{worker_name}-{secrets.token_hex(4)}"
        self.worker_id = replica
        self._free_ids = [f"{replica}-{number}" for number in range(_MAX_OPEN_REQUESTS, 0, -1)]
        self._queued: list[_Waiter] = []
        self._ends: dict[str, float] = {}
        self._requests: set[asyncio.Task[None]] = set()
        self._gathering: asyncio.TimerHandle | None = None
        self._fetching_alone: set[str] = set()
        self._turns: Counter[str] = Counter()

    async def fetch(self, poll: Poll) -> Batch:
        until = time.monotonic() + poll.wait
        if poll.type in self._fetching_alone:
            for _ in _tenant_filters(poll):
                if (batch := (await self._request([poll], self.worker_id, None))[poll.type]).tasks:
                    return batch
            self._fetching_alone.discard(poll.type)
        waiter = _Waiter(poll, until, asyncio.get_running_loop().create_future())
        self._queued.append(waiter)
        self._gather()
        return await waiter.answer

    async def aclose(self) -> None:
        self._free_ids.clear()
        for request in self._requests:
            request.cancel()
        await asyncio.gather(*self._requests, return_exceptions=True)
        if self._gathering is not None:
            self._gathering.cancel()

    def _gather(self) -> None:
        """Open a request after a short delay, so that polls which ended together share their next request too."""
        if self._gathering is None and self._queued:
            self._gathering = asyncio.get_running_loop().call_later(_GATHER_DELAY, self._open)

    def _open(self) -> None:
        self._gathering = None
        # The engine keeps one entry for a topic, and a removed handler's poll may overlap its successor's.
        waiters = list({waiter.poll.type: waiter for waiter in self._queued if not waiter.answer.done()}.values())
        if not waiters or not self._free_ids:
            return
        taken = set(waiters)
        self._queued = [waiter for waiter in self._queued if waiter not in taken and not waiter.answer.done()]
        worker_id, now = self._free_ids.pop(), time.monotonic()
        # End with another request, so that the two can merge. Keep the last free request short: new polls wait for it.
        end = min(
            [waiter.until for waiter in waiters] + [other for other in self._ends.values() if other > now + _SHORT_WAIT]
        )
        if not self._free_ids or any(len(_tenant_filters(waiter.poll)) > 1 for waiter in waiters):
            end = min(end, now + _SHORT_WAIT)
        self._ends[worker_id] = end
        request = asyncio.create_task(self._serve(waiters, worker_id, end - now), name="zeebe shared poll")
        self._requests.add(request)
        request.add_done_callback(self._requests.discard)
        self._gather()

    async def _serve(self, waiters: list[_Waiter], worker_id: str, wait: float) -> None:
        try:
            batches = await self._request([waiter.poll for waiter in waiters], worker_id, min(max(wait, 0), _MAX_WAIT))
        except Exception as error:
            # One topic may be the cause. Each now fetches alone until that works, so it cannot hold up the rest.
            self._fetching_alone.update(waiter.poll.type for waiter in waiters)
            for waiter in waiters:
                if not waiter.answer.done():
                    waiter.answer.set_exception(error)
            batches, waiters = {}, []
        del self._ends[worker_id]
        self._free_ids.append(worker_id)
        unclaimed, now = [], time.monotonic()
        for waiter in waiters:
            batch = batches[waiter.poll.type]
            if waiter.answer.done():
                unclaimed.append(batch)
            elif batch.tasks or waiter.until - now <= waiter.poll.wait / 3:
                waiter.answer.set_result(batch)
            else:
                self._queued.append(waiter)
        self._gather()
        for batch in unclaimed:
            await self._unlock(batch)

    async def _request(self, polls: Sequence[Poll], worker_id: str, wait: float | None) -> dict[str, Batch]:
        most = min(poll.count for poll in polls)
        body = {
            "workerId": worker_id,
            "maxTasks": most,
            "usePriority": any(poll.use_priority for poll in polls),
            "asyncResponseTimeout": None if wait is None else milliseconds(wait),
            "topics": [self._topic(poll) for poll in polls],
        }
        sent, call_timeout = time.monotonic(), self._rest.channel.timeout
        timeout = call_timeout if wait is None else wait + min(_LATE_ANSWER, call_timeout)
        tasks = await self._rest.send("POST", "/external-task/fetchAndLock", body, Lane.WAIT, timeout)
        received = time.monotonic()
        batches = {poll.type: Batch([], sent, received) for poll in polls}
        with expected():
            for task in tasks:
                batches[task["topicName"]].tasks.append(task)
        for poll in polls:
            if batches[poll.type].tasks:
                more = len(tasks) >= most or len(_tenant_filters(poll)) > 1
                (self._fetching_alone.add if more else self._fetching_alone.discard)(poll.type)
        return batches

    def _topic(self, poll: Poll) -> dict[str, Any]:
        filters = _tenant_filters(poll)
        self._turns[poll.type] += 1
        return {
            "topicName": poll.type,
            "lockDuration": milliseconds(poll.lease),
            "variables": poll.fetch.names,
            "deserializeValues": False,
            "includeExtensionProperties": True,
            **filters[self._turns[poll.type] % len(filters)],
        }


def _tenant_filters(poll: Poll) -> list[dict[str, Any]]:
    """One request cannot ask for named tenants and for tasks without one, so a poll for both takes turns."""
    named = [tenant for tenant in poll.tenants if tenant != DEFAULT_TENANT]
    filters: list[dict[str, Any]] = [{"tenantIdIn": named}] if named else []
    return filters if named and len(named) == len(poll.tenants) else [*filters, {"withoutTenantId": True}]

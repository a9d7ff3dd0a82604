"""Serving every job type's poll with few requests.

The engine runs a query for each waiting request whenever a task appears, so idle types share one. But a request has
one `maxTasks` for all its topics, and no fairness. So a shared request asks for no more than any of its polls could
take, and a type with a backlog fetches by itself, without waiting.

A request is never cut or replaced, since the engine would still lock tasks for it. Each poll stays with its request
until the answer, so every task that arrives has a taker.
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

_MOST_WAITING = 4
_GATHER = 0.002
_BRIEF = 0.2
_LONGEST_WAIT = 1800
_LATE_ANSWER = 10


@dataclass(slots=True)
class Batch:
    """Tasks of one topic, and when their request was sent and answered, on the monotonic clock."""

    tasks: list[dict[str, Any]]
    sent: float = 0
    received: float = 0


@dataclass(slots=True, eq=False)
class _Waiter:
    poll: Poll
    until: float
    answer: asyncio.Future[Batch]


class Fetcher:
    """`unlock` frees the tasks of a poll that was cancelled while its request was open."""

    def __init__(self, rest: Rest, worker_name: str, unlock: Callable[[Batch], Awaitable[None]]) -> None:
        self._rest = rest
        self._unlock = unlock
        # Replicas may share a name. And a server may cancel a waiting request when another comes with its id.
        replica = f"{worker_name}-{secrets.token_hex(4)}"
        self.worker_id = replica
        self._free_ids = [f"{replica}-{number}" for number in range(_MOST_WAITING, 0, -1)]
        self._queued: list[_Waiter] = []
        self._ends: dict[str, float] = {}
        self._requests: set[asyncio.Task[None]] = set()
        self._gathering: asyncio.TimerHandle | None = None
        self._alone: set[str] = set()
        self._turns: Counter[str] = Counter()

    async def fetch(self, poll: Poll) -> Batch:
        until = time.monotonic() + poll.wait
        if poll.type in self._alone:
            for _ in _tenant_filters(poll):
                if (batch := (await self._request([poll], self.worker_id, None))[poll.type]).tasks:
                    return batch
            self._alone.discard(poll.type)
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
        """Polls that one answer ended come back within a moment of each other."""
        if self._gathering is None and self._queued:
            self._gathering = asyncio.get_running_loop().call_later(_GATHER, self._open)

    def _open(self) -> None:
        self._gathering = None
        # The engine keeps one entry for a topic, and a removed handler's poll may overlap its successor's.
        waiters = list({each.poll.type: each for each in self._queued if not each.answer.done()}.values())
        if not waiters or not self._free_ids:
            return
        taken = set(waiters)
        self._queued = [each for each in self._queued if each not in taken and not each.answer.done()]
        worker_id, now = self._free_ids.pop(), time.monotonic()
        # Requests that end together become one. The last free one is brief, as latecomers must wait for it.
        end = min([each.until for each in waiters] + [each for each in self._ends.values() if each > now + _BRIEF])
        if not self._free_ids or any(len(_tenant_filters(each.poll)) > 1 for each in waiters):
            end = min(end, now + _BRIEF)
        self._ends[worker_id] = end
        request = asyncio.create_task(self._serve(waiters, worker_id, end - now), name="zeebe shared poll")
        self._requests.add(request)
        request.add_done_callback(self._requests.discard)
        self._gather()

    async def _serve(self, waiters: list[_Waiter], worker_id: str, wait: float) -> None:
        try:
            batches = await self._request([each.poll for each in waiters], worker_id, min(max(wait, 0), _LONGEST_WAIT))
        except Exception as error:
            # One topic may be the cause. Each now fetches alone until that works, so it cannot hold up the rest.
            self._alone.update(each.poll.type for each in waiters)
            for each in waiters:
                if not each.answer.done():
                    each.answer.set_exception(error)
            batches, waiters = {}, []
        del self._ends[worker_id]
        self._free_ids.append(worker_id)
        unclaimed, now = [], time.monotonic()
        for each in waiters:
            batch = batches[each.poll.type]
            if each.answer.done():
                unclaimed.append(batch)
            elif batch.tasks or each.until - now <= each.poll.wait / 3:
                each.answer.set_result(batch)
            else:
                self._queued.append(each)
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
        sent, patience = time.monotonic(), self._rest.channel.timeout
        timeout = patience if wait is None else wait + min(_LATE_ANSWER, patience)
        tasks = await self._rest.send("POST", "/external-task/fetchAndLock", body, Lane.WAIT, timeout)
        received = time.monotonic()
        batches = {poll.type: Batch([], sent, received) for poll in polls}
        with expected():
            for task in tasks:
                batches[task["topicName"]].tasks.append(task)
        for poll in polls:
            if batches[poll.type].tasks:
                more = len(tasks) >= most or len(_tenant_filters(poll)) > 1
                (self._alone.add if more else self._alone.discard)(poll.type)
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
    named = [each for each in poll.tenants if each != DEFAULT_TENANT]
    filters: list[dict[str, Any]] = [{"tenantIdIn": named}] if named else []
    return filters if named and len(named) == len(poll.tenants) else [*filters, {"withoutTenantId": True}]

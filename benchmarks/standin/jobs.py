"""The queue behind both stand-ins, and the commands that drive it: JSON lines on standard input and output."""

import asyncio
import json
import statistics
import sys
import time
from collections import deque
from functools import lru_cache, partial

from benchmarks.standin.payloads import RESULT, variables

JOB_TYPE = "price-order"
_FIRST_KEY = 2251799813685249
_LARGEST_ANSWER = 4 * 2**20  # A real gateway's default.


class JobQueue:
    """A queue that hands out each job once, and counts it only if it comes back once, with the right result.

    A request takes half of `round_trip` to get here, and its answer the other half. If `timed`, each result has the
    time at which its handler began, and the counts include the median `pickup` time since the job was made.
    """

    def __init__(self, round_trip=0.0, payload="order", starts_make_jobs=False, timed=False):
        self._one_way = round_trip / 2
        self._payload = payload
        self._starts_make_jobs = starts_make_jobs
        self._loop = asyncio.get_running_loop()
        self._next_key = _FIRST_KEY
        self._available = self._owed = 0
        self._held = set()
        self._polls = deque()
        self._stream = None
        self._made_at = {} if timed else None  # By key.
        self._pickups = []
        self._finished = asyncio.Event()
        self._counts = dict.fromkeys(("completed", "wrong", "polls", "pushed", "started", "handed_back"), 0)
        self._fetched = lru_cache(self._select)

    def travel(self, arrive, *arguments):
        if self._one_way:
            self._loop.call_later(self._one_way, arrive, *arguments)
        else:
            arrive(*arguments)

    def send(self, transport, answer):
        self.travel(lambda: transport.is_closing() or transport.write(answer))

    def poll(self, job_type, most, names, wait, answer):
        """Calls `answer(keys, variables)`, with the variables as JSON, once there are jobs or `wait` is over."""
        self._counts["polls"] += 1
        fetched = self._fetched(tuple(names or ()))
        most = min(most, max(1, _LARGEST_ANSWER // len(fetched)))
        if job_type != JOB_TYPE:
            self._loop.call_later(wait, answer, (), fetched)
        elif self._available:
            answer(self._take(most), fetched)
        else:
            poll = [most, fetched, answer]
            poll.append(self._loop.call_later(wait, self._expire, poll))
            self._polls.append(poll)

    def stream(self, names, has_room, push):
        """Calls `push(keys, variables)` for each new job while `has_room()`. Polls get the others."""
        self._stream = self._fetched(tuple(names or ())), has_room, push

    def complete(self, key, result):
        right = key in self._held and result.get("total") == RESULT["total"]
        self._counts["completed" if right else "wrong"] += 1
        self._held.discard(key)
        if right and self._made_at is not None:
            self._pickups.append(result["began"] - self._made_at.pop(key))
        self._owed -= 1
        if not right or self._owed <= 0:
            self._finished.set()

    def fail(self, key, retries_intact, back_off):
        if retries_intact:
            self._counts["handed_back"] += 1
            self._held.discard(key)
            self._loop.call_later(back_off, self._offer, 1)
        else:
            self.complete(key, {})

    def start(self):
        self._counts["started"] += 1
        if self._starts_make_jobs:
            self._owed += 1
            self._offer(1)

    async def take_commands(self, ports):
        """Announce the ports, then answer each command with the counts that it led to, until the input ends."""
        commands = asyncio.StreamReader()
        await self._loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(commands), sys.stdin)
        print(json.dumps(ports), flush=True)
        while line := await commands.readline():
            started = time.monotonic()
            await self._supply(**json.loads(line))
            times = {"seconds": time.monotonic() - started, "pickup": statistics.median(self._pickups or [0])}
            print(json.dumps(self._counts | times), flush=True)
            self._counts, self._pickups = dict.fromkeys(self._counts, 0), []

    async def _supply(self, jobs, timeout, per_second=None):
        """Make jobs, at once or evenly spaced, and wait until all are done, one is wrong, or `timeout` passes."""
        self._owed += jobs
        self._finished.clear()
        started, made = time.monotonic(), 0
        while made < jobs:
            due = min(jobs, int((time.monotonic() - started) * per_second) + 1) if per_second else jobs
            self._offer(due - made)
            made = due
            await asyncio.sleep(1 / per_second if per_second else 0)
        if self._owed > 0:
            timer = self._loop.call_later(timeout, self._finished.set)
            await self._finished.wait()
            timer.cancel()

    def _offer(self, jobs):
        if self._made_at is not None:
            first = self._next_key + self._available
            self._made_at |= dict.fromkeys(range(first, first + jobs), time.monotonic())
        self._available += jobs
        if self._stream is not None:
            fetched, has_room, push = self._stream
            while jobs and has_room():
                push(self._take(1), fetched)
                self._counts["pushed"] += 1
                jobs -= 1
        while self._available and self._polls:
            most, fetched, answer, timer = self._polls.popleft()
            timer.cancel()
            answer(self._take(most), fetched)

    def _take(self, most):
        keys = range(self._next_key, self._next_key + min(most, self._available))
        self._next_key = keys.stop
        self._available -= len(keys)
        self._held.update(keys)
        return keys

    def _expire(self, poll):
        self._polls.remove(poll)
        _, fetched, answer, _ = poll
        answer((), fetched)

    def _select(self, names):
        chosen = {name: value for name, value in variables(self._payload).items() if not names or name in names}
        return json.dumps(chosen, separators=(",", ":"))


async def serve(*protocols, **options):
    """One queue, on a port for each protocol."""
    queue, loop = JobQueue(**options), asyncio.get_running_loop()
    servers = [
        await loop.create_server(partial(protocol, queue), "127.0.0.1", 0, backlog=2048) for protocol in protocols
    ]
    await queue.take_commands([server.sockets[0].getsockname()[1] for server in servers])

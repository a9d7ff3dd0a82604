"""A worker with a stand-in gateway of its own, and one timed batch of its work."""

import json
import socket
import statistics
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from http.client import HTTPConnection

from benchmarks.processes import Child, free_port, pyzeebe_python


@dataclass(frozen=True)
class Batch:
    """The result of one timed batch. Times are in seconds for each job or call."""

    count: int
    cpu: float
    gateway_cpu: float
    wall: float
    counts: dict = field(default_factory=dict)  # The gateway's.


class Gateway(Child):
    """A stand-in gateway in a process of its own."""

    def __init__(self, python=sys.executable, protocol="rest", **options):
        super().__init__(python, "-m", f"benchmarks.standin.{protocol}", json.dumps(options))
        self.ports = json.loads(self.hear())
        self.port = self.ports[0]

    def supply(self, jobs, per_second=None):
        self.say(json.dumps({"jobs": jobs, "per_second": per_second, "timeout": 60 + jobs / 200}))

    def counts(self):
        """Waits until the jobs of the latest `supply` are done."""
        return json.loads(self.hear())

    def round_trip(self):
        with socket.create_connection(("127.0.0.1", self.port)) as connection:

            def ask():
                connection.sendall(b"GET /v2/topology HTTP/1.1\r\n\r\n")
                connection.recv(1000)

            return statistics.median(timed(ask) for _ in range(5))


class Contender:
    """A worker and its gateway, which run inside a `with` block. `gateway` has the options of the `JobQueue`."""

    def __init__(self, gateway=None, **options):
        self._gateway_options = gateway or {}
        self._options = options

    def __enter__(self):
        with ExitStack() as stack:
            self._open(stack.enter_context)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def work(self, jobs, per_second=None, meanwhile=None):
        """Fails unless the gateway gets each job back once, with the right result."""
        before = self.worker.cpu(), self.gateway.cpu()
        self.gateway.supply(jobs, per_second)
        if meanwhile:
            meanwhile()
        counts = self.gateway.counts()
        if counts["completed"] != jobs or counts["wrong"]:
            raise self.worker.failure(f"of {jobs} jobs, {counts['completed']} were right and {counts['wrong']} wrong")
        return replace(self._batch(jobs, before, counts["seconds"]), counts=counts)

    def start(self, count, at_once=1):
        """Start processes, by that many callers at once."""
        count = max(count // at_once, 1) * at_once
        before = self.worker.cpu(), self.gateway.cpu()
        batch = self._batch(count, before, self._start(count, at_once))
        self.gateway.supply(0)
        if (started := self.gateway.counts()["started"]) != count:
            raise self.worker.failure(f"{started} of {count} processes were started")
        return batch

    def _batch(self, count, before, seconds):
        cpu, gateway_cpu = self.worker.cpu() - before[0], self.gateway.cpu() - before[1]
        return Batch(count, cpu / count, gateway_cpu / count, seconds / count)


class Ours(Contender):
    """Our worker under uvicorn. `settings` go to it as `ZEEBE_*`. `blocking` makes `start` use `client.sync`."""

    def __init__(self, transport, gateway=None, *, settings=None, blocking=False, **shape):
        super().__init__(gateway, **shape)
        self._settings = {"transport": transport, **(settings or {})}
        self._blocking = blocking

    def ask(self, method, path):
        self._http.request(method, path)
        response = self._http.getresponse()
        body = response.read()
        if response.status != 200:
            raise self.worker.failure(f"{path} answered {response.status}")
        return json.loads(body)

    def reconnect(self):
        """Uvicorn closes a connection that has been idle for 5 s."""
        self._http.close()
        self._http.connect()

    def _open_gateway(self):
        return Gateway(**self._gateway_options)

    def _open(self, enter):
        self.gateway = enter(self._open_gateway())
        port = free_port()
        self.worker = enter(
            uvicorn("benchmarks.workers.app:app", port, self.gateway, self._settings, json.dumps(self._options))
        )
        self.worker.await_port(port)
        self._http = enter(closing(HTTPConnection("127.0.0.1", port, timeout=120)))

    def _start(self, count, at_once):
        self.reconnect()
        path = "/blocking-starts" if self._blocking else "/starts"
        return timed(self.ask, "POST", f"{path}?count={count}&at_once={at_once}")


class Sdk(Contender):
    """Camunda's Python SDK: tuned if given a `pause` between polls, and otherwise at its defaults."""

    def _open(self, enter):
        self.gateway = enter(Gateway(**self._gateway_options))
        self.worker = enter(_peer(sys.executable, "on_sdk", self.gateway, self._options))
        self.worker.hear()

    def _start(self, count, at_once):
        self.worker.say(f"{count} {at_once}")
        return timed(self.worker.hear)


class Pyzeebe(Contender):
    """pyzeebe: tuned if given a `pause` between polls, and otherwise at its defaults."""

    def _open(self, enter):
        self.gateway = enter(Gateway(pyzeebe_python(), "over_grpc", **self._gateway_options))
        self.worker = enter(_peer(pyzeebe_python(), "on_pyzeebe", self.gateway, self._options))
        self.worker.hear()


def uvicorn(app, port, gateway, settings, shape="", *arguments):
    settings = {"rest_address": f"http://127.0.0.1:{gateway.port}", **settings}
    return Child(
        *(sys.executable, "-m", "uvicorn", app, "--port", port, *arguments),
        talks=False,
        BENCHMARK_APP=shape,
        **{f"ZEEBE_{name.upper()}": str(value) for name, value in settings.items()},
    )


def timed(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def _peer(python, module, gateway, options):
    return Child(python, "-m", f"benchmarks.workers.{module}", json.dumps({"port": gateway.port, **options}))

"""Real processes on PostgreSQL, killed with SIGKILL at every step, while the engine's search lags."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import httpx
import pytest

from tests.sql import replica
from tests.support.bpmn import catch_event, message, process, service_task
from tests.support.gateway import serving
from tests.support.needs import ROOT

pytestmark = [pytest.mark.anyio, pytest.mark.once, pytest.mark.timeout(600)]

ORDERS = 2000
REPLICAS = 3
MODEL = process("order", service_task("reserve"), catch_event("paid", message("paid", "=string(number)")))


class LaggingEngine:
    """Its search shows an instance `SEARCH_LAG` after the start was sent. It also loses every hundredth answer.

    `settle` must cover a start's way to the engine as well as the search's lag. So that it does on however loaded a
    machine, the lag counts from the replica's own time of sending, and a start that takes longer than it is dropped.
    """

    def __init__(self, door):
        self.starts = {}
        self.repeats, self.misses = [], 0
        door.inject("process-instances", self.start)
        door.inject("search?truncateValues=false", self.search)

    async def start(self, request):
        body = request.body
        shown_at, start_id = body.pop("sent_at") + replica.SEARCH_LAG, body["variables"]["fastapiZeebeStartId"]
        if time.time() > shown_at:
            return None
        if start_id in self.starts:
            self.repeats.append(body["variables"]["number"])
        answer = await replace(request, content=json.dumps(body).encode()).apply()
        self.starts[start_id] = json.loads(answer[2])["processInstanceKey"], shown_at
        return answer if len(self.starts) % 100 else None

    async def search(self, request):
        body = request.body
        key, shown_at = self.starts.get(json.loads(body["filter"]["value"]), (None, None))
        if key is None or time.time() < shown_at:
            self.misses += key is not None
            return 200, "application/json", b'{"items": [], "page": {"totalItems": 0}}'
        body["filter"]["processInstanceKey"] = key  # Or the engine would read every variable that it has.
        return await replace(request, content=json.dumps(body).encode()).apply()


@contextmanager
def replicas(url, folder, engine_address):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(REPLICAS)]
        descriptors = [each.fileno() for each in listeners]
        supervisor = subprocess.Popen(
            [sys.executable, "-m", replica.__name__, url, folder, *map(str, descriptors)],
            cwd=ROOT,
            env=os.environ | {"ZEEBE_REST_ADDRESS": engine_address},
            pass_fds=descriptors,
            start_new_session=True,
        )
        try:
            yield supervisor, [f"http://127.0.0.1:{each.getsockname()[1]}" for each in listeners]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(supervisor.pid, signal.SIGKILL)
            supervisor.wait()


async def place_orders(address, numbers):
    """A negative number is an order that the route rolls back."""
    async with httpx.AsyncClient(base_url=address, timeout=60, trust_env=False, verify=False) as http:
        for number in numbers:
            status = None
            while status is None:
                with suppress(httpx.TransportError):
                    status = (await http.put(f"/orders/{number}")).status_code
            assert status in ((422,) if number < 0 else (200, 201))


async def test_every_order_has_one_process_one_reservation_and_its_events_in_order(open_shop, tmp_path):
    shop = open_shop("postgres async")
    replica.metadata.create_all(shop.viewer)
    (tmp_path / "deaths").touch()
    wanted = list(range(1, ORDERS + 1))
    numbers = iter([each for number in wanted for each in ([number] if number % 10 else [number, -number])])

    def deaths():
        return Counter((tmp_path / "deaths").read_text().splitlines())

    async with serving() as door:
        door.engine.deploy([("order.bpmn", MODEL.encode())])
        engine, instances = LaggingEngine(door), door.engine.instances.values()
        url = shop.engine.url.render_as_string()
        with replicas(url, tmp_path, door.address) as (supervisor, addresses):
            placing = asyncio.gather(*(place_orders(address, numbers) for address in addresses * 4))
            try:
                while (
                    not placing.done()
                    or shop.count("zeebe_outbox WHERE sent_at IS NULL AND parked_at IS NULL")
                    or any(each.state == "ACTIVE" for each in instances)
                ):
                    assert supervisor.poll() is None
                    assert not engine.repeats
                    assert not door.engine.incidents
                    assert not shop.count("zeebe_outbox WHERE parked_at IS NOT NULL")
                    if placing.done() and set(deaths()) == set(replica.STEPS):
                        (tmp_path / "peace").touch()
                    await asyncio.sleep(0.25)
                await placing
            finally:
                placing.cancel()

    assert set(deaths()) == set(replica.STEPS)
    assert engine.misses, "no search was made while it lagged"
    assert shop.sql("SELECT number FROM orders ORDER BY number") == wanted
    assert sorted(each.variables["reserved"] for each in instances) == wanted
    assert shop.sql("SELECT number FROM reservations ORDER BY number") == wanted
    first_arrivals = defaultdict(list)
    for line in dict.fromkeys((tmp_path / "events").read_text().splitlines()):
        aggregate, type, _ = line.split()
        first_arrivals[int(aggregate)].append(type)
    assert first_arrivals == {number: ["1-placed", "2-reserved", "3-confirmed"] for number in wanted}
    print(f"{deaths().total()} deaths; {engine.misses} searches missed an instance that existed")

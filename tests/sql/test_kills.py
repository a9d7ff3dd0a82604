"""Real processes on PostgreSQL, killed at every step, through an outage, a dead node and a search that lags."""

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
from tests.sql.cluster import SEARCH, START
from tests.support.bpmn import catch_event, message, process, service_task
from tests.support.gateway import serving
from tests.support.needs import ROOT

pytestmark = [pytest.mark.anyio, pytest.mark.once, pytest.mark.timeout(300)]

ORDERS = 2000
REPLICAS = 3
MODEL = process("order", service_task("reserve"), catch_event("paid", message("paid", "=string(number)")))

# A route's transaction is the app's own, so it is for the database's operator to end those of a dead node.
END_DEAD_ROUTES = f"""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE wait_event = 'ClientRead' AND state_change < now() - interval '{replica.LEASE} s'
AND pid IN (SELECT pid FROM pg_locks WHERE relation = to_regclass('orders'))"""


class LaggingEngine:
    """Its search shows an instance only after `SEARCH_LAG`. Of each 100 orders it loses an answer and a request.

    `settle` must cover a start's way to the engine. So that it does on however loaded a machine, a start that took
    longer since the replica sent it is dropped.
    """

    def __init__(self, door):
        self.starts = {}
        self.repeats, self.misses, self._orders = [], 0, 0
        door.inject(START, self.start)
        door.inject(SEARCH, self.search)

    async def start(self, request):
        body = request.body
        start_id, is_order = body["variables"]["fastapiZeebeStartId"], body["processDefinitionId"] == "order"
        self._orders += is_order
        if time.time() > body.pop("sent_at") + replica.SETTLE or (is_order and self._orders % 100 == 50):
            return None
        if start_id in self.starts:
            self.repeats.append(start_id)
        loses_answer = is_order and self._orders % 100 == 0
        status, _, content = answer = await replace(request, content=json.dumps(body).encode()).apply()
        if status == 200:
            self.starts[start_id] = json.loads(content)["processInstanceKey"], time.time() + replica.SEARCH_LAG
        return None if loses_answer else answer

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
            while status in (None, 500):  # A route fails while its database is away.
                await asyncio.sleep(0.2 if status else 0)
                with suppress(httpx.TransportError):
                    status = (await http.put(f"/orders/{number}")).status_code
            assert status in ((422,) if number < 0 else (200, 201))


async def test_every_order_has_one_process_one_reservation_and_its_events_in_order(open_shop, postgres, tmp_path):
    shop = open_shop("postgres async")
    replica.metadata.create_all(shop.viewer)
    (tmp_path / "deaths").touch()
    wanted = list(range(1, ORDERS + 1))
    numbers = iter([each for number in wanted for each in ([number] if number % 10 else [number, -number])])

    def deaths():
        return Counter((tmp_path / "deaths").read_text().splitlines())

    async def take_the_database_away():
        await asyncio.to_thread(postgres.stop)
        try:
            await asyncio.sleep(replica.LEASE + 1)
        finally:
            await asyncio.to_thread(postgres.start)
        shop.viewer.dispose()

    async def pull_a_plug():
        (tmp_path / "pull the plug").touch()

    # By the number of orders. The outage is first, since a restart would end the dead nodes' transactions.
    mishaps = [(ORDERS // 5, take_the_database_away), (ORDERS // 2, pull_a_plug), (ORDERS * 3 // 4, pull_a_plug)]
    every_death = {*replica.STEPS, replica.NODE_DEATH}

    async with serving() as door:
        door.engine.deploy([("order.bpmn", MODEL.encode())])
        engine, instances = LaggingEngine(door), door.engine.instances.values()
        url = shop.engine.url.render_as_string()
        with replicas(url, tmp_path, door.address) as (supervisor, addresses):
            placing = asyncio.gather(*(place_orders(address, numbers) for address in addresses * 4))
            try:
                while (
                    not placing.done()
                    or shop.count("zeebe_outbox WHERE sent_at IS NULL")
                    or any(instance.state == "ACTIVE" for instance in instances)
                ):
                    assert supervisor.poll() is None
                    assert not engine.repeats
                    assert not door.engine.incidents
                    assert not shop.count("zeebe_outbox WHERE parked_at IS NOT NULL AND due_at IS NULL")
                    shop.sql(END_DEAD_ROUTES)
                    if mishaps and shop.count("orders") >= mishaps[0][0]:
                        await mishaps.pop(0)[1]()
                    if placing.done() and set(deaths()) == every_death:
                        (tmp_path / "peace").touch()
                    await asyncio.sleep(0.25)
                await placing
            finally:
                placing.cancel()

    assert set(deaths()) == every_death
    assert engine.misses, "no search was made while it lagged"
    assert {failure.body["retries"] for failure in door.seen("failure")} == {3}, "a retry was spent"
    assert shop.sql("SELECT number FROM orders ORDER BY number") == wanted
    assert sorted(instance.variables["reserved"] for instance in instances if instance.process_id == "order") == wanted
    assert shop.sql("SELECT number FROM reservations ORDER BY number") == wanted
    first_arrivals = defaultdict(list)
    for line in dict.fromkeys((tmp_path / "events").read_text().splitlines()):
        aggregate, type, _ = line.split()
        first_arrivals[int(aggregate)].append(type)
    assert first_arrivals == {number: ["1-placed", "2-reserved", "3-confirmed"] for number in wanted}
    print(f"{deaths().total()} deaths; {engine.misses} searches missed an instance that existed")

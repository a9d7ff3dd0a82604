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

import httpx
import pytest

from tests.sql import replica
from tests.support.bpmn import catch_event, message, process, service_task
from tests.support.gateway import serving
from tests.support.needs import ROOT

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(600)]

ORDERS = 2000
REPLICAS = 3
MODEL = process("order", service_task("reserve"), catch_event("paid", message("paid", "=string(number)")))


def make_search_lag(door):
    """Also loses the answer to every hundredth start. Gives the list of the instances that a search was not shown."""
    started_at, hidden = {}, []

    async def start(request):
        status, content_type, body = await request.apply()
        started_at[json.loads(body)["processInstanceKey"]] = time.monotonic()
        return (status, content_type, body) if len(started_at) % 100 else None

    async def search(request):
        status, content_type, body = await request.apply()
        page = json.loads(body)
        keys = [item["processInstanceKey"] for item in page["items"]]
        too_new = {key for key in keys if time.monotonic() - started_at[key] < replica.SEARCH_LAG}
        hidden.extend(too_new)
        page["items"] = [item for item in page["items"] if item["processInstanceKey"] not in too_new]
        return status, content_type, json.dumps(page).encode()

    door.inject("process-instances", start)
    door.inject("search?truncateValues=false", search)
    return hidden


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
        hidden, instances = make_search_lag(door), door.engine.instances.values()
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
                    assert not door.engine.incidents
                    assert not shop.count("zeebe_outbox WHERE parked_at IS NOT NULL")
                    if placing.done() and set(deaths()) == set(replica.STEPS):
                        (tmp_path / "peace").touch()
                    await asyncio.sleep(0.25)
                await placing
            finally:
                placing.cancel()

    assert set(deaths()) == set(replica.STEPS)
    assert hidden, "no search was made while it lagged"
    assert shop.sql("SELECT number FROM orders ORDER BY number") == wanted
    assert sorted(each.variables["reserved"] for each in instances) == wanted
    assert shop.sql("SELECT number FROM reservations ORDER BY number") == wanted
    first_arrivals = defaultdict(list)
    for line in dict.fromkeys((tmp_path / "events").read_text().splitlines()):
        aggregate, type, _ = line.split()
        first_arrivals[int(aggregate)].append(type)
    assert first_arrivals == {number: ["1-placed", "2-reserved", "3-confirmed"] for number in wanted}
    print(f"{deaths().total()} deaths; {len(hidden)} searches missed an instance that existed")

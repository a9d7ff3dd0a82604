"""Whole apps under uvicorn, on the real engine."""

import asyncio
from collections import defaultdict
from contextlib import ExitStack

import pytest

from tests.behaviour.site import eventually, rows
from tests.support.bpmn import parallel, service_task
from tests.support.servers import Server

pytestmark = pytest.mark.anyio

INSTANCES = 1000


@pytest.mark.timeout(400)
async def test_every_instance_completes_though_one_replica_is_killed_and_one_drained(site, tmp_path):
    await site.deploy(parallel("all", *map(service_task, ["pick", "bill", "notify"])), service_task("ship"))
    for first in range(0, INSTANCES, 10):
        await asyncio.gather(*(site.start({"number": number}) for number in range(first, first + 10)))
    (log := tmp_path / "runs").touch()
    environment = {"ZEEBE_API": "camunda7", "ZEEBE_REST_ADDRESS": site.settings["rest_address"], "RUNS": log}

    def runs():
        return [line.split() for line in log.read_text().splitlines()]

    async def has_worked(server, at_least):
        return len(done := runs()) > at_least and any(run[0] == str(server.process.pid) for run in done)

    async def none_is_left():
        return not (await site.rest.get("/process-instance/count")).json()["count"]

    with ExitStack() as stack:
        killed, drained, _ = servers = [
            Server("tests.camunda7.replica:app", tmp_path / n, **environment) for n in "abc"
        ]
        for server in servers:
            stack.callback(server.kill)
        await eventually(lambda: has_worked(killed, 800), 120)
        killed.kill()
        await eventually(lambda: has_worked(drained, 1800), 120)
        drained.signal()
        await drained.exited()
        assert not await none_is_left(), "the third replica has work to take over"
        await eventually(none_is_left, 200)

    assert (await site.rest.get("/history/incident/count")).json() == {"count": 0}
    assert len(await rows(site.client.search_process_instances(state="COMPLETED"))) == INSTANCES
    assert sorted([each.value async for each in site.client.search_variables(name="ship")]) == list(range(INSTANCES))
    assert {retries for _, _, retries in runs()} == {"3"}
    finishers = defaultdict(list)
    for pid, key, _ in runs():
        finishers[key] += [pid] * (pid != str(killed.process.pid))
    assert len(finishers) == 4 * INSTANCES
    assert max(map(len, finishers.values())) == 1, "only what the killed replica held ran twice"

"""The real engine, with some of its answers replaced by those of one in trouble."""

import asyncio
import json

import pytest

from fastapi_zeebe import BpmnError, EngineUnavailable, OutcomeUnknown
from fastapi_zeebe._client.http.httpx import HttpxTransport
from fastapi_zeebe._client.http.pool import PoolTransport
from fastapi_zeebe._model.backend import Poll
from fastapi_zeebe._model.job import Fetch
from fastapi_zeebe._model.protocols import Response
from tests.behaviour.site import rows
from tests.support.bpmn import boundary, error, service_task

pytestmark = pytest.mark.anyio


def problem(kind, message, code=0, status=500):
    return Response(status, json.dumps({"type": kind, "message": message, "code": code}).encode())


DATABASE_DOWN = [
    problem("ProcessEngineException", "An exception occurred in the persistence layer. Please check the server logs"),
    problem("CannotCreateTransactionException", "Could not open JDBC Connection for transaction", None),
    Response(502, b"<html>Bad Gateway</html>"),
]
CLASH = problem("OptimisticLockingException", "ENGINE-03005 Execution of 'UPDATE VariableInstanceEntity[1]' failed", 1)


@pytest.fixture
def answer(monkeypatch):
    """`answer(text, responses)`: the next requests with this text in their address or body get these instead."""
    rules, sends = {}, {transport: transport.send for transport in (HttpxTransport, PoolTransport)}

    async def faulty(self, method, url, headers, body, timeout):
        for text, responses in rules.items():
            if responses and (text in url or text.encode() in body):
                return responses.pop(0)
        return await sends[type(self)](self, method, url, headers, body, timeout)

    for transport in sends:
        monkeypatch.setattr(transport, "send", faulty)
    return lambda text, responses: rules.setdefault(text, list(responses))


@pytest.mark.parametrize("responses", [DATABASE_DOWN, [CLASH] * 10, [Response(404, b"no backend")]])
async def test_a_passing_fault_neither_reruns_the_handler_nor_raises_an_incident(site, answer, responses):
    runs, left = [], answer("/complete", responses)
    site.jobs.job("work")(lambda: runs.append(1))
    await site.run()
    assert (runs, left) == ([1], [])


async def test_a_start_is_repeated_only_where_it_was_rolled_back(site, answer):
    await site.deploy()
    left = answer("/start", [CLASH, CLASH])
    await site.start()
    left.append(DATABASE_DOWN[0])
    with pytest.raises(OutcomeUnknown):
        await site.start()
    assert len(await rows(site.client.search_process_instances())) == 1


async def test_a_failed_look_up_does_not_start_an_instance_twice_or_hide_one(site, answer):
    site.jobs.job("work")(lambda: None)
    left = answer("/history/", DATABASE_DOWN * 2)
    await site.run()
    assert (len(await rows(site.client.search_process_instances())), left) == (1, [])
    left += DATABASE_DOWN * 2
    with pytest.raises(EngineUnavailable):
        await site.client.find_process("s")


async def test_a_topic_that_breaks_its_fetch_does_not_hold_up_the_others(site, answer):
    site.jobs.job("work")(lambda: None)
    site.jobs.job("poison")(lambda: None)
    left = answer('"topicName":"poison"', [problem("ProcessEngineException", "a variable cannot be loaded")] * 1000)
    await site.run({}, *(service_task(f"t{n}", "work") for n in range(3)))
    assert 0 < len(left) < 1000


async def test_a_bpmn_error_that_cannot_be_checked_is_an_incident(site, answer):
    @site.jobs.job("work")
    async def work():
        raise BpmnError("X")

    answer("/xml", [problem("AuthorizationException", "The user with id 'demo' does not have 'READ'", status=403)])
    incident = await site.run_to_incident({}, service_task("work", boundaries=[boundary("on", error("X"))]))
    assert "permission to read its process definition" in incident.error_message


async def test_a_task_that_comes_for_a_cancelled_poll_is_unlocked(site):
    await site.deploy()
    backend, poll = site.client._link.get().backend, Poll("work", 1, 600, 10, Fetch([]), ["<default>"])
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(backend.activate(poll), 0.3)
    key = await site.start()
    await asyncio.sleep(0.3)
    assert [job.process_instance_key for job in await backend.activate(poll)] == [key]

import asyncio
import logging
import pickle
import subprocess
import sys

import pytest

from fastapi_zeebe import BpmnError, CircuitBreaker, Defer, Incident, Retry, Snooze, Zeebe
from tests.support.bpmn import process, service_task
from tests.support.needs import ROOT
from tests.support.running import until
from tests.support.stage import all_completed

pytestmark = pytest.mark.anyio

ENDINGS = {"bpmn": BpmnError("NO"), "retry": Retry(after=60), "incident": Incident(), "snooze": Snooze(60)}


def total(points):
    return sum(point.value for point in points)


async def test_each_outcome_is_counted_under_a_few_fixed_labels(stage, telemetry):
    zeebe = Zeebe(**telemetry.settings)

    @zeebe.job("a")
    async def a(ending: str):
        if ending in ENDINGS:
            raise ENDINGS[ending]
        if ending == "gone":
            stage.engine.complete_job(gone.key)
        return Defer(60) if ending == "defer" else None

    *_, gone = [stage.jobs("a", 1, {"ending": each})[0] for each in (*ENDINGS, "done", "done", "defer", "gone")]
    async with stage.replica(zeebe):
        await until(lambda: sum(zeebe.job_types()[0].counts.values()) == 17)
        counts = zeebe.job_types()[0].counts
    points = telemetry.points()
    assert counts == {name: total(points[f"zeebe.jobs.{name}"]) for name in counts}
    assert counts == {
        "activated": 8,
        "completed": 2,
        "failed": 2,
        "incidents": 1,
        "bpmn_errors": 1,
        "handed_back": 1,
        "deferred": 1,
        "replaced": 0,
        "leases_lost": 1,
    }
    assert sum(point.count for point in points["messaging.process.duration"]) == 8
    assert [point.count for point in points["zeebe.job.activation.latency"]] == [8]
    assert [(point.min, point.max) for point in points["zeebe.job.retries_left"]] == [(0, 2)]
    labels = {name for each in points.values() for point in each for name in point.attributes}
    assert labels == {"messaging.system", "messaging.destination.name", "messaging.operation.name", "outcome"}


async def test_gauges_follow_the_worker_through_repeated_lifespans(stage, telemetry):
    zeebe = Zeebe(**telemetry.settings, drain_timeout=0)

    @zeebe.job("slow", concurrency=5)
    async def slow():
        await asyncio.Event().wait()

    @zeebe.job("broken", breaker=CircuitBreaker(1, 60), concurrency=1)
    async def broken():
        raise Retry(after=0)

    stage.jobs("slow", 2)
    stage.jobs("broken")
    for _ in range(2):
        async with stage.replica(zeebe):
            await until(lambda: zeebe.job_types()[0].running == 2 and zeebe.job_types()[1].breaker == "open")
            zeebe.pause("slow")
            points = telemetry.points()
            gauges = ("jobs.in_flight", "jobs.capacity", "breaker.state", "jobs.paused", "poll.backoff")
            assert [total(points[f"zeebe.{name}"]) for name in gauges] == [2, 6, 2, 1, 0]
    points = telemetry.points()
    assert "zeebe.jobs.in_flight" not in points
    assert [(point.attributes["fate"], point.value) for point in points["zeebe.drain.leftovers"]] == [("cancelled", 4)]
    assert [point.count for point in points["zeebe.drain.duration"]] == [2]


async def test_every_record_made_during_a_job_has_its_fields(stage, telemetry, caplog):
    caplog.set_level(logging.INFO)
    zeebe, log = Zeebe(**telemetry.settings, worker_name="w1", log_variables=["orderId"]), logging.getLogger("shop")

    @zeebe.job("pay")
    def pay(order_id: str, card: str):
        log.info("paying")
        log.info("own", extra={"tenant_id": "mine"})

    async with stage.replica(zeebe):
        deployment = await zeebe.client.deploy({"p.bpmn": process("p", service_task("task", type="pay"))})
        instance = await zeebe.client.start_process("p", {"orderId": "A1", "card": "4111"}, business_id="b1")
        [job] = stage.engine.jobs.values()
        await all_completed([job])
    log.info("outside")
    paying, own, closing, outside = pickle.loads(pickle.dumps(caplog.records))
    expected = {
        "job_key": str(job.key),
        "job_type": "pay",
        "worker_name": "w1",
        "process_id": "p",
        "process_version": 1,
        "process_definition_key": deployment.processes[0].key,
        "process_instance_key": instance.key,
        "element_id": "task",
        "element_instance_key": str(job.token.key),
        "business_id": "b1",
        "correlation_id": "b1",
        "tenant_id": "<default>",
        "trace_id": f"{telemetry.span('process pay').context.trace_id:032x}",
        "retries": 3,
        "variables": {"orderId": "A1"},
    }
    for record in (paying, closing):
        assert {name: vars(record)[name] for name in expected if name in vars(record)} == expected
    assert (closing.outcome, closing.duration > 0) == ("completed", True)
    assert (own.tenant_id, own.job_type) == ("mine", "pay")
    assert not hasattr(outside, "job_key")


LATE_PROVIDERS = """
from opentelemetry import metrics, trace
from fastapi_zeebe import Zeebe
from fastapi_zeebe.testing import Harness
from tests.support.needs import ROOT
from tests.support.running import app_with
from tests.telemetry.conftest import Telemetry

zeebe, telemetry = Zeebe(), Telemetry()
zeebe.job("a")(lambda: None)
with Harness(app := app_with(zeebe)) as h:
    h.run_job("a")
    metrics.set_meter_provider(telemetry.settings["meter_provider"])
    trace.set_tracer_provider(telemetry.settings["tracer_provider"])
    h.run_job("a")
with Harness(app) as h:
    h.run_job("a")
print(telemetry.points()["zeebe.jobs.completed"][0].value, len(telemetry.spans))
"""


def test_global_providers_that_are_set_late_are_used_from_then_on():
    done = subprocess.run([sys.executable, "-c", LATE_PROVIDERS], cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["2", "2"], done.stderr

import pytest
from opentelemetry import baggage, context
from opentelemetry.trace import SpanKind, StatusCode

from fastapi_zeebe import BpmnError, Job, Zeebe
from tests.support.bpmn import catch_event, message, process, service_task, start_event
from tests.support.running import until
from tests.support.stage import all_completed

pytestmark = pytest.mark.anyio


async def test_one_trace_runs_from_the_request_through_each_job_into_its_calls(stage, telemetry):
    zeebe, seen = Zeebe(**telemetry.settings), []

    @zeebe.job("a", fetch_variables="all")
    async def a(job: Job):
        seen.append(dict(job.variables))
        await zeebe.client.topology()

    @zeebe.job("b")
    def b():
        zeebe.client.sync.broadcast_signal("done")

    async with stage.replica(zeebe):
        await zeebe.client.deploy({"p.bpmn": process("p", service_task("a"), service_task("b"))})
        token = context.attach(baggage.set_baggage("user", "kim"))
        with telemetry.tracer.start_as_current_span("request"):
            instance = await zeebe.client.start_process_and_wait("p", {"n": 1})
        context.detach(token)
    parents = {
        "start_process p": "request",
        "process a": "start_process p",
        "topology": "process a",
        "process b": "start_process p",
        "broadcast_signal done": "process b",
    }
    for child, parent in parents.items():
        assert telemetry.span(child).parent.span_id == telemetry.span(parent).context.span_id
    assert {span.name for span in telemetry.spans} == {"deploy", "request", *parents}
    assert telemetry.span("process a").kind is SpanKind.CONSUMER
    assert seen == [{"n": 1}] == [instance.variables]
    stored = stage.engine.instances[int(instance.key)].variables
    assert stored["traceparent"].split("-")[1] == f"{telemetry.span('request').context.trace_id:032x}"
    assert "kim" not in str(stored)


async def test_without_a_valid_span_no_trace_variable_is_written(stage):
    zeebe = Zeebe()
    async with stage.replica(zeebe):
        await zeebe.client.deploy({"p.bpmn": process("p")})
        instance = await zeebe.client.start_process("p")
    assert "traceparent" not in stage.engine.instances[int(instance.key)].variables


async def test_a_message_is_a_link_unless_it_started_the_instance(stage, telemetry):
    zeebe = Zeebe(**telemetry.settings)
    zeebe.job("after-catch")(lambda: None)
    zeebe.job("after-start")(lambda: None)
    models = {
        "p.bpmn": process("p", catch_event("paid", message("paid", "=id")), service_task("after-catch")),
        "q.bpmn": process("q", start_event("placed", message("placed")), service_task("after-start")),
    }
    async with stage.replica(zeebe):
        await zeebe.client.deploy(models)
        await zeebe.client.start_process("p", {"id": "1"})
        await zeebe.client.publish_message("paid", "1")
        await zeebe.client.publish_message("placed")
        await all_completed(list(stage.engine.jobs.values()))
    caught, started = telemetry.span("process after-catch"), telemetry.span("process after-start")
    assert caught.parent.span_id == telemetry.span("start_process p").context.span_id
    assert [link.context.span_id for link in caught.links] == [telemetry.span("publish_message paid").context.span_id]
    assert (started.parent.span_id, started.links) == (telemetry.span("publish_message placed").context.span_id, ())


@pytest.mark.parametrize("garbage", ["nonsense", 7, {"a": 1}, None, ["x"]])
async def test_a_broken_trace_variable_starts_a_new_trace(stage, telemetry, garbage):
    zeebe = Zeebe(**telemetry.settings)
    zeebe.job("a")(lambda: None)
    async with stage.replica(zeebe):
        await all_completed(stage.jobs("a", 1, {"traceparent": garbage, "fastapiZeebeMessageTrace": garbage}))
    assert telemetry.span("process a").parent is None


async def test_a_failure_marks_its_span_and_tells_the_engine_its_place_and_trace(stage, telemetry):
    zeebe = Zeebe(**telemetry.settings)

    @zeebe.job("fails")
    async def fails():
        raise KeyError("secret")

    @zeebe.job("declines")
    async def declines():
        raise BpmnError("NO")

    [failed], [declined] = stage.jobs("fails"), stage.jobs("declines")
    async with stage.replica(zeebe):
        await until(lambda: failed.report and declined.report)
    span = telemetry.span("process fails")
    line = fails.__code__.co_firstlineno + 2
    assert failed.report.message == f"KeyError at test_traces.py:{line} in fails (trace {span.context.trace_id:032x})"
    assert (span.status.status_code, span.attributes["error.type"]) == (StatusCode.ERROR, "KeyError")
    assert telemetry.span("process declines").status.status_code is StatusCode.UNSET


async def test_an_instance_that_a_message_started_keeps_that_trace_after_a_second_message(stage, telemetry):
    zeebe = Zeebe(**telemetry.settings)
    zeebe.job("a")(lambda: None)
    zeebe.job("b")(lambda: None)
    waits = catch_event("wait", message("paid", "=key"))
    model = process("p", start_event("start", message("placed")), service_task("a"), waits, service_task("b"))
    async with stage.replica(zeebe):
        await zeebe.client.deploy({"p.bpmn": model})
        await zeebe.client.publish_message("paid", "1")
        await zeebe.client.publish_message("placed", "1", {"key": "1"})
        await until(lambda: any(span.name == "process b" for span in telemetry.spans))
    placed, paid = (telemetry.span(f"publish_message {name}").context for name in ("placed", "paid"))
    assert telemetry.span("process a").parent.span_id == telemetry.span("process b").parent.span_id == placed.span_id
    assert [link.context.span_id for link in telemetry.span("process b").links] == [paid.span_id]

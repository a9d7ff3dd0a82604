"""Our side: a FastAPI app for uvicorn. Its settings come from `ZEEBE_*`, and its shape from `BENCHMARK_APP` (JSON)."""

import asyncio
import json
import os
import statistics
import time

from fastapi import FastAPI

from benchmarks.standin.jobs import JOB_TYPE
from benchmarks.standin.payloads import ORDER
from benchmarks.workers import handlers
from fastapi_zeebe import Zeebe

shape = json.loads(os.environ["BENCHMARK_APP"])
handler_starts = asyncio.Queue()


def tracer_provider():
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    class Discard(SpanExporter):
        def export(self, spans):
            return SpanExportResult.SUCCESS

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Discard()))
    return provider


def meter_provider():
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader

    return MeterProvider([InMemoryMetricReader()])


def with_own_span(attributes):
    """The yardstick for our tracing: the library's is off, and the handler makes one span."""
    tracer = tracer_provider().get_tracer("benchmark")
    given = {f"attribute.{number}": "value" for number in range(attributes)}

    async def handler(order_id: str, amount: float, quantity: int):
        with tracer.start_as_current_span("process", attributes=given):
            return {"total": amount * quantity}

    return handler


async def noting_its_start(order_id: str, amount: float, quantity: int):
    handler_starts.put_nowait(time.perf_counter())
    return {"total": amount * quantity}


def chosen_handler():
    if "pydantic_alone" in shape:
        return handlers.running_pydantic(shape["pydantic_alone"])
    if "span_attributes" in shape:
        return with_own_span(shape["span_attributes"])
    return noting_its_start if shape.get("note_starts") else getattr(handlers, shape.get("handler", "plain"))


zeebe = Zeebe(
    tracer_provider=tracer_provider() if shape.get("traced") else None,
    meter_provider=meter_provider() if shape.get("metered") else None,
)
zeebe.job(JOB_TYPE, **shape.get("options", {}))(chosen_handler())
for number in range(1, shape.get("types", 1)):
    zeebe.job(f"idle-{number}")(handlers.plain)

app = FastAPI()
app.include_router(zeebe.router)


@app.get("/orders/{order_id}")
async def read_order(order_id: str):
    return {"orderId": order_id}


@app.post("/starts")
async def start_processes(count: int, at_once: int):
    async def in_turn():
        for _ in range(count // at_once):
            await zeebe.client.start_process("order", ORDER)

    await asyncio.gather(*(in_turn() for _ in range(at_once)))


@app.post("/blocking-starts")
def start_processes_from_a_thread(count: int):
    for _ in range(count):
        zeebe.client.sync.start_process("order", ORDER)


@app.post("/pickups")
async def time_pickups(count: int):
    """The median time from calling `start_process` to the start of its job's handler."""
    delays = []
    for _ in range(count):
        await asyncio.sleep(0.05)  # The worker is idle again, with a poll open.
        called = time.perf_counter()
        await zeebe.client.start_process("order", ORDER)
        delays.append(await handler_starts.get() - called)
    return statistics.median(delays)

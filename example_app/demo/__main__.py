"""The demo's steps. It exits with 0 only if it saw every step."""

import os
import signal
import subprocess
import sys
import tempfile
import time

import httpx
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from prometheus_client.parser import text_string_to_metric_families

from example_app.demo.service import TIMEOUT, DemoFailed, Service, serving
from example_app.demo.traces import collecting, outcome_of, tree
from fastapi_zeebe import ZeebeSettings

JOBS = ["reserve-stock", "request-payment", "ship-order"]


def expect(seen: object, what: str) -> None:
    if not seen:
        raise DemoFailed(f"it did not see that {what}")
    say(what)


def say(step: str) -> None:
    print(f"  {step}", flush=True)


def is_running(service: Service, job_type: str) -> bool:
    return any(
        sample.name == "zeebe_jobs_in_flight"
        and sample.labels["messaging_destination_name"] == job_type
        and sample.value
        for family in text_string_to_metric_families(service.http.get("/metrics").text)
        for sample in family.samples
    )


def place_and_pay(service: Service) -> str:
    http = service.http
    print(f"Starting the order service at {http.base_url}", flush=True)
    service.wait_until("the service was ready", lambda: http.get("/health/ready").is_success)
    say("GET /health/ready -> 200")
    print("\nPlacing an order")
    placed = http.post("/orders", json={"sku": "kettle", "quantity": 2}).raise_for_status()
    order = placed.json()
    say(f"POST /orders -> {placed.status_code}: 2 kettles for {order['amount']}, order {order['id']}")
    path = f"/orders/{order['id']}"
    service.wait_until("payment was asked for", lambda: http.get(path).json()["status"] == "awaiting_payment")
    say("the jobs reserve-stock and request-payment have run: the order awaits its payment")
    paid = http.post(f"/payments/{order['id']}").raise_for_status()
    say(f"POST /payments/... -> {paid.status_code}: the message payment-received goes to the process")
    service.wait_until("ship-order ran", lambda: is_running(service, "ship-order"))
    say("the job ship-order is running")
    return path


def shut_down(service: Service, order_path: str) -> int:
    """Returns the time at which the service was draining, with the job still running."""
    http = service.http
    print("\nSending SIGTERM")
    service.process.send_signal(signal.SIGTERM)
    service.wait_until("readiness flipped", lambda: http.get("/health/ready").status_code == 503)
    draining_at = time.time_ns()
    say(f"GET /health/ready -> 503 {http.get('/health/ready').text}")
    expect(http.get("/health/live").is_success, "GET /health/live -> 200")
    expect(http.get(order_path).is_success, "GET /orders/... -> 200: routes still answer")
    expect(is_running(service, "ship-order"), "the job ship-order is still running")
    # Uvicorn raises the signal again once it has shut down.
    expect(service.process.wait(TIMEOUT) in (0, -signal.SIGTERM), "the service has exited cleanly")
    return draining_at


def show_trace(spans: list[Span], draining_at: int) -> None:
    request = next((span for span in spans if span.name == "POST /orders"), None)
    if request is None:
        raise DemoFailed("no span of the request arrived")
    trace = [span for span in spans if span.trace_id == request.trace_id]
    completed = {span.name: span for span in trace if outcome_of(span) == "completed"}
    shipping = completed.get("process ship-order")
    expect(shipping and shipping.end_time_unix_nano > draining_at, "ship-order was completed during the drain")
    print(f"\nTrace {request.trace_id.hex()}")
    for line in tree(request, trace):
        say(line)
    print()
    expect(all(f"process {job}" in completed for job in JOBS), "one trace covers the request and all three jobs")


def main() -> None:
    if "rest_address" not in ZeebeSettings().model_fields_set:
        sys.exit("The demo needs an engine: run `make demo`, or set ZEEBE_REST_ADDRESS to `embedded` or to a cluster.")
    spans: list[Span] = []
    with tempfile.TemporaryDirectory() as folder, collecting(spans) as collector:
        variables = {
            "SHOP_DATABASE_URL": f"sqlite+aiosqlite:///{folder}/orders.db",
            "SHOP_CARRIER_DELAY": os.environ.get("SHOP_CARRIER_DELAY", "3"),
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector,
            "no_proxy": f"127.0.0.1,{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))}",
        }
        try:
            with serving(variables) as service:
                draining_at = shut_down(service, place_and_pay(service))
            show_trace(spans, draining_at)
        except (DemoFailed, httpx.HTTPError, subprocess.TimeoutExpired) as error:
            sys.exit(f"The demo failed: {error}")


if __name__ == "__main__":
    main()

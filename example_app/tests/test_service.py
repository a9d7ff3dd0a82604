"""What surrounds the process: the contract, the admin routes, traces, and the demo."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from example_app import telemetry
from example_app.main import app
from fastapi_zeebe.testing import Harness, assert_contract


def test_handlers_and_models_agree():
    assert_contract(app)


@pytest.mark.parametrize("path", ["/admin/state", "/admin/outbox/parked"])
def test_admin_routes_need_the_password(h, path):
    assert h.http.get(path).status_code == 401
    assert h.http.get(path, auth=("admin", "guess")).status_code == 401
    assert h.http.get(path, auth=("admin", "open sesame")).status_code == 200


def test_admin_routes_are_closed_without_a_password(shop_environment, monkeypatch):
    monkeypatch.setenv("SHOP_ADMIN_PASSWORD", "")
    with Harness(app) as h:
        assert h.http.get("/admin/state", auth=("admin", "")).status_code == 403


def test_an_order_is_one_trace_and_probes_make_none(h):
    exporter = InMemorySpanExporter()
    telemetry.tracer_provider.add_span_processor(SimpleSpanProcessor(exporter))
    for path in ("/health/live", "/health/ready", "/metrics"):
        h.http.get(path)
    h.http.post("/orders", json={"sku": "kettle"})
    spans = exporter.get_finished_spans()
    exporter.clear()
    exporter.export = lambda spans: None  # A provider cannot give up a processor.

    assert {"POST /orders", "process reserve-stock", "ask the payment provider"} <= {span.name for span in spans}
    assert len({span.context.trace_id for span in spans}) == 1


def demo(**variables):
    command, root = [sys.executable, "-m", "example_app.demo"], Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True, text=True, check=False)


def test_the_demo_sees_every_step():
    run = demo(ZEEBE_REST_ADDRESS="embedded", SHOP_CARRIER_DELAY="6")
    assert (run.returncode, run.stderr) == (0, "")
    assert "`- process ship-order" in run.stdout


def test_the_demo_fails_if_the_job_does_not_finish():
    run = demo(ZEEBE_REST_ADDRESS="embedded", ZEEBE_DRAIN_TIMEOUT="0", ZEEBE_SHUTDOWN_DELAY="1")
    assert run.returncode == 1
    assert "The demo failed" in run.stderr

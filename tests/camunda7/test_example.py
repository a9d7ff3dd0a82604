"""The example app on the real engine, with its handlers unchanged."""

import httpx
import pytest

from example_app.demo.traces import collecting
from tests.behaviour.site import eventually, rows
from tests.support.servers import Server

pytestmark = pytest.mark.anyio

MANAGER = ("admin", "open sesame")


async def test_an_order_completes_with_one_trace(site, tmp_path):
    spans = []

    async def place(**order):
        return (await http.post("/orders", json=order)).raise_for_status().json()["id"]

    async def reaches(order, status):
        async def look():
            return (await http.get(f"/orders/{order}")).json()["status"] == status

        await eventually(look)

    with collecting(spans) as collector:
        server = Server(
            "example_app.main:app",
            tmp_path / "log",
            ZEEBE_API="camunda7",
            ZEEBE_REST_ADDRESS=site.settings["rest_address"],
            ZEEBE_POLL_WAIT=1,
            SHOP_ADMIN_PASSWORD=MANAGER[1],
            SHOP_DATABASE_URL=f"sqlite+aiosqlite:///{tmp_path}/orders.db",
            OTEL_EXPORTER_OTLP_ENDPOINT=collector,
        )
        try:
            await server.answers("/health/ready", 200)
            async with httpx.AsyncClient(base_url=server.address, trust_env=False) as http:
                order = await place(sku="kettle", quantity=2)
                await reaches(order, "awaiting_payment")
                (await http.post(f"/payments/{order}")).raise_for_status()
                await reaches(order, "shipped")
                large = await place(sku="kettle", quantity=30)
                task = await site.client.search_user_tasks().first(wait=20)
                assert (await http.get(f"/orders/{large}/progress")).json()["waiting_at"] == ["approve-order"]
                assert (await http.get("/approvals", auth=MANAGER)).json()["items"][0]["key"] == task.key
                (await http.post(f"/approvals/{task.key}", json={"approved": False}, auth=MANAGER)).raise_for_status()
                await reaches(large, "rejected")
                await reaches(await place(sku="teapot", quantity=1000), "rejected")
            server.signal()
            await server.exited()
        finally:
            server.kill()

    assert [each.state for each in await rows(site.client.search_process_instances())] == ["COMPLETED"] * 3
    [shipping] = [span for span in spans if span.name == "process ship-order"]
    in_its_trace = {span.name for span in spans if span.trace_id == shipping.trace_id}
    assert in_its_trace >= {"POST /orders", "start_process order", "process reserve-stock", "process request-payment"}

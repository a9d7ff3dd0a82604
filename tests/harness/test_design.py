"""The harness's main path: a request, jobs, time, and assertions."""

from datetime import timedelta
from typing import Annotated

import pytest
from fastapi import Depends

from fastapi_zeebe import BpmnError, Zeebe, ZeebeClient, get_client
from fastapi_zeebe.testing import AsyncHarness, Harness
from tests.support.bpmn import boundary, message, process, receive_task, service_task, timer
from tests.support.running import app_with

ORDER = process(
    "order",
    service_task("charge-payment"),
    service_task("send-reminder"),
    receive_task(
        "paid",
        message("payment", "=orderId"),
        boundaries=[boundary("late", timer("P2D"), service_task("cancel-order"))],
    ),
)


@pytest.fixture
def app(tmp_path):
    (tmp_path / "order.bpmn").write_text(ORDER)
    zeebe = Zeebe(deploy=[tmp_path / "order.bpmn"])
    app = app_with(zeebe)

    @app.post("/orders")
    async def place(order: dict, client: Annotated[ZeebeClient, Depends(get_client)]):
        return {"key": (await client.start_process("order", order)).key}

    @zeebe.job("charge-payment")
    async def charge(order_id: str, amount: int):
        if amount == 9:
            raise BpmnError("PAYMENT_DECLINED")
        return {"charged": amount}

    @zeebe.job("cancel-order")
    def cancel(order_id: str):
        return {"cancelled": order_id}

    return app


def test_unpaid_order_is_cancelled(app):
    with Harness(app) as h:
        h.mock_job("send-reminder")
        key = h.http.post("/orders", json={"orderId": "A1", "amount": 5}).json()["key"]
        h.advance(timedelta(days=2, milliseconds=-1))
        h.instance(key).assert_waiting_at("paid")
        h.advance(0.001)
        h.instance(key).assert_completed().assert_passed("cancel-order")
        assert h.instance(key).variables == {"orderId": "A1", "amount": 5, "charged": 5, "cancelled": "A1"}


def test_declined_card(app):
    with Harness(app) as h:
        assert h.run_job("charge-payment", {"orderId": "A1", "amount": 9}).error_code == "PAYMENT_DECLINED"


@pytest.mark.anyio
async def test_the_same_in_an_async_test(app):
    async with AsyncHarness(app) as h:
        h.mock_job("send-reminder")
        key = (await h.http.post("/orders", json={"orderId": "A1", "amount": 5})).json()["key"]
        await h.client.publish_message("payment", "A1")
        h.instance(key).assert_completed().assert_not_passed("cancel-order")
        assert (await h.run_job("charge-payment", {"orderId": "A1", "amount": 1})).variables == {"charged": 1}

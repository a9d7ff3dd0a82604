"""The app that the manual's pages on testing put to the test."""

from typing import Annotated

from fastapi import Depends

from fastapi_zeebe import BpmnError, Job, Zeebe, ZeebeClient, get_client
from tests.support.bpmn import boundary, error, message, process, receive_task, service_task, timer, user_task
from tests.support.running import app_with

MODEL = process(
    "order",
    service_task("charge-payment", boundaries=[boundary("declined", error("PAYMENT_DECLINED"), user_task("review"))]),
    service_task("send-reminder"),
    receive_task(
        "await-payment",
        message("paid", "=orderId"),
        boundaries=[boundary("late", timer("P2D"), service_task("cancel-order"))],
    ),
)
ORDER = {"orderId": "A1", "amount": 5}


def make_app(folder):
    (folder / "order.bpmn").write_text(MODEL)
    zeebe = Zeebe(deploy=[folder / "order.bpmn"])
    app = app_with(zeebe)

    @app.post("/orders")
    async def place(order: dict, client: Annotated[ZeebeClient, Depends(get_client)]):
        return {"key": (await client.start_process("order", order)).key}

    @zeebe.job("charge-payment")
    async def charge(order_id: str, amount: int, job: Job):
        if amount == 9:
            raise BpmnError("PAYMENT_DECLINED")
        return {"receipt": job.idempotency_key}

    @zeebe.job("cancel-order")
    def cancel(): ...

    return app

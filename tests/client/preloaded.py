"""An app for gunicorn --preload that uses a client at import, and so before the fork."""

from fastapi_zeebe import Zeebe, ZeebeClient
from tests.support import bpmn
from tests.support.running import app_with

with ZeebeClient() as client:
    client.sync.deploy({"order.bpmn": bpmn.process("order", bpmn.service_task("work"))})

zeebe = Zeebe(poll_wait=0.2)
app = app_with(zeebe)


@zeebe.job("work")
async def work():
    return {"worked": True}


@app.get("/order")
async def order():
    return (await zeebe.client.start_process_and_wait("order")).variables

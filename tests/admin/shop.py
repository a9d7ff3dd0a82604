"""A small app with the admin routes, and models that can be drawn."""

from typing import Annotated
from xml.dom.minidom import parseString

import httpx
from fastapi import Cookie, Depends, HTTPException
from pydantic import BaseModel, Field

from fastapi_zeebe import Incident, TaskHeader, Zeebe
from tests.support import bpmn
from tests.support.running import app_with

DIAGRAM = """<bpmndi:BPMNDiagram xmlns:bpmndi="http://www.omg.org/spec/BPMN/20100524/DI"
    xmlns:dc="http://www.omg.org/spec/DD/20100524/DC" xmlns:di="http://www.omg.org/spec/DD/20100524/DI">
<bpmndi:BPMNPlane bpmnElement="{scope}">{parts}</bpmndi:BPMNPlane></bpmndi:BPMNDiagram>"""
SHAPE = """<bpmndi:BPMNShape id="{id}_di" bpmnElement="{id}">
<dc:Bounds x="{x}" y="{y}" width="{width}" height="{height}"/></bpmndi:BPMNShape>"""
EDGE = """<bpmndi:BPMNEdge id="{id}_di" bpmnElement="{id}">
<di:waypoint x="{start}" y="40"/><di:waypoint x="{end}" y="40"/></bpmndi:BPMNEdge>"""


def in_a_row(model):
    """Adds diagrams to a process without branches. Its sub-processes are collapsed."""
    scopes = [
        each for each in parseString(model).getElementsByTagName("*") if each.localName in ("process", "subProcess")
    ]
    return model.replace("</bpmn:definitions>", "".join(map(_diagram, scopes)) + "</bpmn:definitions>")


def _diagram(scope):
    children = [each for each in scope.childNodes if each.localName]
    flows = [each for each in children if each.localName == "sequenceFlow"]
    tags = {each.getAttribute("id"): each.localName for each in children}
    ids = [flows[0].getAttribute("sourceRef"), *(flow.getAttribute("targetRef") for flow in flows)]
    parts, x = [], 0
    for id, flow in zip(ids, [*flows, None], strict=True):
        width, height = (36, 36) if tags[id].endswith("Event") else (100, 80)
        parts.append(SHAPE.format(id=id, x=x, y=40 - height // 2, width=width, height=height))
        if flow:
            parts.append(EDGE.format(id=flow.getAttribute("id"), start=x + width, end=x + width + 60))
        x += width + 60
    return DIAGRAM.format(scope=scope.getAttribute("id"), parts="".join(parts))


ORDER = in_a_row(
    bpmn.process(
        "order",
        bpmn.service_task("charge", "charge", name="Charge the card", headers={"region": "eu"}),
        bpmn.service_task("ship", "ship", name="Ship the goods"),
    )
)


class Item(BaseModel):
    sku: str = Field(description="As printed on the box")
    parts: list["Item"] = []


class Receipt(BaseModel):
    receipt_id: str


async def charge(
    order_id: str, items: list[Item] | None = None, region: Annotated[str, TaskHeader("region")] = "us"
) -> Receipt:
    """Charge the customer's card.

    It is safe to repeat.
    """
    if order_id.startswith("bad"):
        raise Incident(f"No card for {order_id}")
    return Receipt(receipt_id="R1")


async def signed_in(session: Annotated[str, Cookie()] = ""):
    if session != "operator":
        raise HTTPException(401)


def shop(folder, *models, guard=None, admin=None, **settings):
    """Gives the `Zeebe` and its app. `charge` has a handler, and `ship` has none."""
    for number, model in enumerate(models or [ORDER]):
        (folder / f"model-{number}.bpmn").write_bytes(model.encode() if isinstance(model, str) else model)
    zeebe = Zeebe(**{"rest_address": "embedded", "deploy": [folder / "*.bpmn"], **settings})
    zeebe.job("charge", errors=["DECLINED"], concurrency=4, rate_limit="100/minute")(charge)
    app = app_with(zeebe)
    app.include_router(
        zeebe.admin_router(dependencies=[Depends(guard)] if guard else [], prefix="/admin", **admin or {})
    )

    @app.post("/start/{process_id}")
    async def start(process_id: str, variables: dict):
        return (await zeebe.client.start_process(process_id, variables, business_id=variables.get("orderId"))).key

    return zeebe, app


def start(address, process="order", **variables):
    return httpx.post(f"{address}/start/{process}", json=variables, trust_env=False).raise_for_status().json()

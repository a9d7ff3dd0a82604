"""The page that `dev` and `engine` serve, in Chromium."""

import json
import re

import httpx
import pytest
from playwright.sync_api import expect

from fastapi_zeebe._cli.page import engine_site
from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.rest import Gateway
from tests.admin.browsing import button, mark, shape
from tests.admin.shop import in_a_row
from tests.support import bpmn
from tests.support.developing import developing

pytestmark = pytest.mark.once

APP = """
from fastapi import FastAPI
from pydantic import BaseModel
from fastapi_zeebe import Zeebe

class Order(BaseModel):
    order_id: str
    quantity: int = 0

class Payment(BaseModel):
    paid_amount: float

zeebe = Zeebe(deploy=["*.bpmn"])
zeebe.process("order", input=Order)
zeebe.message("paid", Payment)
app = FastAPI()
app.include_router(zeebe.router)

@zeebe.job("price")
async def price(quantity: int) -> dict[str, float]:
    return {"each": totl / quantity}
"""
ORDER = in_a_row(
    bpmn.process(
        "order",
        bpmn.service_task("price", "price", name="Price it", retries=1),
        bpmn.user_task("review", assignee="kim"),
        bpmn.catch_event("payment", bpmn.message("paid", "=orderId")),
        bpmn.catch_event("cooling", bpmn.timer("P14D")),
        bpmn.service_task("ship", "ship"),
    )
)


def dialog(page):
    return page.get_by_role("dialog")


def act(page, element, facts, action):
    expect(shape(page, element)).to_have_class(re.compile("awaited"))
    shape(page, element).click()
    expect(dialog(page)).to_contain_text(facts)
    submit(page, action)


def submit(page, action):
    dialog(page).get_by_role("button", name=action, exact=True).click()
    expect(dialog(page)).to_be_hidden()


def engine_with(*models):
    engine = Engine()
    engine.deploy([(f"{number}.bpmn", model.encode()) for number, model in enumerate(models)])
    return engine


def site(engine, on_loopback=True):
    return engine_site(Gateway(engine), on_loopback=on_loopback)


def test_from_a_failing_handler_through_an_edit_to_a_finished_instance(page, tmp_path):
    (tmp_path / "main.py").write_text(APP)
    (tmp_path / "order.bpmn").write_text(ORDER)
    with developing(tmp_path) as dev:
        run = dev.app_is_up()
        page.goto(dev.address)
        expect(mark(page, "price")).to_have_text("price")
        button(page, "Start an instance").click()
        variables = dialog(page).get_by_label("Variables")
        assert json.loads(variables.input_value()) == {"orderId": "example", "quantity": 0}
        variables.fill('{"orderId": "A1", quantity: 0}')
        button(page, "Start").click()
        expect(dialog(page)).to_contain_text("not valid JSON")
        variables.fill('{"orderId": "A1", "quantity": 0, "big": 9007199254740993}')
        dialog(page).get_by_label("Business id").fill("order-1")
        submit(page, "Start")

        incident = page.locator(".incident.bad")
        expect(incident.locator(".exception")).to_contain_text("NameError: name 'totl' is not defined")
        expect(incident.locator("pre")).to_contain_text('File "main.py", line 21, in price')
        expect(incident).to_contain_text("9007199254740993")
        expect(page.locator("#summary")).to_contain_text("failing: price")

        (tmp_path / "main.py").write_text(APP.replace("totl", "(100"))
        expect(page.locator("#notices")).to_contain_text("SyntaxError")
        expect(incident).to_contain_text("NameError")
        (tmp_path / "main.py").write_text(APP.replace("totl", "100"))
        dev.app_is_up(after=run)
        expect(page.locator("#notices")).to_be_empty()
        button(page, "Retry").click()
        expect(incident.locator(".exception")).to_contain_text("ZeroDivisionError")

        incident.get_by_role("button", name="Edit quantity").click()
        dialog(page).get_by_label("Value").fill("4")
        submit(page, "Save")
        button(page, "Retry").click()
        expect(page.locator("#variables")).to_contain_text("each25")

        (tmp_path / "order.bpmn").write_text("<definitions")
        expect(page.locator("#notices")).to_contain_text("order.bpmn")
        (tmp_path / "order.bpmn").write_text(ORDER.replace("Price it", "Work out the price"))
        expect(button(page, "Show version 2, the latest")).to_be_visible()

        act(page, "review", "kim", "Complete")
        act(page, "payment", re.compile("paid.*A1"), "Send")
        act(page, "cooling", "Due", "Skip")
        act(page, "ship", "no handler", "Answer")
        expect(page.locator("#instance-head")).to_contain_text(re.compile("completed.*order-1"))
        expect(page.locator("#variables")).to_contain_text("paidAmount")

        button(page, "Pause price").click()
        expect(button(page, "Resume price")).to_be_visible()
        button(page, "Show version 2, the latest").click()
        expect(shape(page, "price")).to_contain_text("Work out")


def test_an_instance_is_found_paged_to_and_linked_to(page, serve):
    engine = engine_with(ORDER, in_a_row(bpmn.process("refund", bpmn.user_task("check"))))
    refund = engine.create_instance("refund", business_id="Refund-7")
    keys = [engine.create_instance("order", business_id=f"order-{number}").key for number in range(45)]
    address, rows, head = serve(site(engine)), page.locator("#instance-list code"), page.locator("#instance-head")
    page.goto(address)
    for action, first in (("Older", 24), ("Older", 4), ("Newer", 24)):
        button(page, action).click()
        expect(rows.first).to_have_text(f"order-{first}")
    for text, found in (("refund-7", "Refund-7"), (str(keys[3]), "order-3")):
        page.get_by_label("Find an instance").fill(text)
        expect(rows).to_have_text([found])
        expect(head).to_contain_text(found)
    page.get_by_label("Find an instance").fill("nothing")
    expect(page.get_by_text("No instance has this key or business id.")).to_be_visible()

    page.goto("about:blank")
    page.goto(f"{address}/#instance={refund.key}")
    expect(shape(page, "check")).to_have_class(re.compile("current"))
    expect(rows).to_have_text(["Refund-7"])


def test_a_called_processs_incident_shows_on_the_parent_and_its_collapsed_sub_process(page, serve):
    parent = in_a_row(bpmn.process("parent", bpmn.sub_process("part", bpmn.call_activity("call", "child"))))
    child = in_a_row(bpmn.process("child", bpmn.catch_event("wait", bpmn.message("go", "=missing"), name="Wait")))
    engine = engine_with(parent, child)
    engine.create_instance("parent")
    page.goto(serve(site(engine)))
    expect(shape(page, "part")).to_have_class(re.compile("stuck"))
    expect(page.locator("#instance-list .pill")).to_have_text(["incident"])
    expect(page.locator(".incident")).to_contain_text("Incident at Wait in child")

    page.locator(".bjs-drilldown").click()
    page.reload()
    shape(page, "call").click()
    expect(shape(page, "wait")).to_have_class(re.compile("stuck"))
    page.locator(".incident").get_by_role("button", name="Add a variable").click()
    dialog(page).get_by_label("Name").fill("missing")
    dialog(page).get_by_label("Value").fill('"k"')
    submit(page, "Save")
    button(page, "Retry").click()
    expect(page.locator("#waits")).to_contain_text("message go, with key k")
    page.get_by_role("link", name="parent").click()
    expect(page.locator("#called")).to_contain_text("childactive")
    expect(page.locator("#instance-list .pill")).to_have_text(["active"])
    button(page, "Cancel instance").click()
    submit(page, "Cancel instance")
    expect(page.locator("#called")).to_contain_text("childterminated")


def test_a_process_that_starts_with_a_message_is_started_by_sending_it(page, serve):
    model = bpmn.process("order", bpmn.start_event("asked", bpmn.message("ordered")), bpmn.user_task("review"))
    page.goto(serve(site(engine_with(in_a_row(model)))))
    button(page, "Start an instance").click()
    expect(dialog(page)).to_contain_text("ordered")
    submit(page, "Send")
    expect(shape(page, "review")).to_have_class(re.compile("current"))


def test_beyond_loopback_the_page_is_read_only(page, serve):
    engine = engine_with(ORDER)
    instance = engine.create_instance("order", {"orderId": "A1"})
    address = serve(site(engine, on_loopback=False))
    page.goto(address)
    expect(page.locator("#read-only")).to_be_visible()
    expect(page.locator("#variables")).to_contain_text("A1")
    expect(page.get_by_role("button", name=re.compile("Start|Edit|Add|Cancel|Answer"))).to_have_count(0)
    assert httpx.post(f"{address}/instances/{instance.key}/cancel", trust_env=False).status_code == 404

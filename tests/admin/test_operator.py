"""What an operator sees on an app's own page when jobs fail, or the app does, and that the page keeps its place."""

import asyncio
import re
import threading
from urllib.parse import urlsplit

import pytest
from fastapi.responses import HTMLResponse
from playwright.sync_api import expect
from pydantic import BaseModel

from fastapi_zeebe import BpmnError
from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.rest import Gateway
from tests.admin.browsing import button, serving, shape
from tests.admin.shop import ORDER, in_a_row, shop, start
from tests.support import bpmn
from tests.support.developing import eventually

pytestmark = pytest.mark.once


def row(page, job_type):
    return page.locator("#jobs tbody").filter(has=button(page, job_type))


def counts(zeebe, job_type):
    return next(job.counts for job in zeebe.job_types() if job.type == job_type)


def one_task(job_type, **options):
    return bpmn.process(job_type, bpmn.service_task("task", job_type, **options))


def add_idle_types(zeebe, count):
    for number in range(count):
        zeebe.job(f"idle-{number:02}")(lambda: None)


@pytest.fixture(params=["embedded", "remote"])
def rest_address(request, serve):
    """The page reads an embedded engine directly, and any other through its search."""
    return "embedded" if request.param == "embedded" else serve(Gateway(Engine()), lifespan="off")


class Proxy:
    """Stands before an app. It can answer 502 as a proxy does for an app that is down, or hold requests back."""

    def __init__(self, app):
        self.app, self.down, self.flowing = app, False, threading.Event()
        self.flowing.set()

    async def __call__(self, scope, receive, send):
        while scope["type"] == "http" and not self.flowing.is_set():  # noqa: ASYNC110 - another thread sets it
            await asyncio.sleep(0.02)
        answering = HTMLResponse("Bad Gateway", 502) if self.down and scope["type"] == "http" else self.app
        await answering(scope, receive, send)


def test_the_type_that_fails_now_comes_first_and_a_healed_one_looks_healthy(page, serve, tmp_path):
    zeebe, app = shop(tmp_path, ORDER, one_task("zip", retries=5))
    add_idle_types(zeebe, 37)

    @zeebe.job("zip", backoff={"initial": 600, "max": 600})
    async def compress(name: str):
        raise OSError(f"no room for {name}")

    address = serve(app)
    for prefix, outcome in (("bad", "incidents"), ("good", "completed")):
        for number in range(6):
            start(address, orderId=f"{prefix}-{number}")
        eventually(lambda outcome=outcome: counts(zeebe, "charge")[outcome] == 6)
    start(address, "zip", name="VALUE")
    page.goto(f"{address}/admin/")
    first = page.locator("#jobs tbody").first
    expect(first.locator(".pill")).to_have_text("failing")
    expect(first.locator(".reason")).to_have_text(
        re.compile(r"OSError at test_operator.py:\d+ in compress, .*, 4 retries left")
    )
    expect(first.locator("[data-label='Failed / min']")).to_have_text("1")
    expect(page.locator("#summary")).to_have_text("1 of 39 job types failing: zip")
    expect(row(page, "charge").locator("[data-label=Incidents]")).to_have_text("6")
    expect(row(page, "charge").locator(".pill")).to_have_text("active")
    expect(row(page, "charge").locator(".bad, .warn")).to_have_count(0)
    expect(page.locator("#jobs")).not_to_contain_text("VALUE")


def test_an_uncaught_bpmn_error_is_a_problem_and_a_caught_one_is_not(page, serve, tmp_path, rest_address):
    caught = one_task("caught", boundaries=[bpmn.boundary("on", bpmn.error("NO"), bpmn.end_event("refused"))])
    zeebe, app = shop(tmp_path, caught, one_task("uncaught"), rest_address=rest_address, poll_wait=0.3)

    async def refuse():
        raise BpmnError("NO")

    for name in ("caught", "uncaught"):
        zeebe.job(name)(refuse)
    address = serve(app)
    for name in ("caught", "uncaught"):
        start(address, name)
        eventually(lambda name=name: counts(zeebe, name)["bpmn_errors"])
    page.goto(f"{address}/admin/")
    expect(row(page, "uncaught").locator(".pill")).to_have_text("error uncaught")
    expect(row(page, "uncaught")).to_contain_text("1 incident from a BPMN error that the model does not catch")
    expect(row(page, "caught").locator(".pill")).to_have_text("active")


def test_a_double_click_pauses_and_a_waiting_job_shows_as_backlog(page, serve, tmp_path, rest_address):
    zeebe, app = shop(tmp_path, rest_address=rest_address, poll_wait=0.3)
    address = serve(app)
    page.goto(f"{address}/admin/")
    button(page, "Pause charge").click()
    expect(button(page, "Resume charge")).to_be_visible()
    switches = []
    page.on("request", lambda request: request.method == "POST" and switches.append(request.url))
    page.mouse.down(click_count=2)  # The second click, after the first has had its answer.
    page.mouse.up(click_count=2)
    start(address, orderId="A1")
    expect(page.locator("[data-label=Backlog]")).to_have_text("1")
    assert (switches, zeebe.job_types()[0].paused) == ([], True)


def test_a_502_is_a_warning_in_view_even_when_scrolled_down(page, serve, tmp_path):
    zeebe, app = shop(tmp_path)
    add_idle_types(zeebe, 38)
    proxy = Proxy(app)
    page.goto(f"{serve(proxy)}/admin/")
    shape(page, "ship").scroll_into_view_if_needed()
    expect(page.locator("#jobs-title")).not_to_be_in_viewport()
    proxy.down = True
    expect(page.get_by_role("alert")).to_contain_text("502")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(page.locator("#health")).to_have_text("unknown")
    proxy.down = False
    expect(page.get_by_role("alert")).to_be_hidden()


def test_after_a_restart_it_shows_the_new_instance_and_says_that_the_pause_has_ended(page, tmp_path):
    models = in_a_row(one_task("first")), ORDER
    with serving(shop(tmp_path, *models)[1]) as address:
        start(address, orderId="before")
        page.goto(f"{address}/admin/")
        page.get_by_label("Model").select_option(label="order, version 1")
        expect(page.locator("#instance-head")).to_contain_text("before")
        button(page, "Pause charge").click()
        expect(button(page, "Resume charge")).to_be_visible()
    with serving(shop(tmp_path, *models)[1], port=urlsplit(address).port):
        start(address, orderId="after")
        expect(page.get_by_role("status")).to_have_text("The pause of charge has ended: the app has restarted.")
        expect(page.locator("#instance-head")).to_contain_text(
            "after", timeout=7000
        )  # Sooner than the list of models expires.
        expect(page.locator("#model option:checked")).to_have_text("order, version 1")


@pytest.mark.parametrize("fault", ["frozen", "down"])
def test_a_pause_that_gets_no_answer_is_unknown_until_the_app_is_back(page, serve, tmp_path, fault):
    zeebe, app = shop(tmp_path)
    proxy = Proxy(app)
    page.goto(f"{serve(proxy)}/admin/")
    expect(shape(page, "ship")).to_be_visible()
    try:
        if fault == "frozen":
            proxy.flowing.clear()
        proxy.down = fault == "down"
        button(page, "Pause charge").click()
        if fault == "frozen":
            expect(button(page, "Pausing… charge")).to_be_visible()
        expect(page.get_by_role("status")).to_contain_text("Pause charge: outcome unknown")
        button(page, "Close the message").click()
        expect(page.get_by_role("status")).to_be_empty()
    finally:
        proxy.down = False
        proxy.flowing.set()
    outcome = "paused" if fault == "frozen" else "not paused"
    expect(page.get_by_role("status")).to_have_text(f"The app answers again: charge is {outcome}.")
    assert zeebe.job_types()[0].paused is (fault == "frozen")


def test_the_place_outlasts_new_instances_and_a_reload(page, serve, tmp_path):
    zeebe, app = shop(tmp_path, in_a_row(one_task("first")), ORDER)
    add_idle_types(zeebe, 30)
    address = serve(app)
    start(address, orderId="read")
    page.goto(f"{address}/admin/")
    page.get_by_label("Model").select_option(label="order, version 1")
    expect(page.locator("#instance-head")).to_contain_text("read")
    start(address, orderId="newer")
    expect(page.locator("#instance-list li")).to_have_count(2)
    expect(page.locator("#instance-head")).to_contain_text("read")

    button(page, "charge").click()
    page.get_by_label("Filter instances").select_option("active")
    page.locator("#instance-list button", has_text="read").click()
    expect(page.locator("#instance-head")).to_contain_text("read")
    scrolled = page.evaluate("scrollY")
    page.reload()
    expect(page.locator("#instance-head")).to_contain_text("read")
    expect(page.get_by_label("Filter instances")).to_have_value("active")
    expect(row(page, "charge").locator(".details")).to_be_visible()
    assert scrolled > 500
    eventually(lambda: abs(page.evaluate("scrollY") - scrolled) < 2, within=20)


@pytest.mark.parametrize("width", [360, 1200])
def test_a_wide_model_opens_at_what_waits_and_fit_shows_all_of_it(page, serve, tmp_path, width):
    steps = [bpmn.task(f"step{number}") for number in range(24)]
    address = serve(shop(tmp_path, in_a_row(bpmn.process("order", *steps, bpmn.service_task("ship", "ship"))))[1])
    start(address)
    page.set_viewport_size({"width": width, "height": 1000})
    page.goto(f"{address}/admin/")
    expect(shape(page, "ship")).to_be_in_viewport(ratio=1)
    expect(shape(page, "step0")).not_to_be_in_viewport()
    button(page, "Fit").click()
    for element in ("step0", "ship"):
        expect(shape(page, element)).to_be_in_viewport(ratio=1)


class Line(BaseModel):
    quantity: int


def test_details_say_that_errors_are_declared_and_show_the_values_of_a_dict(page, serve, tmp_path):
    zeebe, app = shop(tmp_path)

    @zeebe.job("pack", errors=["TOO_HEAVY"])
    async def pack(lines: dict[str, Line]) -> None:
        pass

    page.goto(f"{serve(app)}/admin/")
    button(page, "pack").click()
    for text in ("Declared BPMN errors", "lines map of Line", "quantity integer"):
        expect(row(page, "pack").locator(".details")).to_contain_text(text, use_inner_text=True)


def test_an_apps_own_page_shows_what_waits_and_offers_no_action(page, serve, tmp_path):
    address = serve(shop(tmp_path)[1])
    start(address, orderId="A1")
    page.goto(f"{address}/admin/")
    expect(page.locator("#waits")).to_contain_text("job ship, which has no handler")
    shape(page, "ship").click()
    expect(page.get_by_role("dialog").get_by_role("button")).to_have_text(["Close"])
    expect(page.get_by_role("button", name=re.compile("Start|Edit|Add|Cancel|Answer"))).to_have_count(0)

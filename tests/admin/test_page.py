"""The jobs page, in Chromium, against a real uvicorn."""

import re
from typing import Annotated

import pytest
from fastapi import Depends, FastAPI, HTTPException
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.security import HTTPBasic
from playwright.sync_api import expect
from pydantic import Field

from fastapi_zeebe import Incident
from fastapi_zeebe._app.admin.page import BPMN_JS_URL
from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.rest import Gateway
from tests.admin.browsing import BPMN_JS, button, mark, named, serving, shape
from tests.admin.shop import ORDER, in_a_row, shop, signed_in, start
from tests.support import bpmn

pytestmark = pytest.mark.once

HOSTILE = """"'></span><img src=x class=planted onerror="window.planted=1"><script>window.planted=1</script>"""


def pause_works(page, zeebe):
    button(page, "Pause charge").click()
    expect(button(page, "Resume charge")).to_be_visible()
    return zeebe.job_types()[0].paused


def test_it_shows_the_catalogue_and_counts_that_refresh(page, serve, tmp_path):
    address = serve(shop(tmp_path)[1])
    page.goto(f"{address}/admin")
    expect(page.locator("#health")).to_have_text("ok")
    expect(page.locator("[data-label=Completed]")).to_have_text("0")
    button(page, "charge").click()
    for text in (
        "It is safe to repeat.",
        "orderId string",
        "As printed on the box",
        "receiptId",
        "DECLINED",
        "100/minute",
    ):
        expect(page.locator(".details")).to_contain_text(text, use_inner_text=True)
    start(address, orderId="A1")
    expect(page.locator("[data-label=Completed]")).to_have_text("1")
    expect(page.locator(".details")).to_be_visible()
    page.get_by_label("Filter job types").fill("nothing like it")
    expect(page.get_by_text("No job types to show.")).to_be_visible()


def test_the_keyboard_pauses_and_resumes_and_keeps_its_place(page, serve, tmp_path):
    zeebe, app = shop(tmp_path)
    page.goto(f"{serve(app)}/admin/")
    button(page, "charge").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("charge: Paused in this process only.")
    expect(button(page, "Resume charge")).to_be_focused()
    assert zeebe.job_types()[0].paused
    zeebe.job("added")(lambda: None)
    expect(button(page, "Pause added")).to_be_visible()
    page.keyboard.press("Space")
    expect(button(page, "Pause charge")).to_be_focused()


def test_the_diagram_marks_handlers_paths_and_incidents(page, serve, tmp_path):
    zeebe, app = shop(tmp_path)
    address = serve(app)
    page.goto(f"{address}/admin/")
    expect(mark(page, "charge")).to_have_text("charge")
    expect(mark(page, "ship")).to_have_text("no handler")
    expect(page.locator(".bjs-powered-by")).to_be_visible()

    start(address, orderId="A1")
    start(address, orderId="bad-1")
    page.locator("#instance-list button", has_text="bad-1").click()
    expect(page.locator(".incident")).to_contain_text("No card for bad-1")
    expect(shape(page, "charge")).to_have_class(re.compile("stuck"))
    expect(shape(page, "ship")).not_to_have_class(re.compile("visited"))

    page.locator("#instance-list button", has_text="A1").press("Enter")
    expect(shape(page, "ship")).to_have_class(re.compile("current"))
    expect(shape(page, "charge")).not_to_have_class(re.compile("stuck"))
    expect(page.locator(".path li")).to_contain_text(["Charge the card", "Ship the goods"])

    zeebe.job("ship")(lambda: None)
    expect(mark(page, "ship")).to_have_text("<lambda>")
    page.get_by_label("Filter instances").select_option("completed")
    expect(page.locator("#instance-list li")).to_have_text([re.compile("completed.*A1")])


def test_each_model_can_be_chosen_even_one_without_a_diagram(page, serve, tmp_path):
    bare = bpmn.process("bare", bpmn.service_task("only", "charge"))
    page.goto(f"{serve(shop(tmp_path, ORDER, bare)[1])}/admin/")
    expect(shape(page, "ship")).to_be_visible()
    page.get_by_label("Model").select_option(label="bare, version 1")
    expect(page.locator("#model-note")).to_contain_text("no diagram")
    expect(page.locator("#task-rows td")).to_have_text(["only", "charge", "tests.admin.shop.charge"])
    page.get_by_label("Model").select_option(label="order, version 1")
    expect(mark(page, "ship")).to_have_text("no handler")
    expect(page.locator("#model-note")).to_be_hidden()


def test_a_collapsed_sub_process_opens_and_the_diagram_zooms(page, serve, tmp_path):
    inner = bpmn.service_task("inner", "charge")
    model = in_a_row(bpmn.process("order", bpmn.sub_process("part", inner, name=HOSTILE)))
    page.goto(f"{serve(shop(tmp_path, model)[1])}/admin/")
    page.locator(".bjs-drilldown").press("Enter")
    expect(mark(page, "inner").get_by_text("charge")).to_be_visible()
    expect(page.locator(".bjs-breadcrumbs")).to_contain_text(HOSTILE)
    fitted = shape(page, "inner").bounding_box()["width"]
    button(page, "Zoom in").click()
    assert shape(page, "inner").bounding_box()["width"] > fitted
    page.get_by_role("link", name="order").press("Enter")
    expect(shape(page, "part")).to_be_visible()


def test_with_a_remote_engine_it_draws_the_files_and_no_instances(page, serve, tmp_path):
    engine = serve(Gateway(Engine()), lifespan="off")
    page.goto(f"{serve(shop(tmp_path, rest_address=engine)[1])}/admin/")
    expect(mark(page, "charge")).to_have_text("charge")
    expect(page.locator("#engine")).to_have_text("Camunda 8")
    expect(page.locator("#instances")).to_be_hidden()


def test_hostile_text_stays_text(page, serve, tmp_path):
    model = in_a_row(bpmn.process("order", bpmn.service_task("task", HOSTILE, name=HOSTILE), name=HOSTILE))
    zeebe, app = shop(tmp_path, model)

    async def handler(note: Annotated[str, Field(description=HOSTILE)] = HOSTILE):
        raise Incident(HOSTILE)

    handler.__doc__ = HOSTILE
    zeebe.job(HOSTILE, errors=[HOSTILE])(handler)
    address = serve(app)
    start(address, **{"orderId": HOSTILE, HOSTILE: HOSTILE})
    page.goto(f"{address}/admin/")
    button(page, HOSTILE).click()
    for place in (".description >> nth=0", ".incident p", ".path", "#variables", "#instance-list", "#task-rows"):
        expect(page.locator(place)).to_contain_text(HOSTILE)
    expect(shape(page, "task")).to_contain_text("<img")
    button(page, f"Pause {HOSTILE}").click()
    expect(page.get_by_role("status")).to_contain_text(f"{HOSTILE}: Paused")
    assert (page.locator(".planted").count(), page.evaluate("window.planted")) == (0, None)


def test_the_policy_stops_markup_that_did_get_in(page, serve, tmp_path):
    page.goto(f"{serve(shop(tmp_path)[1])}/admin/")
    with page.expect_console_message(lambda message: "Content Security" in message.text):
        page.evaluate("text => document.body.insertAdjacentHTML('beforeend', text)", HOSTILE)
    assert page.evaluate("window.planted") is None
    page.errors.clear()


TAMPERED = {"body": "window.planted = 1", "headers": {"access-control-allow-origin": "*"}}


@pytest.mark.parametrize("cdn", ["refuses", "hangs", "tampers"])
def test_without_the_diagram_script_the_rest_works(page, serve, tmp_path, cdn):
    held = []
    answers = {"refuses": lambda route: route.abort(), "hangs": lambda route: held.append(route)}
    page.route(BPMN_JS_URL, answers.get(cdn, lambda route: route.fulfill(content_type="text/javascript", **TAMPERED)))
    zeebe, app = shop(tmp_path)
    address = serve(app)
    start(address, orderId="bad-1")
    page.goto(f"{address}/admin/", wait_until="domcontentloaded")
    expect(page.locator(".incident")).to_contain_text("Charge the card")
    assert pause_works(page, zeebe)
    expect(page.locator("#model-note")).to_contain_text(re.compile("bpmn-js did not load.*bpmn_js_url"))
    expect(page.get_by_role("row", name="Ship the goods")).to_contain_text("no handler")
    assert page.evaluate("window.planted") is None
    for route in held:  # It was only slow.
        route.fulfill(path=BPMN_JS, headers=TAMPERED["headers"])
        expect(shape(page, "charge")).to_have_class(re.compile("stuck"))
        expect(page.locator("#model-note")).to_be_hidden()


def test_bpmn_js_can_be_self_hosted(page, serve, tmp_path):
    _, app = shop(tmp_path, admin={"bpmn_js_url": '/static/viewer.js?a=1&b="2"'})
    app.get("/static/viewer.js")(lambda: FileResponse(BPMN_JS))
    address, asked = serve(app), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{address}/admin/")
    expect(shape(page, "charge")).to_be_visible()
    assert [url for url in asked if not url.startswith(address)] == []


def behind_a_proxy(app, prefix):
    """As the app sees a proxy that strips a prefix, under `uvicorn --root-path`. Other paths do not reach it."""

    async def proxied(scope, receive, send):
        if scope["type"] == "http" and not scope["path"].startswith(prefix):
            return await HTMLResponse(status_code=502)(scope, receive, send)
        return await app(scope | {"root_path": prefix} if scope["type"] == "http" else scope, receive, send)

    return proxied


@pytest.mark.parametrize("path", ["/api/admin", "/api/ops", "/api/a/b c/jobs"])
def test_it_works_under_any_path(page, serve, tmp_path, path):
    zeebe, app = shop(tmp_path)
    inner = FastAPI()
    inner.include_router(zeebe.admin_router(dependencies=[]))
    app.mount("/ops", inner)
    app.include_router(zeebe.admin_router(dependencies=[], prefix="/jobs/"), prefix="/a/b c")
    page.goto(serve(behind_a_proxy(app, "/api")) + path)
    expect(shape(page, "charge")).to_be_visible()
    assert pause_works(page, zeebe)


def test_it_works_behind_basic_authentication(page, serve, tmp_path):
    async def guard(credentials=Depends(HTTPBasic())):
        if credentials.password != "right":
            raise HTTPException(401)

    zeebe, app = shop(tmp_path, guard=guard)
    page.goto(serve(app).replace("//", "//admin:right@") + "/admin/")
    expect(shape(page, "charge")).to_be_visible()
    assert pause_works(page, zeebe)


def test_it_says_when_it_is_refused_or_the_app_is_away(page, tmp_path):
    zeebe, app = shop(tmp_path, guard=signed_in)
    with serving(app) as address:
        page.context.add_cookies([{"name": "session", "value": "operator", "url": address}])
        page.goto(f"{address}/admin/")
        expect(shape(page, "charge")).to_be_visible()
        page.context.clear_cookies()
        button(page, "Pause charge").click()
        expect(page.get_by_role("status")).to_have_text("Could not pause charge. Unauthorized.")
        assert not zeebe.job_types()[0].paused
    expect(page.get_by_role("alert")).to_contain_text("The app does not answer")
    expect(page.locator("#health")).to_have_text("unknown")


@pytest.mark.parametrize(
    ("ours", "theirs"), [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "localhost"), ("shop.test", "evil.test")]
)
def test_another_site_cannot_use_a_visitors_browser(page, serve, tmp_path, ours, theirs):
    zeebe, app = shop(tmp_path)
    app.add_middleware(CORSMiddleware, allow_origin_regex=".*", allow_credentials=True, allow_methods=["*"])
    admin = named(serve(app), ours) + "/admin"
    other = FastAPI()
    markup = f"""<form method=post action="{admin}/jobs/charge/pause"><button>Win</button></form>
        <a href="{admin}/">Jobs</a><iframe src="{admin}/"></iframe>"""
    other.get("/")(lambda: HTMLResponse(markup))
    other_site = named(serve(other), theirs)
    page.goto(other_site)
    assert page.frames[1].url.startswith("chrome-error:")
    fetch = "([url, options]) => fetch(url, {credentials: 'include', ...options}).then(response => response.status)"
    assert page.evaluate(fetch, [f"{admin}/state", {}]) == 403
    assert page.evaluate(fetch, [f"{admin}/jobs/charge/pause", {"method": "POST"}]) == 403
    page.evaluate(fetch, [f"{admin}/jobs/charge/pause", {"method": "POST", "mode": "no-cors"}])
    button(page, "Win").click()
    expect(page.locator("body")).to_contain_text("another site")
    assert not zeebe.job_types()[0].paused
    page.goto(other_site)
    page.get_by_role("link").click()
    expect(button(page, "Pause charge")).to_be_visible()
    page.errors[:] = [each for each in page.errors if "frame-ancestors" not in str(each)]


def test_a_site_that_points_its_name_at_loopback_cannot_pause(page, serve, tmp_path):
    zeebe, app = shop(tmp_path)
    page.goto(named(serve(app), "evil.test") + "/admin/")
    button(page, "Pause charge").click()
    expect(page.get_by_role("status")).to_contain_text("open this page at localhost")
    assert not zeebe.job_types()[0].paused


def test_it_works_on_plain_http_under_a_name(page, serve, tmp_path):
    zeebe, app = shop(tmp_path)

    async def in_a_pod(scope, receive, send):
        await app(scope | {"server": ("192.0.2.1", 8000)}, receive, send)

    page.goto(named(serve(in_a_pod), "shop.test") + "/admin/")
    assert pause_works(page, zeebe)


@pytest.mark.parametrize("width", [340, 920])
def test_nothing_overflows_a_narrow_window(page, serve, tmp_path, width):
    zeebe, app = shop(tmp_path)
    zeebe.job("io.example:" + "a_long_job_type" * 12)(lambda: None)
    address = serve(app)
    start(address, orderId="bad-" + "x" * 200)
    page.set_viewport_size({"width": width, "height": 700})
    page.goto(f"{address}/admin/")
    button(page, "charge").click()
    expect(page.locator(".incident")).to_be_visible()
    expect(shape(page, "charge")).to_be_visible()
    too_wide = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.tagName)"
    assert page.locator("html, .card, #jobs th[scope=row]").evaluate_all(too_wide) == []

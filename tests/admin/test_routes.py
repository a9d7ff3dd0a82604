"""The admin routes, as a script uses them."""

import asyncio
import json
import subprocess
import sys
from urllib.parse import quote
from xml.dom.minidom import parseString

import httpx
import pytest
from fastapi import Depends, FastAPI
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from fastapi_zeebe import Zeebe
from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.rest import Gateway
from tests.admin.browsing import serving
from tests.admin.shop import ORDER, shop, signed_in
from tests.limits.conftest import redis  # noqa: F401 - a fixture
from tests.support import bpmn
from tests.support.needs import shared
from tests.support.running import app_with, running, until

pytestmark = pytest.mark.anyio


async def nothing():
    pass


async def get(http, path, **query):
    return (await http.get(f"/admin/{path}", params=query)).raise_for_status().json()


def count(zeebe, name):
    return zeebe.job_types()[0].counts[name]


@pytest.fixture
def remote():
    """The address of an engine that the app cannot look into."""
    with serving(Gateway(Engine()), lifespan="off") as address:
        yield address


async def test_the_routes_are_never_included_unasked():
    zeebe = Zeebe(rest_address="embedded")
    with pytest.raises(TypeError, match="dependencies"):
        zeebe.admin_router()
    async with running(app_with(zeebe)) as http:
        assert {(await http.get(path)).status_code for path in ("/", "/state", "/admin/state")} == {404}


async def test_dependencies_guard_every_route(tmp_path):
    zeebe, app = shop(tmp_path, guard=signed_in)
    routes = zeebe.admin_router(dependencies=[], prefix="/admin").routes
    async with running(app) as http:
        key = (await http.post("/start/order", json={"orderId": "A1"})).json()
        model = (await http.get("/admin/models", headers={"cookie": "session=operator"})).json()[0]["key"]
        for route in routes:
            [method] = route.methods
            path = route.path_format.format(asset="main.js", job_type="charge", model_key=model, instance_key=key)
            paused = zeebe.job_types()[0].paused
            assert (await http.request(method, path)).status_code == 401, path
            assert zeebe.job_types()[0].paused is paused
            allowed = await http.request(method, path, headers={"cookie": "session=operator"})
            assert (allowed.status_code, allowed.headers["cache-control"]) == (200, "no-store"), path


async def test_the_catalogue_describes_each_handler(tmp_path):
    zeebe, app = shop(tmp_path)
    async with running(app) as http:
        [entry] = await get(http, "catalogue")
        zeebe.job("added")(nothing)
        assert [each["type"] for each in await get(http, "catalogue")] == ["added", "charge"]
        assert "/admin/jobs/{job_type}/pause" in (await http.get("/openapi.json")).json()["paths"]
    assert (entry["handler"], entry["errors"]) == ("tests.admin.shop.charge", ["DECLINED"])
    assert (entry["input"]["required"], entry["limits"]["rate_limit"]) == (["orderId"], "100/minute")
    order_id, items = entry["outline"]["input"]
    assert (order_id["type"], order_id["required"], items["required"]) == ("string", True, False)
    assert [(each["name"], each["fields"]) for each in items["fields"]] == [("sku", []), ("parts", [])]


async def test_a_pause_holds_jobs_until_the_resume(tmp_path):
    zeebe, app = shop(tmp_path)
    async with running(app) as http:
        answer = await http.post("/admin/jobs/charge/pause")
        assert (answer.status_code, answer.json()["holds_for"]) == (200, "this_process")
        await http.post("/start/order", json={"orderId": "A1"})
        [held] = (await get(http, "state"))["job_types"]
        assert (held["paused"], held["counts"]["completed"]) == (True, 0)
        assert (await http.post("/admin/jobs/charge/resume")).json()["paused"] is False
        await until(lambda: count(zeebe, "completed"))
        state = await get(http, "state")
    assert (state["health"]["status"], state["engine"]) == ("ok", "embedded")
    assert (state["job_types"][0]["paused"], state["job_types"][0]["counts"]["completed"]) == (False, 1)


@settings(max_examples=25)
@given(st.lists(st.sampled_from(["/", ":", " ", "%2F", "?", "#", "é", "+", "/pause", "/resume", "//"]), max_size=4))
async def test_any_job_type_can_be_paused(pieces):
    job_type = f"a{''.join(pieces)}z"
    zeebe = Zeebe(rest_address="embedded")
    zeebe.job(job_type)(nothing)
    app = app_with(zeebe)
    app.include_router(zeebe.admin_router(dependencies=[]))
    async with running(app) as http:
        for verb in ("pause", "resume"):
            assert (await http.post(f"/jobs/{quote(job_type, safe='')}/{verb}")).json()["type"] == job_type
            assert zeebe.job_types()[0].paused is (verb == "pause")


async def test_what_is_unknown_is_a_404(tmp_path):
    async with running(shop(tmp_path)[1]) as http:
        typo = await http.post("/admin/jobs/chrage/pause")
        assert (typo.status_code, "charge" in typo.json()["detail"]) == (404, True)
        for path in ("models/1", "instances/1", "assets/index.html", "assets/..%2Fpage.py", "assets/none.js"):
            assert (await http.get(f"/admin/{path}")).status_code == 404, path
        assert (await http.get("/admin/jobs/charge/pause")).status_code == 405


async def test_with_redis_the_answer_says_how_far_a_pause_holds(tmp_path, redis):  # noqa: F811
    (zeebe, app), (replica, replica_app) = shop(tmp_path, redis_url=redis.url), shop(tmp_path, redis_url=redis.url)
    async with running(app) as http, running(replica_app):
        for verb in ("pause", "resume"):
            answer = await http.post(f"/admin/jobs/charge/{verb}")
            assert (answer.status_code, answer.json()["holds_for"]) == (200, "all_replicas")
            await until(lambda verb=verb: replica.job_types()[0].paused is (verb == "pause"))

        redis.stop()
        answer = await asyncio.wait_for(http.post("/admin/jobs/charge/pause"), 10)
        assert (answer.status_code, answer.json()["holds_for"], answer.json()["pending"]) == (202, "this_process", True)
        assert "Redis is away" in answer.json()["detail"]
        assert (zeebe.job_types()[0].paused, replica.job_types()[0].paused) == (True, False)
        assert redis.url.removeprefix("unix://") not in answer.text + json.dumps(await get(http, "state"))
        redis.start()
        await until(lambda: replica.job_types()[0].paused)


async def test_instances_show_their_path_incidents_and_variables(tmp_path):
    zeebe, app = shop(tmp_path)
    async with running(app) as http:
        good = (await http.post("/start/order", json={"orderId": "A1", "n": 2**60 + 1, "long": "x" * 9999})).json()
        bad = (await http.post("/start/order", json={"orderId": "bad"})).json()
        await until(lambda: count(zeebe, "completed") and count(zeebe, "incidents"))
        listed = await get(http, "instances")
        assert (listed["counts"], [each["key"] for each in listed["instances"]]) == (
            {"active": 1, "incident": 1},
            [bad, good],
        )
        assert [each["key"] for each in (await get(http, "instances", state="active"))["instances"]] == [good]
        assert len((await get(http, "instances", limit=1))["instances"]) == 1
        assert (await get(http, "instances", model_key="1"))["instances"] == []
        waiting, stuck = await get(http, f"instances/{good}"), await get(http, f"instances/{bad}")
    assert (waiting["path"][1:], waiting["active_elements"]) == (["charge", "ship"], ["ship"])
    assert waiting["variables"].pop("long").endswith("x…")
    assert waiting["variables"] == {"orderId": '"A1"', "n": str(2**60 + 1), "receiptId": '"R1"'}
    assert [(each["element_id"], each["message"]) for each in stuck["incidents"]] == [("charge", "No card for bad")]


async def test_with_a_remote_engine_no_address_secret_or_value_is_shown(tmp_path, remote):
    call = bpmn.service_task("call", "call", inputs={"url": "https://MARKER"}, headers={"token": "MARKER"})
    gate = bpmn.exclusive("gate", bpmn.when('=code = "MARKER"', bpmn.task("a")), bpmn.otherwise(bpmn.task("b")))
    model = bpmn.process("connector", call, gate).replace("<bpmn:process", "<!-- MARKER --><bpmn:process")
    credentials = {"basic_auth_username": "MARKER", "basic_auth_password": "MARKER"}
    zeebe, app = shop(tmp_path, ORDER, model, rest_address=remote, **credentials)

    @zeebe.job("keyed")
    async def keyed(key: SecretStr = SecretStr("MARKER")):
        pass

    async with running(app) as http:
        key = (await http.post("/start/order", json={"orderId": "bad MARKER"})).json()
        await until(lambda: count(zeebe, "incidents"))
        models = [f"models/{each['key']}" for each in await get(http, "models")]
        assert models == ["models/model-0.bpmn", "models/model-1.bpmn"]
        shown = json.dumps([await get(http, path) for path in ("state", "cluster", "catalogue", "models", *models)])
        assert {(await http.get(f"/admin/{path}")).status_code for path in ("instances", f"instances/{key}")} == {404}
    assert [each for each in ("MARKER", "127.0.0.1", str(tmp_path)) if each in shown] == []


async def test_a_model_tells_where_it_makes_jobs(tmp_path):
    model = bpmn.process(
        "kinds",
        bpmn.service_task("plain", "charge", name="Plain", listeners=[("start", "audit")]),
        bpmn.service_task("literal", '= "ship"'),
        bpmn.service_task("computed", '="a" + kind + "b"'),
        bpmn.user_task("review", task_listeners=[("completing", "check")]),
    )
    async with running(shop(tmp_path, model)[1]) as http:
        [listed] = await get(http, "models")
        drawing = await get(http, f"models/{listed['key']}")
    assert (listed["process_id"], listed["version"], drawing["names"]) == ("kinds", 1, {"plain": "Plain"})
    assert [tuple(each.values()) for each in drawing["jobs"]] == [
        ("plain", "task", "charge", False),
        ("plain", "execution_listener", "audit", False),
        ("literal", "task", "ship", False),
        ("computed", "task", '="a" + kind + "b"', True),
        ("review", "task_listener", "check", False),
    ]


CAMUNDA_7 = """<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"
xmlns:c="http://camunda.org/schema/1.0/bpmn">
<process id="p"><serviceTask id="task" name="Prüfen" c:type="external" c:topic="charge"/>
<endEvent id="end"><messageEventDefinition id="m" c:type="external" c:topic="${which}"/></endEvent>
</process></definitions>"""


async def test_files_are_read_as_they_were_saved(tmp_path, remote):
    latin = f'<?xml version="1.0" encoding="ISO-8859-1"?>{CAMUNDA_7}'.encode("latin-1")
    saved = [CAMUNDA_7.replace("\n", "\r\n").encode("utf-8-sig"), CAMUNDA_7.encode("utf-16"), latin]
    broken = [b"<definitions", b"<a>" * 5000 + b"</a>" * 5000]
    async with running(shop(tmp_path, *saved, *broken, rest_address=remote, deploy_enabled=False)[1]) as http:
        answers = [await http.get(f"/admin/models/model-{number}.bpmn") for number in range(5)]
        for file in tmp_path.glob("*.bpmn"):
            file.unlink()
        missing = await http.get("/admin/models")
    assert [each.status_code for each in answers] == [200, 200, 200, 422, 422]
    for drawing in (each.json() for each in answers[:3]):
        assert drawing["names"] == {"task": "Prüfen"}
        assert [(each["element_id"], each["computed"]) for each in drawing["jobs"]] == [("task", False), ("end", True)]
    assert (missing.status_code, str(tmp_path) in missing.text) == (404, False)


async def test_other_peoples_models_keep_their_shapes(tmp_path, remote):
    contents = [each.read_bytes() for each in sorted(shared("models").rglob("*.bpmn"))]
    async with running(shop(tmp_path, *contents, rest_address=remote, deploy_enabled=False)[1]) as http:
        for number, content in enumerate(contents):
            drawing = await get(http, f"models/model-{number}.bpmn")
            before, after = (
                parseString(each).getElementsByTagNameNS("*", "Bounds") for each in (content, drawing["xml"])
            )
            assert len(before) == len(after)


async def test_the_routes_answer_outside_a_lifespan(tmp_path):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(shop(tmp_path)[1]), base_url="http://app") as http:
        state = await get(http, "state")
        assert (state["health"]["status"], state["engine"], await get(http, "models")) == ("stopped", None, [])
        assert (await http.post("/admin/jobs/charge/pause")).json()["holds_for"] == "this_process"


async def test_the_routes_work_in_a_mounted_app(tmp_path):
    zeebe, app = shop(tmp_path)
    inner = FastAPI()
    inner.include_router(zeebe.admin_router(dependencies=[Depends(nothing)]))
    app.mount("/ops", inner)
    async with running(app) as http:
        assert [each["type"] for each in (await http.get("/ops/catalogue")).json()] == ["charge"]
        assert (await http.post("/ops/jobs/charge/pause")).is_success
        assert zeebe.job_types()[0].paused


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"sec-fetch-site": "same-origin", "origin": "https://outside.test", "host": "inside.test"}, 200),
        ({"origin": "http://shop.test", "host": "shop.test"}, 200),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"}, 403),
        ({"origin": "http://shop.test:81", "host": "shop.test"}, 403),
        ({"origin": "null"}, 403),
    ],
)
async def test_a_pause_is_refused_only_from_another_site(tmp_path, headers, status):
    zeebe, app = shop(tmp_path)
    async with running(app) as http:
        assert (await http.post("/admin/jobs/charge/pause", headers=headers)).status_code == status
        assert zeebe.job_types()[0].paused is (status == 200)


PLAIN_INSTALL = """
import sys
sys.modules.update(dict.fromkeys("defusedxml jinja2 lark regex typer redis limits".split()))
from fastapi import FastAPI
from fastapi.testclient import TestClient
from fastapi_zeebe import Zeebe

zeebe = Zeebe(rest_address=sys.argv[1], deploy=[sys.argv[2]])
zeebe.job("charge")(lambda: None)
app = FastAPI()
app.include_router(zeebe.router)
app.include_router(zeebe.admin_router(dependencies=[]))
with TestClient(app) as http:
    for path in ("/", "/assets/main.js", "/state", "/models", "/models/order.bpmn"):
        http.get(path).raise_for_status()
    assert "fastapi_zeebe._contract" not in sys.modules
    assert http.get("/catalogue").json()[0]["type"] == "charge"
"""


def test_it_all_works_on_the_plain_install(tmp_path, remote):
    (tmp_path / "order.bpmn").write_text(ORDER)
    subprocess.run([sys.executable, "-c", PLAIN_INSTALL, remote, tmp_path / "order.bpmn"], check=True)
